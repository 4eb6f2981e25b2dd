"""Any skeleton's motion, as a BVH or glTF file has it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from numpy.typing import NDArray

from volucap_gs.core.errors import UserError
from volucap_gs.scene.sequence import SequenceFacts

MAX_FILE_BYTES = 500_000_000
MAX_NODES = 10_000
MAX_FRAMES = 100_000
MAX_TRANSFORMS = 5_000_000  # frames times nodes, of 128 bytes each


@dataclass(frozen=True, eq=False)
class Animation:
    """Transforms take a node's space to the file's, in the file's own axes and unit."""

    names: Sequence[str]
    parents: Sequence[int]  # -1 for a root; a parent comes before its children
    rest: NDArray  # [nodes, 4, 4]
    frames: NDArray  # [frames, nodes, 4, 4]
    facts: SequenceFacts
    up: NDArray | None = None  # if the format prescribes it

    def ancestry(self, node: int) -> list[int]:
        """From a root down to `node`."""
        chain = [node]
        while self.parents[chain[-1]] >= 0:
            chain.append(self.parents[chain[-1]])
        return chain[::-1]


def accumulate_transforms(transforms: NDArray, parents: Sequence[int]) -> NDArray:
    """Turns [..., nodes, 4, 4] from each parent's space to the file's, in place."""
    for node, parent in enumerate(parents):
        if parent >= 0:
            transforms[..., node, :, :] = transforms[..., parent, :, :] @ transforms[..., node, :, :]
    return transforms


def check_file_size(path: Path) -> None:
    if not path.is_file():
        raise UserError(f"There is no file {path}: check the path.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB: export a shorter range, without meshes.")


def check_counts(path: Path, frames: int, nodes: int) -> None:
    if nodes > MAX_NODES:
        raise UserError(f"{path} has {nodes:,} joints and objects, over {MAX_NODES:,}: export only the skeleton.")
    if frames > (most := min(MAX_FRAMES, MAX_TRANSFORMS // max(nodes, 1))):
        raise UserError(f"{path} has {frames:,} frames, over the {most:,} that can be read: export a shorter range.")


def check_finite(path: Path, *arrays: NDArray) -> None:
    if not all(-1e12 < each.min() <= each.max() < 1e12 for each in arrays):  # so that products are finite too
        raise UserError(f"{path} has numbers that are NaN, infinite or huge: fill its gaps and export it again.")


def usual_rate(fps: float) -> float:
    """Files round their times, so 0.03333 s is taken for 30 frames a second, and 0.03337 s for 29.97."""
    nearest = min(float(round(fps)), round(fps * 1.001) * 1000 / 1001, key=lambda rate: abs(rate - fps))
    return nearest if abs(nearest - fps) < 0.002 * fps else fps
