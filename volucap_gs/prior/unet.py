"""A U-Net whose levels are modulated by FiLM (Perez et al.), as a function of named weights."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import conv2d, interpolate, leaky_relu_

Weights = Mapping[str, Tensor]
Shapes = dict[str, tuple[int, ...]]

_WIDTHS = 1, 2, 3, 4, 6, 8  # of the levels, as multiples of the first's
STRIDE = 2 ** (len(_WIDTHS) - 1)  # an image's sides are multiples of this
_EMBEDDING = 32
_SLOPE = 0.1


def conv_shapes(name: str, inputs: int, outputs: int, side: int = 3) -> Shapes:
    return {f"{name}.weight": (outputs, inputs, side, side), f"{name}.bias": (outputs,)}


def conv(weights: Weights, name: str, image: Tensor, stride: int = 1) -> Tensor:
    kernel = weights[f"{name}.weight"]
    return conv2d(image, kernel, weights[f"{name}.bias"], stride, kernel.shape[2] // 2)


def unet_shapes(width: int, conditions: int, outputs: int) -> Shapes:
    """The caller has its own first convolutions, to `width` channels."""
    shapes, widths = {"embedding": (_EMBEDDING, conditions)} | conv_shapes("head", width, outputs, 1), [width]
    for level, each in enumerate(width * np.array(_WIDTHS[1:]), 1):
        own, above = int(each), widths[-1]
        shapes |= conv_shapes(f"down{level}", above, own) | conv_shapes(f"encode{level}", own, own)
        shapes |= conv_shapes(f"up{level}", own, above, 1) | conv_shapes(f"decode{level}", above, above)
        shapes[f"film{level}"] = 2 * own, _EMBEDDING
        widths.append(own)
    return shapes


def first_weights(shapes: Shapes, rng: np.random.Generator) -> dict[str, NDArray]:
    """The output starts at 0, and the modulation as no change."""

    def drawn(name: str, shape: tuple[int, ...]) -> NDArray:
        is_zero = name.endswith("bias") or name.startswith(("head", "film"))
        return (not is_zero) * rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)

    return {name: drawn(name, shape) for name, shape in shapes.items()}


def learning_rate(width: int) -> float:
    return 6e-3 / width**0.5


def on_device(arrays: Mapping[str, NDArray], device: torch.device) -> dict[str, Tensor]:
    return {name: torch.tensor(each, dtype=torch.float32, device=device) for name, each in arrays.items()}


def unet(weights: Weights, features: Tensor, conditions: Tensor) -> Tensor:
    """From [B, width, H, W] and [B, conditions]. `features` are overwritten."""
    embedding, levels = torch.tanh(conditions @ weights["embedding"].T), [leaky_relu_(features, _SLOPE)]
    for level in range(1, len(_WIDTHS)):
        below = leaky_relu_(conv(weights, f"down{level}", levels[-1], 2), _SLOPE)
        levels.append(below + leaky_relu_(conv(weights, f"encode{level}", below), _SLOPE))
    image = levels.pop()
    for level in range(len(levels), 0, -1):
        gain, shift = (embedding @ weights[f"film{level}"].T)[..., None, None].chunk(2, 1)
        image = conv(weights, f"up{level}", image * (1 + gain) + shift)
        image = interpolate(image, scale_factor=2, mode="bilinear").add_(levels.pop())
        image = image + leaky_relu_(conv(weights, f"decode{level}", image), _SLOPE)
    return conv(weights, "head", image)
