"""A second look at what is small or doubtful: the text model and the decoder again, on a crop.

A cup is often 1% of a photo, which is two of the aligned encoder's patches.
"""

from collections.abc import Callable

import torch

from psod_core.photo import Photo
from psod_core.prompts import Prompt
from psod_core.scene import PSODScene
from psod_core.window import Window
from textsod.reading import Guess, Reading
from textsod.steering import joined, label_map

Encode = Callable[[Photo], tuple[PSODScene, Reading]]


def looked_again(encode: Encode, photo: Photo, reading: Reading, label: str, guess: Guess) -> Guess:
    """The guess as it is if a crop wouldn't help, or with both looks' score and the crop's mask."""
    settings, window = (
        reading.config.second_look,
        Window.around(guess.logits > 0).snapped(photo.shape),
    )
    low, high = settings.doubt
    largest = settings.doubtful if guess.score < high else settings.small
    if guess.score < low or window.area > largest:
        return guess
    psod, closer = encode(window.crop(photo))
    second = closer.guess(label)
    before, after = torch.tensor([guess.score, second.score]).logit(1e-6).unbind()
    score = before.lerp(after, settings.weight).sigmoid()
    logits = joined(
        closer, second, psod.decode(Prompt(second.logits))[0], label_map(psod, closer, second)[0]
    )
    return guess._replace(score=float(score), close=(window, logits))
