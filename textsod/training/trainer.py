"""The training loop, on one process or several. It goes on from where a run was interrupted."""

import io
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list, reduce
from tqdm import tqdm

from psod_core.errors import InputError
from psod_core.files import write_atomically
from psod_core.precision import Precision, choose_device, choose_precision
from psod_core.records import digest
from textsod.checkpoint import CONFIG, Checkpoint
from textsod.training.edges.task import EdgeTask
from textsod.training.psod.task import PSODTask
from textsod.training.recipe import Recipe
from textsod.training.split import split_photos
from textsod.training.task import Figures, Task
from textsod.training.text.task import TextTask

STATE, STATE_FORMAT, LOG = "unfinished.pt", 1, "validation.jsonl"
SAVE_SECONDS = 30
TASKS: dict[str, type[TextTask | PSODTask | EdgeTask]] = {
    "text": TextTask,
    "psod": PSODTask,
    "edges": EdgeTask,
}


def train(recipe: Recipe, out: Path, cache: Path, device: str | None = None) -> None:
    """Train as `recipe` says, and write the checkpoint to `out`."""
    if (out / CONFIG).exists() and not (out / STATE).exists():
        raise InputError(f"{out} already holds a checkpoint: choose another folder, or delete it")
    where = choose_device(device)
    # One process may wait long for another that is encoding photos or validating.
    team = PartialState(cpu=where.type == "cpu", timeout=timedelta(hours=12))
    where = team.device if team.num_processes > 1 else where
    split = split_photos(recipe)
    task = TASKS[recipe.part](recipe, split, cache, where)
    if team.is_main_process:
        print(f"{len(split.training)} photos an epoch, {len(split.validation)} to validate")
    Run(recipe, task, len(split.training), out, team).finish()


@contextmanager
def _fast_arithmetic(precision: Precision) -> Iterator[None]:
    """A CPU with bf16 multiplies fp32 matrices in that, and denormal gradients, which are slow,
    become zeros. Each takes about a quarter off a step.
    """
    backends: Any = torch.backends
    before = (products := backends.mkldnn.matmul).fp32_precision
    products.fp32_precision = "bf16" if precision == "bf16" else before
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        products.fp32_precision = before


class Run:
    """A task, and how far it has got."""

    def __init__(
        self, recipe: Recipe, task: Task, photos: int, out: Path, team: PartialState
    ) -> None:
        self.recipe, self.task, self.out, self.team = recipe, task, out, team
        epoch = photos / (recipe.batch * team.num_processes)
        planned = round(epoch * (recipe.epochs or task.epochs))
        self.steps = recipe.steps or max(planned, 1 if recipe.epochs else task.fewest)
        self.validate_every = recipe.validate_every or max(round(epoch), 50)
        self.identity = digest(repr([recipe, task.identity, team.num_processes]))
        self.step = 0
        self.log: list[Figures] = []

    def finish(self) -> None:
        """Take the steps that are left, and save."""
        self._resume()
        saved, main = time.monotonic(), self.team.is_main_process
        with tqdm(None, "Training", self.steps, initial=self.step, disable=not main) as bar:
            while self.step < self.steps:
                bar.set_postfix(loss=f"{self._take_step():.3f}", refresh=False)
                bar.update()
                if self.step % self.validate_every == 0 and self.step < self.steps:
                    self._validate()
                elif time.monotonic() - saved < SAVE_SECONDS:
                    continue
                self._save_state()
                saved = time.monotonic()
        if checkpoint := self._validate():
            checkpoint.save(self.out)
            (self.out / STATE).unlink(missing_ok=True)
            print(f"Saved. Use it with --checkpoint {self.out}")
        self.team.destroy_process_group()

    def _take_step(self) -> float:
        recipe, module = self.recipe, self.task.module.train()
        turn = self.step * self.team.num_processes + self.team.process_index
        torch.manual_seed(recipe.seed * 1_000_003 + turn)
        positions = range(turn * recipe.batch, (turn + 1) * recipe.batch)
        module.zero_grad()
        with _fast_arithmetic(choose_precision(recipe.precision, self.team.device)):
            loss = self.task.loss(positions, self.step / self.steps)
            loss.backward()
        if self.team.num_processes > 1:
            self._average_gradients()
        if not torch.nn.utils.clip_grad_norm_(module.parameters(), 1.0).isfinite():
            raise InputError(f"training diverged at step {self.step}: lower learning_rate")
        self.task.update(recipe.learning_rate or self.task.rate, self.step, self.steps, self.log)
        self.step += 1
        return loss.item()

    def _average_gradients(self) -> None:
        """Which weights a batch uses differs between processes, which DDP's hooks don't allow."""
        weights = list(self.task.module.parameters())
        parts = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
        mean = reduce(torch.cat([part.flatten() for part in parts]), "mean")
        for weight, part in zip(weights, mean.split([w.numel() for w in weights]), strict=True):
            weight.grad = part.view_as(weight)

    def _validate(self) -> Checkpoint | None:
        """The main process reports on the validation photos, and gets the checkpoint."""
        checkpoint = None
        if self.team.is_main_process:
            self.task.module.eval()
            figures, checkpoint = self.task.validate()
            self.log.append({"step": self.step, **figures})
            tqdm.write(", ".join(f"{name} {value}" for name, value in self.log[-1].items()))
            rows = "".join(f"{json.dumps(row)}\n" for row in self.log)
            write_atomically(self.out / LOG, rows.encode())
        (self.log,) = broadcast_object_list([self.log])
        return checkpoint

    def _save_state(self) -> None:
        if not self.team.is_main_process:
            return
        state = {
            "format": STATE_FORMAT,
            "identity": self.identity,
            "step": self.step,
            "log": self.log,
            "weights": self.task.module.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self.task.optimisers],
        }
        torch.save(state, buffer := io.BytesIO())
        write_atomically(self.out / STATE, buffer.getvalue())

    def _resume(self) -> None:
        if not (path := self.out / STATE).exists():
            return
        try:
            state = torch.load(path, "cpu", weights_only=True)
        except Exception as error:  # Unpickling can raise anything.
            raise InputError(f"{path} is damaged: delete it to start again") from error
        if (state["format"], state["identity"]) != (STATE_FORMAT, self.identity):
            raise InputError(
                f"{self.out} holds an unfinished run with other data, settings or processes: "
                "repeat that command, or choose another folder"
            )
        self.task.module.load_state_dict(state["weights"])
        for optimiser, saved in zip(self.task.optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
        self.step, self.log = state["step"], state["log"]
        tqdm.write(f"Resuming at step {self.step}")
