"""DETR-R50, from photos to boxes of COCO's names: a teacher for labels, and a peer for speed."""

from functools import cache
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor

from psod_core.precision import CPU
from textsod.training.sam import imagenet_pixels

REPO, REVISION = "facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
SHORT, LONG = 800, 1333  # Its own limits on a photo's sides.


class Detections(NamedTuple):
    """All hundred of its guesses."""

    names: list[str]
    scores: Tensor
    corners: Tensor  # (x0, y0, x1, y1), as shares of the photo's sides


@cache
def _model(device: torch.device) -> Any:
    from transformers import DetrForObjectDetection

    return DetrForObjectDetection.from_pretrained(REPO, revision=REVISION).to(device)


@torch.inference_mode()
def detect(photo: Image.Image, short: int = SHORT, device: torch.device = CPU) -> Detections:
    """At a size whose shorter side is at most `short`."""
    scale = short * min(1 / min(photo.size), LONG / SHORT / max(photo.size))
    size = max(round(scale * photo.width), 1), max(round(scale * photo.height), 1)
    model = _model(device)
    found = model(imagenet_pixels(photo, size).to(device))
    scores, classes = found.logits[0].float().cpu().softmax(-1)[:, :-1].max(-1)
    centres, sizes = found.pred_boxes[0].float().cpu().split(2, 1)
    names = [model.config.id2label[number] for number in classes.tolist()]
    return Detections(names, scores, torch.cat([centres - sizes / 2, centres + sizes / 2], 1))
