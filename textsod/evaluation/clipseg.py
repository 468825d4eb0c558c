"""The speed peer: CLIPSeg rd64-refined, in transformers at 352 px, as its users run it."""

import copy
import sys
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.nn.functional import interpolate

from psod_core.encoder import SaliencyConfig, standardise
from psod_core.int8 import Int8Linear
from psod_core.precision import DTYPES, Precision, replace_linears

REPO, SIZE = "CIDAS/clipseg-rd64-refined", 352
ONE_WORD = [[49406, 1937, 49407]]  # A word between CLIP's start and end tokens.


class CLIPSeg:
    """For timing alone. Its time doesn't depend on its weights, so random ones can stand in."""

    def __init__(self, device: torch.device) -> None:
        import transformers

        library: Any = transformers
        try:
            self.model = library.CLIPSegForImageSegmentation.from_pretrained(REPO)
            self.real = True
        except OSError:
            print(f"{REPO} can't be fetched: timing it with random weights", file=sys.stderr)
            config = library.CLIPSegConfig(
                vision_config={"patch_size": 16},
                reduce_dim=64,
                use_complex_transposed_convolution=True,
            )
            self.model, self.real = library.CLIPSegForImageSegmentation(config), False
        self.model.eval().to(device)

    def at(self, precision: Precision) -> "CLIPSeg":
        """A copy at one of our own precisions."""
        other = copy.deepcopy(self)
        if precision == "int8":
            replace_linears(other.model.clip.vision_model.encoder, Int8Linear)
        other.model.to(DTYPES.get(precision, torch.float32))
        return other

    @torch.no_grad()
    def __call__(self, photo: Image.Image) -> NDArray[np.float32]:
        """From pixels to a full-size mask."""
        small = torch.from_numpy(np.array(photo.resize((SIZE, SIZE), Image.Resampling.BILINEAR)))
        pixels = standardise(
            small.permute(2, 0, 1)[None] / 255, SaliencyConfig.mean, SaliencyConfig.std
        )
        device = self.model.device
        logits = self.model(
            input_ids=torch.tensor(ONE_WORD, device=device),
            pixel_values=pixels.to(device, self.model.dtype),
        ).logits.reshape(1, 1, SIZE, SIZE)
        return (
            interpolate(logits.float(), photo.size[::-1], mode="bilinear")
            .sigmoid()[0, 0]
            .cpu()
            .numpy()
        )
