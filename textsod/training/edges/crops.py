"""Squares around an edge, from labelled photos and from composites, each with a rough mask."""

import io
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageFilter
from safetensors.torch import load_file
from scipy import ndimage
from torch import Tensor

from psod_core.edges.network import EdgeConfig
from psod_core.edges.refiner import reach
from psod_core.images import load_photo
from psod_core.masks import crisp, resize
from textsod.datasets import Sample
from textsod.training.edges import strands

SIDE = 96  # What the outline network sees. The detail network gets the same at twice the size.
SUBJECTS = 5000
LONGEST = 1024  # Photos are kept in memory, at no more than this many pixels a side.
BLURRED = 1.4  # A photo that is enlarged by more than this has no detail to teach.
SMOOTH, SHARP = Image.Resampling.BILINEAR, Image.Resampling.BICUBIC


class Crop(NamedTuple):
    """One example."""

    rgb: Tensor  # uint8 (2 × SIDE, 2 × SIDE, 3)
    alpha: Tensor  # uint8 (2 × SIDE, 2 × SIDE)
    rough: Tensor  # (2, SIDE, SIDE): the rough logits, and where the edge may move
    detailed: Tensor  # Whether it is sharp at its full size.


class Crops:
    """Draws examples from labelled photos. `rough` has the files of PSOD's masks."""

    def __init__(
        self, samples: Sequence[Sample], rough: Mapping[Sample, Path], config: EdgeConfig
    ) -> None:
        self.samples, self.config = samples, config
        self._read = lru_cache(12_000)(_read)
        self._rough = lru_cache(12_000)(lambda s: self._planes(load_file(rough[s])["logits"]))
        self._subject = lru_cache(SUBJECTS)(self._grown)

    def _planes(self, logits: Tensor) -> list[Image.Image]:
        planes = logits.float(), reach(logits, self.config.reach)
        return [Image.fromarray(plane.numpy()) for plane in planes]

    def _any(self, rng: np.random.Generator) -> tuple[Image.Image, Image.Image]:
        return self._read(self.samples[int(rng.integers(len(self.samples)))])

    def _grown(self, number: int) -> Image.Image:
        rng = np.random.default_rng(number)
        return strands.subject(*self._any(rng), rng)

    def real(self, sample: Sample, rng: np.random.Generator) -> Crop:
        """From the photo as it is, with PSOD's mask."""
        (photo, mask), planes = self._read(sample), self._rough(sample)
        native = (photo.width * photo.height) ** 0.5 / planes[0].width
        low, high = self.config.zoom
        zoom = min(rng.uniform(0.9 * low, 1.1 * high), rng.uniform(0.8, 1.25) * max(native, low))
        spans = np.minimum(SIDE * native / zoom * rng.uniform(0.9, 1.1, 2), photo.size)
        corner = np.array(strands.edge_point(np.asarray(mask), rng)) - spans * rng.uniform(
            0.2, 0.8, 2
        )
        corner = corner.clip(0, np.array(photo.size) - spans)
        box = np.concatenate([corner, corner + spans]) / np.tile(photo.size, 2)
        rgb, alpha = _cut(photo, box, 2 * SIDE, SHARP), _cut(mask, box, 2 * SIDE, SMOOTH)
        rough = _cut_planes(planes, box)
        return _turned(np.asarray(rgb), np.asarray(alpha), rough, 2 * zoom / native < BLURRED, rng)

    def composite(self, rng: np.random.Generator) -> Crop:
        """A subject with known alpha on another photo, with a made-up rough mask."""
        layer = self._subject(int(rng.integers(min(SUBJECTS, 20 * len(self.samples)))))
        span = 2 * SIDE * float(rng.choice([1, rng.uniform(0.6, 1.4)]))
        corner = rng.uniform(0, strands.SIDE - span, 2).round()
        box = np.concatenate([corner, corner + span]) / strands.SIDE
        front = np.asarray(_cut(layer, box, 2 * SIDE, SMOOTH))
        behind, _ = self._any(rng)
        spans = np.minimum(2 * SIDE / rng.choice([1, 1.5, 3, 8]) / np.array(behind.size), 1)
        corner = rng.uniform(0, 1 - spans)
        back = _cut(behind, np.concatenate([corner, corner + spans]), 2 * SIDE, SHARP)
        alpha = front[..., 3]
        pixels = front[..., :3] + np.asarray(back) * (1 - alpha[..., None] / np.float32(255))
        rgb = _photographed(pixels, rng)
        rough = _cut_planes(self._spoilt(layer, span, rng), box)
        return _turned(rgb, alpha, rough, True, rng)

    def _spoilt(
        self, layer: Image.Image, span: float, rng: np.random.Generator
    ) -> list[Image.Image]:
        side = round(strands.SIDE / span * SIDE / rng.uniform(*self.config.zoom))
        small = np.asarray(layer.getchannel(3).resize((side, side), SMOOTH), np.float32) / 255
        soft = torch.from_numpy(ndimage.gaussian_filter(small, rng.uniform(0.7, 2.5)))
        waves = torch.from_numpy(rng.normal(0, rng.uniform(0.03, 0.2), (1, *[side // 6] * 2)))
        level = (rng.uniform(0.25, 0.6) + resize(waves.float(), side)).clamp(0.04, 0.96)
        return self._planes(crisp(soft.clamp(1e-3, 1 - 1e-3).logit() - level.logit(), 3)[0])


def _read(sample: Sample) -> tuple[Image.Image, Image.Image]:
    assert sample.saliency
    photo = Image.fromarray(load_photo(sample.path).rgb)
    photo.thumbnail((LONGEST, LONGEST))
    return photo, Image.fromarray(sample.saliency()).resize(photo.size, SMOOTH)


def _cut(picture: Image.Image, box: np.ndarray, side: int, how: Image.Resampling) -> Image.Image:
    """`box` is in shares of the picture's size."""
    x0, y0, x1, y1 = box.clip(0, 1) * np.tile(picture.size, 2)
    return picture.resize((side, side), how, (x0, y0, x1, y1))


def _cut_planes(planes: Sequence[Image.Image], box: np.ndarray) -> np.ndarray:
    return np.stack([np.asarray(_cut(plane, box, SIDE, SMOOTH)) for plane in planes])


def _photographed(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With a camera's noise, sharpening and compression, so that the seam gives nothing away."""
    if rng.random() < 0.4:
        pixels = pixels + rng.uniform(0, 5) * rng.standard_normal(
            (*pixels.shape[:2], 1), np.float32
        )
    picture = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    if rng.random() < 0.25:
        picture = picture.filter(ImageFilter.UnsharpMask(1, int(rng.integers(30, 120)), 0))
    if rng.random() < 0.6:
        picture.save(buffer := io.BytesIO(), "JPEG", quality=int(rng.integers(60, 96)))
        picture = Image.open(buffer)
    return np.asarray(picture)


def _turned(
    rgb: np.ndarray, alpha: np.ndarray, rough: np.ndarray, detailed: bool, rng: np.random.Generator
) -> Crop:
    if rng.random() < 0.3:
        rgb = rgb[..., rng.permutation(3)]
    if rng.random() < 0.5:
        rgb, alpha, rough = rgb[:, ::-1], alpha[:, ::-1], rough[..., ::-1]
    return Crop(*(torch.from_numpy(np.array(part)) for part in (rgb, alpha, rough, detailed)))
