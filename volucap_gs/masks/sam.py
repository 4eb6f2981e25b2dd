"""SAM 2.1, through the optional `transformers` package. Nothing heavy is imported until a model is loaded."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.core.errors import UserError

_MEAN, _DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class SparsePrompt:
    """A box and points, in fractions of the image's width and height."""

    box: NDArray | None  # left, top, right, bottom
    points: NDArray  # [N, 2], on the subject


@dataclass(frozen=True, eq=False)
class Proposal:
    logits: NDArray  # [h, w] float32, spanning the image; above 0 is subject
    confidence: float


Proposer = Callable[[SparsePrompt], list[Proposal]]
Segmenter = Callable[[NDArray], Proposer]  # encoding an image is slow; prompting it afterwards is quick


def require_sam() -> None:
    if find_spec("transformers") is None:
        raise UserError('--masks sam needs an optional package: pip install "volucap-gs[sam]".')


@lru_cache(maxsize=1)
def load_sam(name: str, device: str) -> Segmenter:
    """`name` is a model's name on the Hugging Face hub, or a folder that holds it."""
    require_sam()
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    if device.startswith("cuda") and int(device.partition(":")[2] or 0) >= torch.cuda.device_count():
        raise UserError(f"There is no {device} for SAM to run on: use --device cpu, or install a CUDA build of torch.")
    try:
        model, report = transformers.Sam2Model.from_pretrained(name, use_safetensors=True, output_loading_info=True)
    except Exception as error:  # the hub, the network and the file formats share no base class
        raise _model_error(name) from error
    if report["missing_keys"]:
        raise _model_error(name)
    chosen = ("cuda" if torch.cuda.is_available() else "cpu") if device == "auto" else device
    return _Sam(model.eval().to(chosen)).encode


def _model_error(name: str) -> UserError:
    if Path(name).exists():
        return UserError(
            f"{name} is not a SAM 2.1 model: give the folder that holds config.json and model.safetensors."
        )
    return UserError(
        f"The SAM 2.1 model {name} is not a folder, and could not be downloaded: check the name and the connection, "
        "or give a copy of it with --sam-model FOLDER."
    )


class _Sam:
    def __init__(self, model: Any) -> None:
        self._model, self._side = model, model.config.prompt_encoder_config.image_size

    def encode(self, image: NDArray) -> Proposer:
        import torch

        model, side = self._model, self._side
        interpolation = cv2.INTER_AREA if min(image.shape[:2]) > side else cv2.INTER_LINEAR
        square = (cv2.resize(image, (side, side), interpolation=interpolation) / np.float32(255) - _MEAN) / _DEVIATION
        with torch.inference_mode():
            embeddings = model.get_image_embeddings(torch.from_numpy(square).permute(2, 0, 1)[None].to(model.device))

        def in_pixels(fractions: NDArray) -> torch.Tensor:
            return torch.tensor(fractions * side, dtype=torch.float32, device=model.device)[None, None]

        def propose(prompt: SparsePrompt) -> list[Proposal]:
            with torch.inference_mode():
                output = model(
                    image_embeddings=embeddings,
                    input_boxes=None if prompt.box is None else in_pixels(prompt.box),
                    input_points=in_pixels(prompt.points) if len(prompt.points) else None,
                )
            logits, scores = output.pred_masks[0, 0].float().cpu().numpy(), output.iou_scores[0, 0].tolist()
            return [Proposal(*each) for each in zip(logits, scores, strict=True)]

        return propose
