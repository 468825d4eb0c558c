"""The basic colour terms, as ranges of hue, saturation and value."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

Range = tuple[float, float]
_ANY: Range = (0, 360)
# Hue is in degrees, and a range may wrap around 360.
COLOURS: dict[str, tuple[Range, Range, Range]] = {
    "red": ((340, 372), (0.5, 1), (0.25, 1)),
    "orange": ((12, 42), (0.6, 1), (0.65, 1)),
    "yellow": ((42, 70), (0.4, 1), (0.55, 1)),
    "green": ((70, 175), (0.25, 1), (0.15, 1)),
    "blue": ((180, 255), (0.28, 1), (0.2, 1)),
    "purple": ((255, 310), (0.22, 1), (0.2, 1)),
    "pink": ((305, 355), (0.15, 0.7), (0.6, 1)),
    "brown": ((10, 45), (0.3, 0.9), (0.18, 0.7)),
    "black": (_ANY, (0, 1), (0, 0.22)),
    "white": (_ANY, (0, 0.2), (0.7, 1)),
    "grey": (_ANY, (0, 0.15), (0.3, 0.7)),
}
COLOURS["gray"] = COLOURS["grey"]


def has_colour(rgb: Tensor, name: str) -> Tensor:
    """(S, S) booleans for (3, S, S) pixels in [0, 1]."""
    picture = Image.fromarray((255 * rgb).round().byte().permute(1, 2, 0).numpy())
    hue, saturation, value = torch.from_numpy(np.asarray(picture.convert("HSV")) / 255).unbind(2)
    (first, last), saturations, values = COLOURS[name]
    fits = (360 * hue - first) % 360 <= last - first
    for level, (low, high) in ((saturation, saturations), (value, values)):
        fits &= (low <= level) & (level <= high)
    return fits
