"""PSOD-MQP, loaded once: a photo in, scored alternatives out."""

import os
import warnings

import numpy as np
import torch
from torch import Tensor

from psod_core.candidate import Candidate
from psod_core.checkpoint import load_edges, load_psod
from psod_core.edges.network import EdgeNetwork
from psod_core.edges.refiner import Refiner
from psod_core.encoder import SaliencyEncoder
from psod_core.images import ImageLike, load_photo
from psod_core.masks import overlaps
from psod_core.network import PSODNetwork
from psod_core.photo import Map, Photo
from psod_core.precision import Precision, arithmetic, choose_device, choose_precision
from psod_core.runtime import Frozen
from psod_core.scene import PSODScene
from psod_core.store import Name
from psod_core.window import Window


class PSOD:
    """The text-free model. Its frozen encoder loads when it is first needed."""

    def __init__(
        self,
        network: PSODNetwork,
        edges: EdgeNetwork | None,
        device: str | torch.device | None = None,
        precision: Precision = "auto",
    ) -> None:
        self.device = choose_device(device)
        self.precision = choose_precision(precision, self.device)
        self.network = network.to(self.device).eval()
        fast = arithmetic(self.precision, self.device)
        self.refiner = edges and Refiner(edges, self.device, fast)
        frozen = network.config.frozen
        self.encoder = frozen and Frozen(SaliencyEncoder, frozen, self.precision, self.device)

    @classmethod
    def from_pretrained(
        cls,
        checkpoint: Name = "default",
        *,
        device: str | torch.device | None = None,
        precision: Precision = "auto",
    ) -> PSOD:
        """Load a checkpoint by its name, folder or hub id. CUDA is used if there is one."""
        return cls(load_psod(checkpoint), load_edges(checkpoint), device, precision)

    def layers(self, photo: Photo) -> Tensor:
        """The frozen encoder's (1, N, channels). It is empty for a backbone that reads none."""
        if not (self.encoder and (frozen := self.network.config.frozen)):
            return torch.empty(1, 0, 0, device=self.device)
        return self.encoder(photo.square(frozen.size))[0]

    def encode(self, image: ImageLike) -> PSODScene:
        """The costly step, once per photo."""
        return self.scene(photo := read(image), self.layers(photo))

    def scene(self, photo: Photo, layers: Tensor) -> PSODScene:
        """For a photo whose `layers` are known."""
        return PSODScene(photo, self.network, layers, self.finish, self.precision)

    def finish(self, candidate: Candidate, photo: Photo) -> Map:
        """A candidate's mask at the size of `photo`, with its edges refined."""
        window, logits = self._close_up(candidate, photo) or (Window(), candidate.logits.float())
        mask = np.zeros(photo.shape, np.float32)  # The pages that stay clear cost nothing.
        within, free = window.pixels(photo.shape), candidate.prompt.free(len(logits))
        canvas = torch.from_numpy(mask[within])
        drawn = self.refiner and self.refiner(photo.seen[within], logits, free, canvas)
        return mask if drawn else candidate.unrefined(photo.shape)

    def _close_up(self, candidate: Candidate, photo: Photo) -> tuple[Window, Tensor] | None:
        """Not for a mask that words, clicks or an exclusion have shaped, which this would undo."""
        prompt, region = candidate.prompt, candidate.logits > 0
        if candidate.label or prompt.points or prompt.without is not None or not region.any():
            return None
        window, selection = (
            Window.around(region).snapped(photo.shape),
            self.network.config.selection,
        )
        if window.area > selection.close_up:
            return None
        rough = window.view(candidate.logits[None].float(), region.shape)[0]
        logits = self.encode(window.crop(photo)).again(rough)
        return (window, logits) if overlaps(logits[None] > 0, rough[None] > 0) > 0.5 else None


def read(image: ImageLike) -> Photo:
    """`load_photo`, and a warning if there is something that the user should know."""
    if (photo := load_photo(image)).note and photo is not image:
        name = image if isinstance(image, str | os.PathLike) else "the photo"
        warnings.warn(f"{name}: {photo.note}", stacklevel=3)
    return photo
