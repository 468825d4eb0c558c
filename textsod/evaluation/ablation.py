"""The shipped model with one part switched off at a time. Nothing is retrained."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from math import inf

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from textsod.checkpoint import Checkpoint
from textsod.config import Blend, SecondLook
from textsod.datasets import Sample
from textsod.evaluation.text import names_only
from textsod.model.sfe import SCALE
from textsod.pipeline import Pipeline


class _Bilinear(nn.Module):
    def guidance(self, guide: Tensor, rgb: Tensor) -> None:
        """It needs none."""

    def forward(self, logits: Tensor, guidance: None) -> Tensor:
        return interpolate(logits, scale_factor=SCALE, mode="bilinear")


class _NoSaliency(nn.Module):
    """The guide as it is, and the same middling saliency everywhere."""

    def __init__(self, head: nn.Module) -> None:
        super().__init__()
        self.head = head

    def forward(self, layers: Tensor) -> tuple[Tensor, Tensor]:
        guide, saliency = self.head(layers)
        return guide, torch.zeros_like(saliency)


def variants(whole: Checkpoint) -> dict[str, Checkpoint]:
    """By the name of what each lacks."""
    dpt, generalist, saliency, sfe = (copy.deepcopy(whole.text) for _ in range(4))
    dpt.head.blend = replace(dpt.head.blend, most=0)  # Only the expert reads the DPT head.
    generalist.head.blend = Blend(most=1, likeness=(-2, -1), margin=inf)  # All is familiar.
    saliency.head.add_module("saliency", _NoSaliency(saliency.head.saliency))
    sfe.head.add_module("sfe", _Bilinear())
    config = whole.text.config
    settings = {
        "the vote": replace(config, steering=replace(config.steering, vote=False)),
        "the second look": replace(config, second_look=SecondLook(small=0, doubtful=0, crops=0)),
    }
    parts = {"the DPT head": dpt, "the generalist": generalist}
    parts |= {"the saliency broadcast": saliency, "SFE": sfe}
    parts |= {name: replace(whole.text, config=changed) for name, changed in settings.items()}
    return {f"Without {name}": replace(whole, text=text) for name, text in parts.items()}


def ablate(pipeline: Pipeline, samples: Sequence[Sample]) -> dict[str, list[float]]:
    """Each variant's IoUs on the Names pairs."""
    columns = {"Whole model": names_only(pipeline, samples)}
    for title, checkpoint in variants(pipeline.checkpoint).items():
        columns[title] = names_only(pipeline.with_checkpoint(checkpoint), samples)
    return columns | {"Without PSOD steering": names_only(pipeline, samples, steer=False)}
