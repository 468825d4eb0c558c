"""What a checkpoint's config.json holds, and the parsing that every config file shares."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from psod_core.encoder import Colour, SaliencyConfig
from psod_core.errors import InputError
from psod_core.hub import Pretrained

FORMAT = 1
T = TypeVar("T")


@dataclass(frozen=True)
class AlignedConfig:
    """A text encoder and the ViT that was trained to agree with it. `layers` count from 1."""

    source: Pretrained = Pretrained(
        "google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
    )
    open_clip_model: str = "ViT-B-16-SigLIP2"
    timm_model: str = "vit_base_patch16_siglip_224"
    # For `timm.create_model`, which defaults to exact GELU where SigLIP expects the tanh form.
    timm_args: dict[str, Any] = field(default_factory=lambda: {"act_layer": "gelu_tanh"})
    tokenizer: str = "tokenizer.json"  # A file of `source`, or "" for open_clip's own tokeniser.
    template: str = "a photo of a {}."
    width: int = 768
    embedding: int = 768
    size: int = 224
    layers: tuple[int, ...] = (6, 9, 12)
    mean: Colour = (0.5, 0.5, 0.5)
    std: Colour = (0.5, 0.5, 0.5)
    # How closely a patch's read-out keeps to the patches that the saliency encoder finds alike.
    affinity: float = 15.0


@dataclass(frozen=True)
class HeadConfig:
    """The sizes and constants of the trained parts."""

    guide_width: int = 96
    dpt_width: int = 96
    mixer_width: int = 32
    mixer_depth: int = 3
    saliency_floor: float = 1.0
    noun_temperature: float = 60.0
    kin_temperature: float = 10.0
    # Label maps' logits are multiplied by this, so that interiors come out opaque.
    sharpness: float = 4.0
    # A label that is found keeps at least the pixels within this many logits of its peak.
    peak_margin: float = 1.5


@dataclass(frozen=True)
class Calibration:
    """score = sigmoid(scale × presence logit + shift), and the score that counts as found."""

    scale: float = 1.0
    shift: float = 0.0
    threshold: float = 0.5


@dataclass(frozen=True)
class ModelConfig:
    """Everything that, with the weights, decides a result."""

    aligned: AlignedConfig = field(default_factory=AlignedConfig)
    saliency: SaliencyConfig = field(default_factory=SaliencyConfig)
    head: HeadConfig = field(default_factory=HeadConfig)
    calibration: Calibration = field(default_factory=Calibration)

    def encoder_fingerprint(self) -> str:
        """Identifies the frozen features. A pinned encoder may move, as to a local folder."""
        encoders = [asdict(self.aligned), asdict(self.saliency)]
        for encoder in encoders:
            if encoder["source"]["revision"]:
                del encoder["source"]["repo"]
        return digest(json.dumps(encoders, sort_keys=True))[:16]


def digest(content: str | bytes) -> str:
    """SHA-256, in hex."""
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def parse(kind: type[T], values: Any, source: object, error: type[InputError] = InputError) -> T:
    """Build a config from plain values, naming the first key that is unknown or of a wrong type."""
    try:
        return TypeAdapter(kind).validate_python(values, extra="forbid")
    except ValidationError as invalid:
        first = invalid.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise error(f"{source}: correct `{key}` ({first['msg']})") from invalid
