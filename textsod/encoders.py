"""The two frozen image encoders, on a device and at a precision. Each loads on its first use."""

import torch
from torch import Tensor

from psod_core.encoder import SaliencyEncoder
from psod_core.photo import Photo
from psod_core.precision import Precision, choose_device, choose_precision
from psod_core.runtime import Frozen
from textsod.config import ModelConfig
from textsod.model.aligned_encoder import Aligned, AlignedEncoder


class ImageEncoders:
    """Photos to frozen features, the same way for training and for inference."""

    def __init__(
        self,
        config: ModelConfig,
        device: str | torch.device | None = None,
        precision: Precision = "auto",
    ) -> None:
        self.config = config
        self.device = choose_device(device)
        self.precision = choose_precision(precision, self.device)
        self.frozen = (
            Frozen(SaliencyEncoder, config.saliency, self.precision, self.device),
            Frozen(AlignedEncoder, config.aligned, self.precision, self.device),
        )

    def saliency(self, photo: Photo) -> tuple[Tensor, ...]:
        """The saliency encoder's layers and output."""
        return self.frozen[0](photo.square(self.config.saliency.size))

    def aligned(self, photo: Photo, guide: Tensor) -> Aligned:
        """The aligned encoder's features, given the saliency encoder's output."""
        return Aligned(*self.frozen[1](photo.square(self.config.aligned.size), guide))


def download(config: ModelConfig) -> None:
    """Fetch every file that the encoders need, so that nothing later touches the network."""
    for source in (config.saliency.source, config.aligned.source):
        source.tensors(())  # Reads the header alone, which shows a file that was cut short.
    if config.aligned.tokenizer:
        config.aligned.source.file(config.aligned.tokenizer)
