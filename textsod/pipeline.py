"""The model, loaded once: photos and words in, results out."""

import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from threading import Lock
from typing import Unpack, overload

import torch
from PIL import Image

from psod_core.errors import InputError
from psod_core.images import ImageLike
from psod_core.photo import Photo
from psod_core.pipeline import PSOD, read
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

Pairs = Iterable[tuple[ImageLike, Text]]


class Pipeline:
    """A checkpoint with its frozen encoders, each of which loads when it is first needed."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: str | torch.device | None = None,
        precision: Precision = "auto",
    ) -> None:
        self.checkpoint, text = checkpoint, checkpoint.text
        self._psod = PSOD(checkpoint.psod, checkpoint.edges, device, precision)
        self.config, self.device, self.precision = (
            text.config,
            self._psod.device,
            self._psod.precision,
        )
        self._encoders = ImageEncoders(text.config, self.device, self.precision)
        self._shared = checkpoint.psod.config.frozen == text.config.saliency
        if self._shared:
            self._psod.encoder = self._encoders.frozen[0]
        download(text.config)  # All of it now, so that no later prompt needs the network.
        on_cpu = self.precision if self.device.type == "cpu" else "fp32"
        self.phrases = Phrases(
            text.config.aligned, text.nouns, text.head.common_space.nouns, on_cpu
        )
        text.head.to(self.device).eval()

    @classmethod
    def from_pretrained(
        cls,
        checkpoint: str | os.PathLike[str] = "default",
        *,
        device: str | torch.device | None = None,
        precision: Precision = "auto",
    ) -> Pipeline:
        """Load a checkpoint by its name, folder or hub id. CUDA is used if there is one."""
        return cls(Checkpoint.load(checkpoint), device, precision)

    def with_checkpoint(self, checkpoint: Checkpoint) -> Pipeline:
        """Other weights, without loading the encoders again if they are the same ones."""
        other = Pipeline(checkpoint, self.device, self.precision)
        if other.config.encoder_fingerprint() == self.config.encoder_fingerprint():
            other._encoders = self._encoders
        if checkpoint.psod.config.frozen == self.checkpoint.psod.config.frozen:
            other._psod.encoder = self._psod.encoder
        return other

    def encode(self, image: ImageLike) -> Scene:
        """The costly step, once per photo."""
        return Scene(*self._encode(read(image), eager=False), self._encode)

    def _encode(self, photo: Photo, eager: bool = True) -> tuple[PSODScene, Reading]:
        reading = Reading(photo, self.checkpoint.text, self._encoders, self.phrases, eager)
        layers = reading.layers if self._shared else self._psod.layers(photo)
        return self._psod.scene(photo, layers), reading

    def segment(self, image: ImageLike, text: Text = None, **options: Unpack[Options]) -> Result:
        """`encode`, then `Scene.segment`."""
        labels = parse_labels(text, self.phrases)
        scene = Scene(*self._encode(read(image), eager=bool(labels)), self._encode)
        return scene.segment(labels, **options)

    @overload
    def segment_many(self, pairs: Pairs, **options: Unpack[Options]) -> Iterator[Result]: ...

    @overload
    def segment_many(
        self, pairs: Pairs, *, return_errors: bool, **options: Unpack[Options]
    ) -> Iterator[Result | InputError]: ...

    def segment_many(
        self, pairs: Pairs, *, return_errors: bool = False, **options: Unpack[Options]
    ) -> Iterator[Result | InputError]:
        """Results for (image, text) pairs, lazily and in order.

        A bad pair raises its `InputError`, or with `return_errors` has that in its result's place.
        Either way, the iterator can go on.
        """

        def answer(pair: tuple[ImageLike, Text]) -> Result | InputError:
            try:
                if not isinstance(pair, tuple | list) or len(pair) != 2:
                    raise InputError("segment_many takes (image, text) pairs; text may be None")
                return self.segment(*pair, **options)
            except InputError as error:
                if return_errors:
                    return error
                raise

        return map(answer, pairs)

    def iter_group(self, images: Iterable[ImageLike], text: Text = None) -> Iterator[Result]:
        """Co-saliency: a result for each photo, lazily and in order.

        With no text, it finds what the photos have in common, and names it in `label`.
        """
        return segment_group(self.encode, sources(images), parse_labels(text, self.phrases))

    def segment_group(self, images: Iterable[ImageLike], text: Text = None) -> list[Result]:
        """`iter_group` as a list. Its results hold no pixels, and read a file again for a mask."""
        photos = sources(images)
        results = segment_group(self.encode, photos, parse_labels(text, self.phrases))
        return [result.light(photo) for result, photo in zip(results, photos, strict=True)]

    def warm_up(self) -> None:
        """Load every encoder now, and compile it if need be, so that no later call has to."""
        self.phrases.encoder(["photo"])
        self.segment(Image.linear_gradient("L"), self.phrases.nouns[:1], threshold=0).cutout()


_LOADING = Lock()
_load = lru_cache(2)(lambda checkpoint: Pipeline.from_pretrained(checkpoint))


def shared(checkpoint: str = "default") -> Pipeline:
    """The process's one pipeline for a checkpoint."""
    with _LOADING:
        return _load(checkpoint)


def segment(image: ImageLike, text: Text = None, **options: Unpack[Options]) -> Result:
    """`Pipeline.segment` with the shipped checkpoint, which loads once per process."""
    return shared().segment(image, text, **options)
