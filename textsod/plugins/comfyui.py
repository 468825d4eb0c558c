"""ComfyUI nodes. An IMAGE is (B, H, W, C) and a MASK (B, H, W), both float32 in [0, 1]."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from textsod.pipeline import shared
from textsod.result import Result

__all__ = ["NODE_CLASS_MAPPINGS", "NODE_DISPLAY_NAME_MAPPINGS"]

Outputs = tuple[Tensor, Tensor, list[float], str]
_INPUTS = {
    "image": ("IMAGE",),
    "text": ("STRING", {"default": "", "tooltip": "What to find. Blank: the most salient thing."}),
    "candidate": (
        "INT",
        {
            "default": 0,
            "min": 0,
            "max": 32,
            "tooltip": "0 is the answer, and 1 on its alternatives.",
        },
    ),
}
_CHECKPOINT = {"checkpoint": ("STRING", {"default": "default"})}


class _Node:
    CATEGORY, FUNCTION = "mask/textsod", "run"
    RETURN_TYPES = "MASK", "IMAGE", "FLOAT", "STRING"
    RETURN_NAMES = "mask", "cutout", "score", "json"
    OUTPUT_IS_LIST = False, False, True, False


class Segment(_Node):
    """Masks what the text names in each image."""

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        threshold = {"default": -1.0, "min": -1.0, "max": 1.0, "step": 0.01}
        optional = {
            "exclude": ("STRING", {"default": "", "tooltip": "What to leave out."}),
            "threshold": ("FLOAT", threshold | {"tooltip": "Under 0: the checkpoint's own."}),
        }
        return {"required": _INPUTS, "optional": optional | _CHECKPOINT}

    def run(
        self,
        image: Tensor,
        text: str,
        candidate: int = 0,
        exclude: str = "",
        threshold: float = -1,
        checkpoint: str = "default",
    ) -> Outputs:
        results = shared(checkpoint).segment_many(
            ((photo, text) for photo in _photos(image)),
            exclude=exclude,
            threshold=None if threshold < 0 else threshold,
        )
        return _outputs(image, results, candidate)


class Common(_Node):
    """Masks what the images of a batch have in common."""

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": _INPUTS, "optional": _CHECKPOINT}

    def run(
        self, image: Tensor, text: str, candidate: int = 0, checkpoint: str = "default"
    ) -> Outputs:
        return _outputs(image, shared(checkpoint).iter_group(_photos(image), text), candidate)


def _photos(image: Tensor) -> list[np.ndarray]:
    """Samplers and resizing nodes overshoot [0, 1], and ComfyUI itself clips when it saves."""
    return list(image.detach().float().clamp(0, 1).cpu().numpy())


def _outputs(image: Tensor, results: Iterable[Result], candidate: int) -> Outputs:
    """An image with too few alternatives gets its last one."""
    masks, cutouts = torch.empty(image.shape[:3]), torch.empty(*image.shape[:3], 4)
    rows = []
    for index, result in enumerate(results):
        if candidate and result.found:
            result = result.choose(min(candidate, len(result.candidates) - 1))
        masks[index] = torch.from_numpy(result.mask)
        torch.div(torch.from_numpy(np.array(result.cutout())), 255, out=cutouts[index])
        rows.append(result.to_dict(masks=False))
    return masks, cutouts, [row["score"] for row in rows], json.dumps(rows)


NODE_CLASS_MAPPINGS = {"TextsodSegment": Segment, "TextsodCommon": Common}
NODE_DISPLAY_NAME_MAPPINGS = {
    "TextsodSegment": "Mask by text (textsod)",
    "TextsodCommon": "Mask what is in common (textsod)",
}
