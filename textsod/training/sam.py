"""SAM 2.1 tiny, from boxes to masks: a teacher for labels, and a peer for edges and speed."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.nn.functional import interpolate

from psod_core.encoder import SaliencyConfig, standardise
from psod_core.precision import CPU

REPO, REVISION = "facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5"
SIZE = 1024  # Its own.


@cache
def _model(size: int, device: torch.device) -> Any:
    from transformers import Sam2Config, Sam2Model

    config: Any = Sam2Config.from_pretrained(REPO, revision=REVISION)
    config.prompt_encoder_config.image_size = size
    config.vision_config.backbone_feature_sizes = [[size // k] * 2 for k in (4, 8, 16)]
    return Sam2Model.from_pretrained(REPO, revision=REVISION, config=config).to(device).eval()


def plain_pixels(photo: Image.Image, size: tuple[int, int]) -> torch.Tensor:
    """(1, 3, H, W) in [0, 1]."""
    pixels = torch.from_numpy(np.array(photo.resize(size, Image.Resampling.BILINEAR)))
    return pixels.permute(2, 0, 1)[None] / 255


def imagenet_pixels(photo: Image.Image, size: tuple[int, int]) -> torch.Tensor:
    """The same, standardised as SAM 2.1, DETR and DINOv2 all expect."""
    return standardise(plain_pixels(photo, size), SaliencyConfig.mean, SaliencyConfig.std)


@torch.inference_mode()
def box_masks(
    photo: Image.Image,
    boxes: Sequence[Sequence[float]],
    size: int = SIZE,
    device: torch.device = CPU,
) -> NDArray[np.bool_]:
    """(boxes, H, W), for boxes given as (x0, y0, x1, y1) in pixels."""
    logits = _model(size, device)(
        pixel_values=imagenet_pixels(photo, (size, size)).to(device),
        input_boxes=(torch.tensor(boxes)[None] * size / torch.tensor(photo.size * 2)).to(device),
        multimask_output=False,
    ).pred_masks[0]
    masks = interpolate(logits.float(), photo.size[::-1], mode="bilinear")[:, 0] > 0
    return masks.cpu().numpy()
