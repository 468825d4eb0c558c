"""The speed peers, each from pixels to a full-size mask as its users run it."""

import copy
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from psod_core.masks import resize
from psod_core.precision import Precision
from textsod.training.detr import detect
from textsod.training.sam import box_masks, imagenet_pixels, plain_pixels

ONE_WORD = [[49406, 1937, 49407]]  # A word between CLIP's start and end tokens.


class _Logits(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, words: Tensor, pixels: Tensor) -> tuple[Tensor]:
        return (self.model(input_ids=words, pixel_values=pixels).logits,)


class CLIPSeg:
    """rd64-refined, in transformers. Its time doesn't depend on its weights."""

    REPO, SIZE = "CIDAS/clipseg-rd64-refined", (352, 352)
    # A whole process. It is spared the tokeniser and the image processor that a user's would load.
    SCRIPT = f"""
import sys, numpy, torch
from PIL import Image
from transformers import CLIPSegForImageSegmentation
model, photo = CLIPSegForImageSegmentation.from_pretrained(sys.argv[1]), Image.open(sys.argv[2])
pixels = torch.tensor(numpy.array(photo.resize({SIZE}))).permute(2, 0, 1)[None] / 255
with torch.no_grad():
    mask = model(input_ids=torch.tensor({ONE_WORD}), pixel_values=pixels).logits.sigmoid()
photo.putalpha(Image.fromarray((255 * mask).byte().squeeze().numpy()).resize(photo.size))
photo.save(sys.argv[2] + ".png", compress_level=1)
"""

    def __init__(self, device: torch.device) -> None:
        import transformers

        library: Any = transformers
        try:
            self.model = library.CLIPSegForImageSegmentation.from_pretrained(self.REPO)
            self.real = True
        except OSError:
            print(f"{self.REPO} can't be fetched: timing it with random weights", file=sys.stderr)
            config = library.CLIPSegConfig(
                vision_config={"patch_size": 16},
                reduce_dim=64,
                use_complex_transposed_convolution=True,
            )
            self.model, self.real = library.CLIPSegForImageSegmentation(config), False
        self.device, self.words = device, torch.tensor(ONE_WORD, device=device)
        self.run: Any = _Logits(self.model).eval().to(device)

    def compiled(self, precision: Precision) -> CLIPSeg:
        """A copy that runs as our own encoders do."""
        from psod_core.runtime import graph

        other, inputs = copy.copy(self), (self.words, torch.zeros(1, 3, *self.SIZE))
        other.run = graph.Graph(graph.compile_module(self.run, inputs, precision))
        return other

    @torch.no_grad()
    def __call__(self, photo: Image.Image) -> NDArray[np.float32]:
        (logits,) = self.run(self.words, imagenet_pixels(photo, self.SIZE).to(self.device))
        return resize(logits.reshape(1, *self.SIZE), photo.size[::-1])[0].sigmoid().cpu().numpy()


class DetectorAndSAM:
    """DETR-R50's boxes that score .7 or more, masked by SAM 2.1 tiny."""

    SURE = 0.7

    def __call__(self, photo: Image.Image) -> NDArray[np.bool_]:
        """The mask of the likeliest class."""
        names, scores, corners = detect(photo)
        best = torch.tensor([name == names[int(scores.argmax())] for name in names])
        boxes = corners[best & (scores >= scores.max().clamp_max(self.SURE))]
        return np.asarray(box_masks(photo, (boxes * torch.tensor(photo.size * 2)).tolist()).any(0))


class ISNet:
    """As in rembg: ONNX Runtime, at 1024 px."""

    def __init__(self, file: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry(
            "session.force_spinning_stop", "1"
        )  # For what is timed next.
        self.session = onnxruntime.InferenceSession(file, options)

    def __call__(self, photo: Image.Image) -> NDArray[np.float32]:
        pixels = (plain_pixels(photo, (1024, 1024)) - 0.5).contiguous().numpy()
        mask = self.session.run(None, {self.session.get_inputs()[0].name: pixels})[0]
        return resize(torch.from_numpy(mask)[0], photo.size[::-1])[0].numpy()
