"""Soft lamps fixed in the world. Diffuse light is computed once a frame, and only specular light once a view."""

import math

import numba
import numpy as np
from numpy.typing import NDArray

from volucap_gs.geometry.transforms import normalized

AMBIENT = np.array([0.36, 0.37, 0.4])
LAMP_DIRECTIONS = normalized(np.array([[-0.5, -0.75, 0.6], [0.9, 0.1, 0.45], [-0.35, 0.85, 0.55]]))
LAMP_COLOURS = np.array([[0.66, 0.63, 0.57], [0.33, 0.35, 0.38], [0.42, 0.41, 0.39]])
WRAP = 0.2  # wrap lighting: a broad lamp reaches a little past the side that faces it
SHININESS = 16
OCCLUSION_STRENGTH = 0.9


@numba.njit(nogil=True, cache=True, fastmath=True)
def diffuse_light(positions: NDArray, normals: NDArray, spheres: NDArray) -> NDArray:
    """[V, 3] light falling on each vertex. `spheres` [S, 4] (centre, radius) fill the bodies and shade them."""
    light = np.empty_like(positions)
    for vertex in range(len(positions)):
        nx, ny, nz = normals[vertex, 0], normals[vertex, 1], normals[vertex, 2]
        blocked = 0.0
        for sphere in range(len(spheres)):
            dx = spheres[sphere, 0] - positions[vertex, 0]
            dy = spheres[sphere, 1] - positions[vertex, 1]
            dz = spheres[sphere, 2] - positions[vertex, 2]
            radius_squared = spheres[sphere, 3] ** 2
            distance_squared = max(dx * dx + dy * dy + dz * dz, radius_squared)
            facing = max(dx * nx + dy * ny + dz * nz, 0.0) / math.sqrt(distance_squared)
            blocked += facing * radius_squared / distance_squared
        unblocked = 1 / (1 + OCCLUSION_STRENGTH * blocked)
        for channel in range(3):
            total = AMBIENT[channel]
            for lamp in range(len(LAMP_DIRECTIONS)):
                facing = nx * LAMP_DIRECTIONS[lamp, 0] + ny * LAMP_DIRECTIONS[lamp, 1] + nz * LAMP_DIRECTIONS[lamp, 2]
                total += LAMP_COLOURS[lamp, channel] * max(facing + WRAP, 0.0) / (1 + WRAP)
            light[vertex, channel] = total * unblocked
    return light


@numba.njit(nogil=True, cache=True, fastmath=True)
def highlights(positions: NDArray, normals: NDArray, gloss: NDArray, eye: NDArray) -> NDArray:
    """[V] white light mirrored towards `eye`."""
    shine = np.zeros(len(positions))
    for vertex in range(len(positions)):
        nx, ny, nz = normals[vertex, 0], normals[vertex, 1], normals[vertex, 2]
        dx, dy, dz = eye[0] - positions[vertex, 0], eye[1] - positions[vertex, 1], eye[2] - positions[vertex, 2]
        twice_facing = 2 * (dx * nx + dy * ny + dz * nz)
        rx, ry, rz = twice_facing * nx - dx, twice_facing * ny - dy, twice_facing * nz - dz
        inverse_distance = 1 / math.sqrt(dx * dx + dy * dy + dz * dz)
        for lamp in range(len(LAMP_DIRECTIONS)):
            aim = rx * LAMP_DIRECTIONS[lamp, 0] + ry * LAMP_DIRECTIONS[lamp, 1] + rz * LAMP_DIRECTIONS[lamp, 2]
            shine[vertex] += gloss[vertex] * LAMP_COLOURS[lamp, 1] * (0.5 + 0.5 * aim * inverse_distance) ** SHININESS
    return shine
