"""The text model as a task for the training loop."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from psod_core.layers import Standardise
from psod_core.precision import choose_precision
from textsod.checkpoint import Checkpoint
from textsod.training.muon import muon_and_adam
from textsod.training.recipe import Recipe
from textsod.training.split import Split
from textsod.training.task import Figures, Task, in_bf16
from textsod.training.text.examples import taught_phrases
from textsod.training.text.losses import WEIGHTS, losses
from textsod.training.text.prepare import prepare
from textsod.training.text.sampler import Batch, Sampler
from textsod.training.text.validation import validate

TAUGHT = 3  # The pictures of a name from which the expert reader is trusted with it.


class TextTask(Task):
    """Trains the text head on cached features, and calibrates its score."""

    def __init__(self, recipe: Recipe, split: Split, cache: Path, device: torch.device) -> None:
        self.recipe, self.device, self.other = recipe, device, Checkpoint.load(recipe.other)
        self.data = prepare(recipe, split, cache, device)
        self.module = self.head = self.data.start.head.to(device)
        self.autocast, dtype = in_bf16(choose_precision(recipe.precision, device), device)
        self.optimisers = muon_and_adam(self.head, dtype)
        self.epochs, self.fewest, self.rate = (4, 60, 3e-4) if recipe.init else (8, 300, 3e-3)
        self.identity = [(example.file.name, example.names) for example in self.data.training]
        nouns = self.head.common_space.nouns.cpu()
        self.sampler = Sampler(self.data.training, nouns, recipe.labels, recipe.seed, dtype)
        # Whoever fine-tunes means each name to be learnt, from however few photos.
        self.head.teach(taught_phrases(self.data.training, 1 if recipe.init else TAUGHT).to(device))

    def loss(self, positions: range, progress: float) -> Tensor:
        for module in self.head.modules():
            if self.recipe.init and isinstance(module, Standardise):
                module.eval()  # A user's few names would skew the statistics for all other words.
        batch = Batch(*(part.to(self.device) for part in self.sampler.batch(positions)))
        with self.autocast:
            terms = losses(self.head, batch, self.sampler.lexicon.names.to(self.device))
        return torch.stack([WEIGHTS[name] * term for name, term in terms.items()]).sum()

    def validate(self) -> tuple[Figures, Checkpoint]:
        start, recipe = self.data.start, self.recipe
        results = validate(self.head, self.data.validation)
        calibration = results.calibrate(
            start.config.calibration, recipe.absent_found, recipe.look_alike_found
        )
        text = replace(start, config=replace(start.config, calibration=calibration))
        return results.figures(calibration), replace(self.other, text=text)
