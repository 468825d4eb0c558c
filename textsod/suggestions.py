"""What is in a photo, for when what was asked for isn't."""

import torch

from psod_core.masks import overlaps, resize
from psod_core.prompts import Prompt
from psod_core.scene import PSODScene
from textsod.reading import Reading

CELLS = 3  # Beside the salient regions, each cell of a grid this wide proposes a noun.
SURE, SAME = 0.85, 0.5


def suggest(psod: PSODScene, reading: Reading, count: int) -> list[str]:
    """Reference nouns that are surely there, each for another region, most prominent first."""
    cells = torch.eye(CELLS**2).view(-1, CELLS, CELLS)
    salient = [(c.logits > 0).float()[None] for c in psod.answer(Prompt())]
    weights = torch.cat([resize(masks, reading.side).flatten(1) for masks in (*salient, cells)])
    proposed = reading.nouns(weights).topk(2).indices.T.flatten().tolist()
    found: dict[str, torch.Tensor] = {}
    least = max(SURE, reading.config.calibration.threshold)
    for noun in (reading.phrases.nouns[index] for index in dict.fromkeys(proposed)):
        guess = reading.guess(noun)
        region = guess.logits[None] > 0
        if guess.score >= least and all(overlaps(region, seen) < SAME for seen in found.values()):
            found[noun] = region
        if len(found) == count:
            break
    return list(found)
