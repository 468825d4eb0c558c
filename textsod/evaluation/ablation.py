"""The shipped model with one part switched off at a time. Nothing is retrained."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from tqdm import tqdm

from textsod.checkpoint import Checkpoint
from textsod.datasets import Sample
from textsod.evaluation.metrics import iou
from textsod.evaluation.text import LARGE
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
    dpt, saliency, sfe = (copy.deepcopy(whole.text) for _ in range(3))
    nn.init.zeros_(dpt.head.dpt.project.weight)
    saliency.head.add_module("saliency", _NoSaliency(saliency.head.saliency))
    sfe.head.add_module("sfe", _Bilinear())
    config = whole.text.config
    vote = replace(
        whole.text, config=replace(config, steering=replace(config.steering, vote=False))
    )
    parts = {"the DPT head": dpt, "the saliency broadcast": saliency, "SFE": sfe, "the vote": vote}
    return {f"Without {name}": replace(whole, text=text) for name, text in parts.items()}


def ablate(pipeline: Pipeline, samples: Sequence[Sample]) -> dict[str, list[float]]:
    """Each variant's IoUs on the Names pairs."""
    models = {"Whole model": pipeline}
    models |= {
        name: pipeline.with_checkpoint(c) for name, c in variants(pipeline.checkpoint).items()
    }
    columns = defaultdict(list)
    for sample in tqdm(samples, "Evaluating", unit="photo"):
        regions = {name: mask() > 127 for name, mask in sample.regions.items()}
        regions = {name: truth for name, truth in regions.items() if truth.mean() >= LARGE}
        for title, model in models.items() if regions else ():
            scene = model.encode(sample.path)
            runs = {title: True}
            if model is pipeline:
                runs["Without PSOD steering"] = False
            elif title == "Without SFE":
                runs["Without SFE or steering"] = False
            for row, steer in runs.items():
                for name, truth in regions.items():
                    columns[row].append(iou(scene.segment([name], steer=steer).mask > 0.5, truth))
    return columns
