"""A second look at what is small or doubtful: the text model and the decoder again, on a crop.

A cup is often 1% of a photo, which is two of the aligned encoder's patches.
"""

from collections.abc import Callable

import torch

from psod_core.masks import islands
from psod_core.photo import Photo
from psod_core.prompts import Prompt
from psod_core.scene import PSODScene
from psod_core.window import Window
from textsod.config import SecondLook
from textsod.reading import Guess, Reading
from textsod.steering import joined, label_map

Encode = Callable[[Photo], tuple[PSODScene, Reading]]


def looked_again(encode: Encode, photo: Photo, reading: Reading, label: str, guess: Guess) -> Guess:
    """The guess as it is if no crop would help, or with both looks' score and the crops' masks."""
    settings, scores, close = reading.config.second_look, [], []
    for window in _windows(guess, settings):
        psod, closer = encode((window := window.snapped(photo.shape)).crop(photo))
        second = closer.guess(label)
        decoded, mapped = psod.decode(Prompt(second.logits))[0], label_map(psod, closer, second)[0]
        scores.append(second.score)
        close.append((window, joined(closer, second, decoded, mapped)))
    if not close:
        return guess
    before, after = torch.tensor([guess.score, max(scores)]).logit(1e-6).unbind()
    return Guess(guess.logits, float(before.lerp(after, settings.weight).sigmoid()), tuple(close))


def _windows(guess: Guess, settings: SecondLook) -> list[Window]:
    """One around all of the map, or if that is too large, around its strongest clusters."""
    (low, high), region = settings.doubt, guess.logits > 0
    if guess.score < low:
        return []
    whole = Window.around(region)
    if whole.area <= settings.small:
        return [whole]
    if region.float().mean() >= settings.scattered:
        return [whole] if guess.score < high and whole.area <= settings.doubtful else []
    numbers, _ = islands(region)
    strengths = numbers[region].bincount(guess.logits[region].sigmoid())[1:]
    clusters: list[torch.Tensor] = []
    for number in strengths.argsort(descending=True, stable=True) + 1:
        island = numbers == number
        near = [c for c in clusters if Window.around(c | island).area <= settings.cluster]
        if near:
            near[0] |= island
        else:
            clusters.append(island)
    return [Window.around(cluster) for cluster in clusters[: settings.crops]]
