"""The model, loaded once: photos and words in, results out."""

import os
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Unpack

import torch

from psod_core.images import ImageLike, load_photo
from psod_core.pipeline import PSOD
from psod_core.precision import Precision
from psod_core.scene import PSODScene
from textsod.checkpoint import Checkpoint
from textsod.encoders import ImageEncoders, download
from textsod.group import segment_group, sources
from textsod.phrases import Phrases
from textsod.prompts import Text, parse_labels
from textsod.reading import Reading
from textsod.result import Result
from textsod.scene import Options, Scene


class Pipeline:
    """A checkpoint with its frozen encoders, each of which loads when it is first needed."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: str | torch.device | None = None,
        precision: Precision = "auto",
    ) -> None:
        self.checkpoint, text = checkpoint, checkpoint.text
        self._psod = PSOD(checkpoint.psod, device, precision)
        self.config, self.device, self.precision = (
            text.config,
            self._psod.device,
            self._psod.precision,
        )
        self._encoders = ImageEncoders(text.config, self.device, self.precision)
        download(text.config)  # All of it now, so that no later prompt needs the network.
        self._phrases = Phrases(text.config.aligned, text.nouns, text.head.common_space.nouns)
        text.head.to(self.device).eval()

    @classmethod
    def from_pretrained(
        cls,
        checkpoint: str | os.PathLike[str] = "default",
        *,
        device: str | torch.device | None = None,
        precision: Precision = "auto",
    ) -> "Pipeline":
        """Load a checkpoint by its name, folder or hub id. CUDA is used if there is one."""
        return cls(Checkpoint.load(checkpoint), device, precision)

    def with_checkpoint(self, checkpoint: Checkpoint) -> "Pipeline":
        """Other weights, without loading the encoders again if they are the same ones."""
        other = Pipeline(checkpoint, self.device, self.precision)
        if other.config.encoder_fingerprint() == self.config.encoder_fingerprint():
            other._encoders = self._encoders
        return other

    def encode(self, image: ImageLike) -> Scene:
        """The costly step, once per photo."""
        photo, network = load_photo(image), self._psod.network
        reading = Reading(photo, self.checkpoint.text, self._encoders, self._phrases)
        shared = network.config.frozen == self.config.saliency
        layers = reading.layers if shared else self._psod.layers(photo)
        return Scene(PSODScene(photo, network, layers), reading)

    def segment(self, image: ImageLike, text: Text = None, **options: Unpack[Options]) -> Result:
        """`encode`, then `Scene.segment`."""
        return self.encode(image).segment(text, **options)

    def segment_many(
        self, pairs: Iterable[tuple[ImageLike, Text]], **options: Unpack[Options]
    ) -> Iterator[Result]:
        """Results for (image, text) pairs, lazily and in order."""
        for image, text in pairs:
            yield self.segment(image, text, **options)

    def iter_group(self, images: Iterable[ImageLike], text: Text = None) -> Iterator[Result]:
        """Co-saliency: a result for each photo, lazily and in order.

        With no text, it finds what the photos have in common, and names it in `label`.
        """
        return segment_group(self.encode, sources(images), parse_labels(text))

    def segment_group(self, images: Iterable[ImageLike], text: Text = None) -> list[Result]:
        """`iter_group` as a list. Its results hold no pixels: `cutout` reads a file again."""
        photos = sources(images)
        results = zip(self.iter_group(photos, text), photos, strict=True)
        return [result.light(photo) for result, photo in results]


@cache
def _default() -> Pipeline:
    return Pipeline.from_pretrained()


def segment(image: ImageLike, text: Text = None, **options: Unpack[Options]) -> Result:
    """`Pipeline.segment` with the shipped checkpoint, which loads once per process."""
    return _default().segment(image, text, **options)
