"""The model, loaded once: photos and words in, results out."""

import os
from collections.abc import Iterable, Iterator
from functools import cache

import torch

from psod_core.precision import Precision
from textsod.checkpoint import Checkpoint
from textsod.encoders import ImageEncoders, download
from textsod.images import ImageLike, load_photo
from textsod.phrases import Phrases
from textsod.prompts import Text
from textsod.result import Result
from textsod.scene import Scene, Select


class Pipeline:
    """A checkpoint with its frozen encoders, each of which loads when it is first needed."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: str | torch.device | None = None,
        precision: Precision = "auto",
    ) -> None:
        self._checkpoint = checkpoint
        self._encoders = ImageEncoders(checkpoint.config, device, precision)
        download(checkpoint.config)  # All of it now, so that no later prompt needs the network.
        nouns = checkpoint.head.common_space.nouns
        self._phrases = Phrases(checkpoint.config.aligned, checkpoint.nouns, nouns)
        self.config = checkpoint.config
        self.device = self._encoders.device
        self.precision = self._encoders.precision
        checkpoint.head.to(self.device).eval()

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

    def encode(self, image: ImageLike) -> Scene:
        """The costly step, once per photo."""
        return Scene(load_photo(image), self._checkpoint, self._encoders, self._phrases)

    def segment(
        self,
        image: ImageLike,
        text: Text = None,
        *,
        select: Select = "all",
        threshold: float | None = None,
    ) -> Result:
        """`encode`, then `Scene.segment`."""
        return self.encode(image).segment(text, select=select, threshold=threshold)

    def segment_many(
        self,
        pairs: Iterable[tuple[ImageLike, Text]],
        *,
        select: Select = "all",
        threshold: float | None = None,
    ) -> Iterator[Result]:
        """Results for (image, text) pairs, lazily and in order."""
        for image, text in pairs:
            yield self.segment(image, text, select=select, threshold=threshold)


@cache
def _default() -> Pipeline:
    return Pipeline.from_pretrained()


def segment(
    image: ImageLike, text: Text = None, *, select: Select = "all", threshold: float | None = None
) -> Result:
    """`Pipeline.segment` with the shipped checkpoint, which loads once per process."""
    return _default().segment(image, text, select=select, threshold=threshold)
