"""Figures on the photos that were kept out of training, and the calibration that they give."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from psod_core.layers import to_grid
from textsod.config import Calibration
from textsod.model.aligned_encoder import Aligned
from textsod.model.network import TextHead
from textsod.training.cache import load_features
from textsod.training.text.examples import MIN_AREA, Example

LARGE = 0.03  # The share of a photo from which an object counts in Names.
MIN_PAIRS = 50  # With fewer present or absent pairs, a fitted calibration would be noise.


@dataclass(frozen=True)
class Validation:
    """IoUs and presence logits, by the kind of question that was asked."""

    ious: dict[str, Tensor]
    presence: dict[str, Tensor]

    def calibrate(
        self, fallback: Calibration, absent_found: float, look_alike_found: float
    ) -> Calibration:
        """Platt scaling at even odds, and the lowest threshold that keeps to both error rates."""
        present, absent = (
            torch.cat([self.presence.get(kind, torch.empty(0)) for kind in kinds])
            for kinds in (("names", "small", "grouped"), ("absent", "look-alike", "other group"))
        )
        if min(len(present), len(absent)) < MIN_PAIRS:
            return fallback
        line = torch.tensor([1.0, 0.0], requires_grad=True)
        optimiser = torch.optim.LBFGS([line], max_iter=100, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimiser.zero_grad()
            total = torch.zeros(())
            for logits, sign in ((present, 1), (absent, -1)):
                # Platt's softened targets keep the fit finite when the two sides don't overlap.
                target = torch.full_like(logits, (len(logits) + 1) / (len(logits) + 2))
                total = total + binary_cross_entropy_with_logits(
                    sign * (line[0] * logits + line[1]), target
                )
            total.backward()
            return total

        optimiser.step(loss)
        scale, shift = line.tolist()
        if scale <= 0:
            return fallback
        rates = {
            "absent": absent_found,
            "look-alike": look_alike_found,
            "other group": look_alike_found,
        }
        if "absent" not in self.presence:  # No photo was searched, so other groups' names stand in.
            rates["other group"] = absent_found
        cut = max(self.presence[k].quantile(1 - rates[k]) for k in rates if k in self.presence)
        return Calibration(
            round(scale, 4), round(shift, 4), round(float((scale * cut + shift).sigmoid()), 4)
        )

    def figures(self, calibration: Calibration) -> dict[str, float]:
        """Mean IoUs, in which "not found" scores 0, and the share of each kind that is found."""
        found = {
            kind: (calibration.scale * logits + calibration.shift).sigmoid()
            >= calibration.threshold
            for kind, logits in self.presence.items()
        }
        figures = {
            f"{kind} IoU": (iou * found.get(kind, 1)).mean() for kind, iou in self.ious.items()
        }
        figures |= {f"{kind} found": share.float().mean() for kind, share in found.items()}
        return {name: round(float(value), 3) for name, value in sorted(figures.items())}


def _questions(example: Example) -> list[tuple[str, int, int]]:
    """(kind, concept, index of its phrase)."""
    rng, lexicon = random.Random(example.sample.path.stem), example.lexicon
    if example.sample.parts:
        return [("parts", c, 0) for c in example.own if example.areas[c] >= MIN_AREA]
    questions = []
    for concept in example.own:
        if example.areas[concept] >= LARGE:
            questions.append(("names" if example.searched.any() else "grouped", concept, 0))
            if example.searched.any() and (count := len(lexicon.phrases[concept])) > 1:
                questions.append(("reworded", concept, rng.randrange(1, count)))
        elif example.areas[concept] >= MIN_AREA:
            questions.append(("small", concept, 0))
    asked = example.absent & example.searched if example.searched.any() else example.absent
    absent = asked.nonzero()[:, 0].tolist()
    kind = "absent" if example.searched.any() else "other group"
    questions += [(kind, concept, 0) for concept in rng.sample(absent, min(8, len(absent)))]
    if example.own:
        largest = example.names[int(example.areas[example.own].argmax())]
        alike = [
            lexicon.index[n] for n in example.sample.look_alikes(largest) if n in lexicon.index
        ]
        questions += [
            ("look-alike", concept, 0) for concept in rng.sample(alike, min(3, len(alike)))
        ]
    return questions


@torch.no_grad()
def validate(head: TextHead, examples: Sequence[Example]) -> Validation:
    """Ask each photo for what is in it, for random absent names, and for look-alikes."""
    device = head.common_space.nouns.device
    ious, presence = defaultdict(list), defaultdict(list)
    for example in examples:
        features = {name: t[None].to(device) for name, t in load_features(example.file).items()}
        guide = head.guide(features["guide"])
        maps = [("saliency", guide.saliency[0, 0], mask > 127) for mask in example.saliency]
        if questions := _questions(example):
            space = head.embed(Aligned(*(features[name] for name in Aligned._fields)), guide)
            text = torch.stack([example.lexicon.phrases[c][phrase] for _, c, phrase in questions])
            answer = head.answer(space, guide, text[None].to(device))
            scores = answer.presence[0].tolist()
            for slot, (kind, concept, _) in enumerate(questions):
                presence[kind].append(scores[slot])
                if not example.absent[concept]:
                    maps.append((kind, answer.logits[0, slot], example.target(concept) > 0.5))
        if maps:
            guidance = head.sfe.guidance(to_grid(guide.tokens), features["rgb"])
            masks = head.sfe(torch.stack([logits for _, logits, _ in maps])[None], guidance)[0] > 0
            for (kind, _, truth), mask in zip(maps, masks.cpu(), strict=True):
                ious[kind].append(float((mask & truth).sum() / (mask | truth).sum().clamp_min(1)))
    return Validation(*({k: torch.tensor(v) for k, v in d.items()} for d in (ious, presence)))
