"""The training loop. It is seeded, and goes on from where an interrupted run stopped."""

import io
import json
import math
import time
from dataclasses import replace
from pathlib import Path

import torch
from tqdm import tqdm

from psod_core.errors import InputError
from psod_core.precision import choose_device
from textsod.checkpoint import CONFIG, Checkpoint
from textsod.config import digest
from textsod.files import write_atomically
from textsod.model.layers import Standardise
from textsod.training.losses import WEIGHTS, losses
from textsod.training.muon import Muon, is_matrix
from textsod.training.prepare import Prepared, prepare
from textsod.training.recipe import Recipe
from textsod.training.sampler import Batch, Sampler
from textsod.training.validation import validate

STATE, STATE_FORMAT, LOG = "unfinished.pt", 1, "validation.jsonl"
SAVE_SECONDS = 30


def train(recipe: Recipe, out: Path, cache: Path, device: str | None = None) -> Checkpoint:
    """Train as `recipe` says, and write the checkpoint to `out`."""
    if (out / CONFIG).exists() and not (out / STATE).exists():
        raise InputError(f"{out} already holds a checkpoint: choose another folder, or delete it")
    where = choose_device(device)
    return Run(recipe, prepare(recipe, cache, where), out, where).finish()


class Run:
    """One model, its optimisers, and how far they have got."""

    def __init__(self, recipe: Recipe, data: Prepared, out: Path, device: torch.device) -> None:
        self.recipe, self.data, self.out, self.device = recipe, data, out, device
        self.head = data.start.head.to(device)
        epochs, fewest, rate = (4, 60, 3e-4) if recipe.init else (8, 300, 3e-3)
        self.steps = recipe.steps or max(fewest, epochs * len(data.training) // recipe.batch)
        self.rate = recipe.learning_rate or rate
        weights = list(self.head.parameters())
        rest = [weight for weight in weights if not is_matrix(weight)]
        self.optimisers = [
            Muon(filter(is_matrix, weights)),
            torch.optim.AdamW(rest, betas=(0.9, 0.98), weight_decay=0, fused=True),
        ]
        nouns = self.head.common_space.nouns.cpu()
        self.sampler = Sampler(data.training, nouns, recipe.labels, recipe.seed)
        self.identity = digest(repr([recipe, [(e.file.name, e.names) for e in data.training]]))
        self.step = 0
        self.log: list[dict[str, float]] = []

    def finish(self) -> Checkpoint:
        """Take the steps that are left, calibrate, and save."""
        self._resume()
        tqdm.write(
            f"{len(self.data.training)} photos an epoch, {len(self.data.validation)} to validate"
        )
        saved = time.monotonic()
        with tqdm(desc="Training", unit="step", initial=self.step, total=self.steps) as bar:
            while self.step < self.steps:
                bar.set_postfix(loss=f"{self._take_step():.3f}", refresh=False)
                bar.update()
                if self.step % self.recipe.validate_every == 0 and self.step < self.steps:
                    self._validate()
                elif time.monotonic() - saved < SAVE_SECONDS:
                    continue
                self._save_state()
                saved = time.monotonic()
        checkpoint = self._validate()
        checkpoint.save(self.out)
        (self.out / STATE).unlink(missing_ok=True)
        return checkpoint

    def _take_step(self) -> float:
        self.head.train()
        for module in self.head.modules():
            if self.recipe.init and isinstance(module, Standardise):
                module.eval()  # A user's few names would skew the statistics for all other words.
        warm = min(1, (self.step + 1) / (0.03 * self.steps))
        rate = self.rate * warm * (1 + math.cos(math.pi * self.step / self.steps)) / 2
        torch.manual_seed(self.recipe.seed * 1_000_003 + self.step)
        batch = self.sampler.batch(self.step, self.recipe.batch)
        names = self.sampler.lexicon.names.to(self.device)
        terms = losses(self.head, Batch(*(part.to(self.device) for part in batch)), names)
        loss = torch.stack([WEIGHTS[name] * term for name, term in terms.items()]).sum()
        if not loss.isfinite():
            raise InputError(f"training diverged at step {self.step}: lower learning_rate")
        self.head.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.head.parameters(), 1.0)
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = rate
            optimiser.step()
        self.step += 1
        return loss.item()

    def _validate(self) -> Checkpoint:
        """Report on the validation photos, and return the model as calibrated on them."""
        start, recipe = self.data.start, self.recipe
        results = validate(self.head.eval(), self.data.validation)
        calibration = results.calibrate(
            start.config.calibration, recipe.absent_found, recipe.look_alike_found
        )
        self.log.append({"step": self.step, **results.figures(calibration)})
        tqdm.write(", ".join(f"{name} {value}" for name, value in self.log[-1].items()))
        write_atomically(
            self.out / LOG, "".join(f"{json.dumps(row)}\n" for row in self.log).encode()
        )
        return replace(start, config=replace(start.config, calibration=calibration))

    def _save_state(self) -> None:
        state = {
            "format": STATE_FORMAT,
            "identity": self.identity,
            "step": self.step,
            "log": self.log,
            "head": self.head.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
        }
        torch.save(state, buffer := io.BytesIO())
        write_atomically(self.out / STATE, buffer.getvalue())

    def _resume(self) -> None:
        if not (path := self.out / STATE).exists():
            return
        try:
            state = torch.load(path, self.device, weights_only=True)
        except Exception as error:  # Unpickling can raise anything.
            raise InputError(f"{path} is damaged: delete it to start again") from error
        if (state["format"], state["identity"]) != (STATE_FORMAT, self.identity):
            raise InputError(
                f"{self.out} holds an unfinished run with other data or settings: "
                "repeat that command, or choose another folder"
            )
        self.head.load_state_dict(state["head"])
        for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
        self.step, self.log = state["step"], state["log"]
        tqdm.write(f"Resuming at step {self.step}")
