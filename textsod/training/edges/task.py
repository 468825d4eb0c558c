"""The edge refiner as a task for the training loop."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, binary_cross_entropy_with_logits

from psod_core.edges.network import HALO, TILE, EdgeConfig, EdgeNetwork
from psod_core.edges.refiner import tiles, trimmed
from psod_core.errors import InputError
from psod_core.masks import FAR, resize, to_alpha
from psod_core.pipeline import PSOD
from textsod.checkpoint import Checkpoint
from textsod.training.edges.crops import SIDE, Crop, Crops
from textsod.training.edges.rough import rough_masks
from textsod.training.muon import muon_and_adam
from textsod.training.recipe import Recipe
from textsod.training.split import Split
from textsod.training.task import Figures, Task, in_bf16, in_epochs

COMPOSITES = 0.4  # Their share of a batch.
TILES = 5  # For each detailed crop.
# Cross-entropy learns quickly, but leaves doubt half transparent. The absolute error doesn't.
ENTROPY, SLOPE = 0.3, 0.5
VALIDATION = 30  # Batches.


class EdgeTask(Task):
    """Trains the outline network, and the detail network on its output."""

    def __init__(self, recipe: Recipe, split: Split, cache: Path, device: torch.device) -> None:
        self.recipe, self.device, self.other = recipe, device, Checkpoint.load(recipe.other)
        torch.manual_seed(recipe.seed)
        start = Checkpoint.load(recipe.init).edges if recipe.init else None
        self.module = self.network = (start or EdgeNetwork(recipe.edges or EdgeConfig())).to(device)
        psod = PSOD(self.other.psod, None, device, recipe.precision)
        sides = [[s for s in dict.fromkeys(side) if s.saliency and not s.crop] for side in split]
        rough = rough_masks(sides[0] + sides[1], psod, cache)
        self.training, self.validation = (
            Crops([s for s in side if s in rough], rough, self.network.config) for side in sides
        )
        if not self.training.samples:
            raise InputError("the data has no saliency mask that shows what the model finds")
        self.identity = [rough[sample].name for sample in self.training.samples]
        self.epochs, self.fewest, self.rate = (4, 60, 2e-4) if recipe.init else (40, 2000, 2e-3)
        self.fast, dtype = in_bf16(psod.precision, device)
        self.optimisers = muon_and_adam(self.network, dtype)

    def loss(self, positions: range, progress: float) -> Tensor:
        crops = self._batch(self.training, positions, COMPOSITES)
        return torch.stack([_loss(*stage) for stage in self._stages(crops).values()]).sum()

    def _batch(self, source: Crops, positions: range, composites: float) -> Crop:
        rng = np.random.default_rng([self.recipe.seed, positions.start])
        crops = [
            source.composite(rng) if place < composites * len(positions) else source.real(s, rng)
            for place, (s, _) in enumerate(in_epochs(source.samples, positions, self.recipe.seed))
        ]
        return Crop(*(torch.stack(part) for part in zip(*crops, strict=True)))

    def _stages(self, crops: Crop) -> dict[str, tuple[Tensor, ...]]:
        """For each network: its logits, its guess's alpha, the true alpha, and the weights."""
        rough, truth = crops.rough.to(self.device), crops.alpha.to(self.device) / 255
        rgb = crops.rgb.to(self.device) / 255
        with self.fast:
            small = avg_pool2d(rgb.permute(0, 3, 1, 2), 2)
            logits = self.network.outline(small, rough[:, :1] / FAR)[:, 0].float()
        stages: dict[str, tuple[Tensor, ...]] = {
            "outline": (logits, to_alpha(rough[:, 0]), avg_pool2d(truth, 2), rough[:, 1])
        }
        parts = []
        outline = to_alpha(rough[:, 0]).lerp(to_alpha(logits.detach()), rough[:, 1])
        for row in crops.detailed.nonzero()[:, 0]:
            odds = (outline[row] * (1 - outline[row])).sqrt().flatten() + 1e-6
            at = torch.stack(torch.unravel_index(torch.multinomial(odds, TILES), (SIDE, SIDE)), 1)
            corners = (2 * at.cpu() - torch.randint(TILE, (TILES, 2))).clamp(0, 2 * SIDE - TILE)
            planes = rgb[row], resize(outline[row, None], 2 * SIDE)[0], truth[row]
            parts.append([tiles(plane, corners, TILE, HALO) for plane in planes])
        if parts:
            pixels, guess, alpha = map(torch.cat, zip(*parts, strict=True))
            with self.fast:
                fine = self.network.detail(pixels.permute(0, 3, 1, 2), 2 * guess[:, None] - 1)
            stage = fine[:, 0].float(), guess, alpha, torch.ones_like(alpha)
            stages["detail"] = tuple(trimmed(plane, HALO) for plane in stage)
        return stages

    @torch.no_grad()
    def validate(self) -> tuple[Figures, Checkpoint]:
        """Each network's alpha error, as a share of that of the guess that it was given."""
        errors, size = defaultdict(list), self.recipe.batch
        torch.manual_seed(0)
        for kind, share in (("real", 0), ("composite", 1)) if self.validation.samples else ():
            for start in range(0, VALIDATION * size, size):
                crops = self._batch(self.validation, range(start, start + size), share)
                for stage, (logits, guess, truth, weights) in self._stages(crops).items():
                    both = (torch.stack([to_alpha(logits), guess]) - truth).abs() * weights
                    errors[f"{kind} {stage} error"].append(both.sum((1, 2, 3)).tolist())
        figures = {
            name: round(fmean(a for a, _ in pairs) / fmean(b + 1e-6 for _, b in pairs), 4)
            for name, pairs in errors.items()
        }
        return figures, replace(self.other, edges=self.network)


def _loss(logits: Tensor, _: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    error = to_alpha(logits) - truth
    entropy = binary_cross_entropy_with_logits(logits, truth, reduction="none")
    error = error * weights
    slopes = error.diff(dim=1).abs().mean() + error.diff(dim=2).abs().mean()
    return error.abs().mean() + ENTROPY * (entropy * weights).mean() + SLOPE * slopes
