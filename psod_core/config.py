"""What a checkpoint's psod.json holds. The defaults are the shipped model's sizes."""

from dataclasses import dataclass, field
from typing import Literal

from psod_core.encoder import SaliencyConfig
from psod_core.errors import InputError
from psod_core.records import fingerprint


@dataclass(frozen=True)
class Selection:
    """How the decoder's masks become candidates."""

    duplicate: float = 0.85  # Masks with this IoU are one answer.
    min_quality: float = 0.25  # An alternative below this is dropped, unless the caller says.
    speck: float = 0.01  # An island or hole with less of a mask's evidence than this is noise.
    sliver: float = 0.05  # A mask that keeps less of itself after an exclusion is gone.
    removal: float = 0.65  # The share of what the decoder takes away for a click that is followed.
    sharpness: float = 3.0  # Logits per pixel of the decoder's mask, across an edge.
    close_up: float = 0.6  # A salient thing within this share of a photo is decoded on a crop,
    same: float = 0.75  # where a mask with this IoU is of the same thing.


@dataclass(frozen=True)
class PSODConfig:
    """The network's sizes. Its masks have half of `size` a side, and its neck a quarter."""

    # "branch" is a few trained blocks on the frozen saliency encoder. DaViT is trained whole.
    backbone: Literal["branch", "davit_tiny", "davit_small", "davit_base"] = "branch"
    saliency: SaliencyConfig = field(default_factory=SaliencyConfig)
    size: int = 384
    width: int = 128  # Of the branch, the decoder and the MQP head.
    blocks: int = 3  # Of the branch. MQP switches to the Q-FFN experts after the first.
    neck_width: int = 32
    tokens: int = 5
    mqp_blocks: int = 1
    selection: Selection = field(default_factory=Selection)

    def __post_init__(self) -> None:
        if any(n < 32 or n % 32 for n in (self.size, self.width, self.neck_width)):
            raise InputError("size, width and neck_width must be multiples of 32")
        if self.blocks < 2 or self.tokens < 1:
            raise InputError("blocks must be 2 or more, and tokens 1 or more")

    @property
    def frozen(self) -> SaliencyConfig | None:
        """The frozen encoder that the backbone reads, if it reads one."""
        return self.saliency if self.backbone == "branch" else None

    @property
    def mask_size(self) -> int:
        """The side of the masks that the decoder writes and MQP reads."""
        return self.size // 2

    @property
    def photo_size(self) -> int:
        """The side of the pixels that the backbone reads. The branch needs them only for edges."""
        return self.mask_size if self.frozen else self.size

    def encoder_fingerprint(self) -> str:
        """Identifies the frozen features."""
        return fingerprint(self.frozen) if self.frozen else fingerprint()
