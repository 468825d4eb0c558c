"""PSOD and MQP as one task for the training loop."""

import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from psod_core.checkpoint import load_psod
from psod_core.config import PSODConfig
from psod_core.errors import InputError
from psod_core.hub import Pretrained
from psod_core.network import PSODNetwork
from psod_core.pipeline import PSOD
from textsod.checkpoint import Checkpoint
from textsod.training.muon import muon_and_adam
from textsod.training.psod.items import Loaded, make_items
from textsod.training.psod.losses import joint_loss
from textsod.training.psod.validation import validate
from textsod.training.recipe import Recipe
from textsod.training.split import Split
from textsod.training.task import Figures, Task, cosine, in_bf16, in_epochs

PATIENCE = 5  # Validations without a lower error, after which the paper cuts MQP's rate tenfold.


class PSODTask(Task):
    """Trains the masks, the prompts and their quality in one step."""

    def __init__(self, recipe: Recipe, split: Split, cache: Path, device: torch.device) -> None:
        self.recipe, self.other = recipe, Checkpoint.load(recipe.other)
        psod = PSOD(_start(recipe), None, device, recipe.precision)
        self.module = self.network = psod.network
        samples = list(dict.fromkeys(split.training + split.validation))
        items = make_items(samples, psod, self.other.text if recipe.joint.prompts else None, cache)
        self.training, self.validation = ([items[sample] for sample in side] for side in split)
        if not any(i.sample.saliency or i.sample.rated or i.maps for i in self.training):
            raise InputError("the data has no saliency masks or rated masks to learn from")
        self.identity = [item.file.name for item in self.training]
        self.epochs, self.fewest, self.rate = (4, 60, 2e-4) if recipe.init else (8, 300, 3e-3)
        self.fast, dtype = in_bf16(psod.precision, device)
        if recipe.joint.optimiser == "muon":
            self.optimisers = muon_and_adam(self.network, dtype)
        else:
            quality = self.network.quality_weights()
            rest = [w for w in self.network.parameters() if not any(w is q for q in quality)]
            groups = [{"params": rest}, {"params": quality}]
            adam = torch.optim.Adam(groups, betas=(0.5, 0.999), fused=True)
            self.optimisers, self.rate = [adam], 1e-4

    def loss(self, positions: range, progress: float) -> Tensor:
        recipe, side = self.recipe, self.network.config.mask_size
        rng = random.Random(f"{recipe.seed} {positions}")
        drawn = in_epochs(self.training, positions, recipe.seed)
        photos = [Loaded(item, side, mirrored=rng.random() < 0.5) for item, _ in drawn]
        share = 0 if recipe.init else recipe.joint.leaning
        leaning = 1 - progress / share if progress < share else 0
        return joint_loss(self.network, photos, rng, recipe.joint, leaning, self.fast)

    def update(self, rate: float, step: int, steps: int, log: Sequence[Figures]) -> None:
        if self.recipe.joint.optimiser == "muon":
            return super().update(rate, step, steps, log)
        masks, quality = self.optimisers[0].param_groups
        masks["lr"] = rate * cosine(step / steps)
        quality["lr"] = rate / 10 ** plateaus([row.get("quality error", 0) for row in log])
        self.optimisers[0].step()

    def validate(self) -> tuple[Figures, Checkpoint]:
        return validate(self.network, self.validation), replace(self.other, psod=self.network)


def plateaus(errors: Sequence[float]) -> int:
    """How often `PATIENCE` validations in a row have failed to lower the error."""
    count, waited, best = 0, 0, float("inf")
    for error in errors:
        waited, best = (0, error) if error < best else (waited + 1, best)
        if waited == PATIENCE:
            count, waited = count + 1, 0
    return count


def _start(recipe: Recipe) -> PSODNetwork:
    if recipe.init:
        return load_psod(recipe.init)
    config, source = recipe.psod or PSODConfig(), recipe.joint.backbone
    if bool(config.frozen) == bool(source):
        raise InputError(
            "joint.backbone names DaViT's starting weights, and is needed for DaViT alone: "
            'give { repo = "timm/davit_tiny.msft_in1k" }, a folder as the repo, or "random"'
        )
    torch.manual_seed(recipe.seed)
    try:
        return PSODNetwork(config, source.tensors() if isinstance(source, Pretrained) else None)
    except RuntimeError as error:
        raise InputError(f"joint.backbone doesn't hold timm's {config.backbone}") from error
