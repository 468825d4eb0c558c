"""The model as ONNX graphs, for editors that embed a runtime. docs/interfaces.md describes them.

The graphs are traced through the same classes that `Pipeline` runs. What has no fixed shape is
left out: the vote, the second look, speck removal and the tiles of fine detail.
"""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from psod_core.edges.refiner import outlined, reach
from psod_core.encoder import SaliencyEncoder
from psod_core.errors import InputError
from psod_core.masks import crisp, resize, to_alpha
from psod_core.photo import Photo
from psod_core.prompts import Prompt
from psod_core.runtime.onnx import to_onnx
from psod_core.scene import PSODScene
from textsod.checkpoint import Checkpoint
from textsod.model.aligned_encoder import Aligned, AlignedEncoder
from textsod.model.text_encoder import TextEncoder, TextTower
from textsod.reading import Guess, Reading
from textsod.steering import joined, label_map

FORMAT, MANIFEST = 1, "textsod.json"
SIDE = 512  # Of the masks.


class _Pixels:
    """What the networks ask of a `Photo`, from a tensor."""

    def __init__(self, rgb: Tensor) -> None:
        self._pixels = rgb.permute(2, 0, 1)[None].float()

    def square(self, size: int) -> Tensor:
        return interpolate(self._pixels, size, mode="bilinear", antialias=True) / 255


class _Salient(nn.Module):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.psod, self.edges = checkpoint.psod, checkpoint.edges
        self.saliency_encoder = SaliencyEncoder(checkpoint.text.config.saliency)

    def saliency(self, photo: Photo) -> tuple[Tensor, Tensor]:
        return self.saliency_encoder.forward(photo.square(self.saliency_encoder.config.size))

    def forward(self, rgb: Tensor, *_: Tensor) -> tuple[Tensor, Tensor]:
        photo = cast(Photo, _Pixels(rgb))
        scene = PSODScene(photo, self.psod, self.saliency(photo)[0])
        logits = crisp(scene.decode(Prompt()), scene.config.selection.sharpness)
        quality, best = scene.qualities(to_alpha(logits)).max(0, keepdim=True)
        return self.refined(photo, logits[best][0]), quality

    def refined(self, photo: Photo, logits: Tensor) -> Tensor:
        rough = resize(torch.stack([logits, reach(logits, self.edges.config.reach)]), SIDE)
        return outlined(self.edges.outline, photo.square(SIDE), rough[0], rough[1])


class _Named(_Salient):
    precision = "fp32"  # With `saliency` and `aligned`, it stands in for `ImageEncoders`.

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.text, self.head = checkpoint.text, checkpoint.text.head
        self.aligned_encoder = AlignedEncoder(checkpoint.text.config.aligned)

    def aligned(self, photo: Photo, guide: Tensor) -> Aligned:
        return self.aligned_encoder.forward(photo.square(self.aligned_encoder.config.size), guide)

    def forward(self, rgb: Tensor, *embedding: Tensor) -> tuple[Tensor, Tensor]:
        photo = cast(Photo, _Pixels(rgb))
        reading = Reading(photo, self.text, cast(Any, self), cast(Any, None), eager=True)
        scene = PSODScene(photo, self.psod, reading.layers)
        logits, score = reading.answer(embedding[0][0])
        guess = Guess(logits, 1)
        whole = joined(
            reading, guess, scene.decode(Prompt(logits))[0], label_map(scene, reading, guess)[0]
        )
        return self.refined(photo, crisp(whole[None], scene.config.selection.sharpness)[0]), score[
            None
        ]


class _Text(nn.Module):
    def __init__(self, encoder: TextEncoder) -> None:
        super().__init__()
        self.tower = TextTower(encoder.config)
        self.table = nn.Embedding.from_pretrained(encoder.table.half())

    def forward(self, tokens: Tensor) -> Tensor:
        # The tower pools at the last position, so the tokens' own numbers don't matter to it.
        return self.tower.forward(
            torch.arange(tokens.shape[1])[None], self.table(tokens[0]).float()
        )[0]


def export(checkpoint: Checkpoint, out: Path) -> None:
    """Write the graphs into `out`. Its files are replaced only once all are ready."""
    config, encoder = checkpoint.text.config, TextEncoder(checkpoint.text.config.aligned)
    if not config.aligned.tokenizer or checkpoint.psod.config.frozen != config.saliency:
        raise InputError("only a checkpoint with a SigLIP pair and one saliency encoder exports")
    photo, words = (
        torch.zeros(300, 400, 3, dtype=torch.uint8),
        torch.ones(1, config.aligned.embedding),
    )
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".") as name:
        folder = Path(name)
        for file, module, inputs in (
            ("segment.onnx", _Named(checkpoint), {"photo": photo, "phrase": words}),
            ("salient.onnx", _Salient(checkpoint), {"photo": photo}),
        ):
            shapes = torch.export.ShapesCollection()
            shapes[photo] = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
            options = {"input_names": [*inputs], "output_names": ["mask", "score"]}
            to_onnx(module, [*inputs.values()], folder / file, dynamic_shapes=shapes, **options)
        tokens = torch.zeros(1, encoder.context, dtype=torch.long)
        options = {"input_names": ["tokens"], "output_names": ["phrase"]}
        to_onnx(_Text(encoder), [tokens], folder / "text.onnx", **options)
        shutil.copyfile(
            config.aligned.source.file(config.aligned.tokenizer), folder / "tokenizer.model"
        )
        manifest = {
            "format": FORMAT,
            "template": config.aligned.template,
            "tokens": encoder.context,
            "threshold": config.calibration.threshold,
        }
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=2), encoding="utf-8")
        for path in folder.iterdir():
            path.replace(out / path.name)
