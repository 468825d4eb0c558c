"""PSOD-MQP, loaded once: a photo in, scored alternatives out."""

from functools import cached_property

import torch
from torch import Tensor

from psod_core.checkpoint import load_psod
from psod_core.encoder import SaliencyEncoder
from psod_core.images import ImageLike, Photo, load_photo
from psod_core.network import PSODNetwork
from psod_core.precision import Precision, choose_device, choose_precision
from psod_core.scene import PSODScene
from psod_core.store import Name


class PSOD:
    """The text-free model. Its frozen encoder loads when it is first needed."""

    def __init__(
        self,
        network: PSODNetwork,
        device: str | torch.device | None = None,
        precision: Precision = "auto",
    ) -> None:
        self.device = choose_device(device)
        self.precision = choose_precision(precision, self.device)
        self.network = network.to(self.device).eval()

    @classmethod
    def from_pretrained(
        cls,
        checkpoint: Name = "default",
        *,
        device: str | torch.device | None = None,
        precision: Precision = "auto",
    ) -> "PSOD":
        """Load a checkpoint by its name, folder or hub id. CUDA is used if there is one."""
        return cls(load_psod(checkpoint), device, precision)

    @cached_property
    def _encoder(self) -> SaliencyEncoder:
        return SaliencyEncoder(self.network.config.saliency, self.precision, self.device)

    @torch.no_grad()
    def layers(self, photo: Photo) -> Tensor:
        """The frozen encoder's (1, N, channels). It is empty for a backbone that reads none."""
        if not (frozen := self.network.config.frozen):
            return torch.empty(1, 0, 0, device=self.device)
        return self._encoder.forward(photo.square(frozen.size).to(self.device))[0]

    def encode(self, image: ImageLike) -> PSODScene:
        """The costly step, once per photo."""
        photo = load_photo(image)
        return PSODScene(photo, self.network, self.layers(photo))
