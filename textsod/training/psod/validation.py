"""PSOD's figures on the photos that were kept out of training, at the size of its masks."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import torch

from psod_core.losses import level_quality
from psod_core.masks import overlaps, resize
from psod_core.network import PSODNetwork
from psod_core.photo import Photo
from psod_core.prompts import Prompt
from psod_core.scene import PSODScene
from textsod.training.psod.items import Item, Loaded
from textsod.training.task import Figures

LARGE = 0.03
MOST = 400  # Photos. More would cost minutes of each epoch.


def validate(network: PSODNetwork, items: Sequence[Item]) -> Figures:
    """Mean IoUs of the best-scored, the nearest and the prompted masks, and MQP's error."""
    device, values = network.decoder.outputs.device, defaultdict(list)
    for item in items[:: -(-len(items) // MOST)]:
        photo = Loaded(item, network.config.mask_size)
        pixels = Photo(photo.rgb.permute(1, 2, 0).contiguous().numpy())
        scene = PSODScene(pixels, network, photo.layers[None].to(device))
        if len(photo.truths):
            masks = [candidate.logits > 0 for candidate in scene.candidates()]
            ious = overlaps(torch.stack(masks or [photo.truths[0] < 0]), photo.truths > 0.5)
            values["best-scored IoU"].append(float(ious[0, 0]))
            values["nearest IoU"].append(float(ious[:, 0].max()))
            values["alternatives IoU"] += ious[:, 1:].amax(0).tolist()
            values["candidates"].append(len(masks))
        if rated := item.sample.rated:
            guesses = scene.judge(photo.read([mask for mask, _ in rated]))
            for guess, (_, level) in zip(guesses, rated, strict=True):
                values["quality error"].append((guess - level_quality(level)) ** 2)
        for name, logits in photo.maps.items():
            truth = photo.read([item.sample.regions[name]]) > 0.5
            if truth.float().mean() >= LARGE:
                answer = scene.decode(Prompt(logits))[:1]
                for title, mask in (
                    ("map", resize(logits[None], photo.side)),
                    ("prompted", answer),
                ):
                    values[f"{title} IoU"].append(float(overlaps(mask > 0, truth)))
    return {name: round(fmean(column), 4) for name, column in sorted(values.items()) if column}
