"""The first layers of ResNet-18 (He et al.), with timm's ImageNet weights (Apache-2.0). They are never trained."""

from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import max_pool2d

from volucap_gs.core.downloads import Download
from volucap_gs.prior.unet import Shapes, Weights, conv, conv_shapes

RESNET = Download(
    "https://huggingface.co/timm/resnet18.a1_in1k/resolve/491b427b45c94c7fb0e78b5474cc919aff584bbf/model.safetensors",
    "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
)
CHANNELS, STRIDE = 128, 8  # of the last features
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# By convolution: its batch normalisation, inputs, outputs and side.
_LAYERS = {
    "conv1": ("bn1", 3, 64, 7),
    **{f"layer1.{block}.conv{n}": (f"layer1.{block}.bn{n}", 64, 64, 3) for block in (0, 1) for n in (1, 2)},
    "layer2.0.conv1": ("layer2.0.bn1", 64, CHANNELS, 3),
    "layer2.0.conv2": ("layer2.0.bn2", CHANNELS, CHANNELS, 3),
    "layer2.0.downsample.0": ("layer2.0.downsample.1", 64, CHANNELS, 1),
}


def backbone_shapes() -> Shapes:
    return {key: shape for name, (_, *sizes) in _LAYERS.items() for key, shape in conv_shapes(name, *sizes).items()}


def load_backbone(models: Path | None) -> dict[str, NDArray]:
    """With each batch normalisation folded into its convolution."""
    stored, weights = safetensors.numpy.load_file(RESNET.path(models)), {}
    for name, (norm, *_) in _LAYERS.items():
        gain = stored[f"{norm}.weight"] / np.sqrt(stored[f"{norm}.running_var"] + 1e-5)
        weights[f"{name}.weight"] = gain[:, None, None, None] * stored[f"{name}.weight"]
        weights[f"{name}.bias"] = stored[f"{norm}.bias"] - gain * stored[f"{norm}.running_mean"]
    return weights


def features_of(weights: Weights, colours: Tensor) -> list[Tensor]:
    """Of [B, 3, H, W] images, at a quarter and at an eighth of their size."""
    mean, deviation = (colours.new_tensor(each)[:, None, None] for each in (_MEAN, _DEVIATION))
    image = max_pool2d(conv(weights, "conv1", (colours - mean) / deviation, 2), 3, 2, 1).relu()

    def block(name: str, image: Tensor, stride: int = 1) -> Tensor:
        skip = conv(weights, f"{name}.downsample.0", image, stride) if stride > 1 else image
        return (skip + conv(weights, f"{name}.conv2", conv(weights, f"{name}.conv1", image, stride).relu_())).relu_()

    fine = block("layer1.1", block("layer1.0", image))
    return [fine, block("layer2.0", fine, 2)]
