"""What a checkpoint's config.json says of the text model."""

from dataclasses import dataclass, field
from typing import Any

from psod_core.encoder import Colour, SaliencyConfig
from psod_core.hub import Pretrained
from psod_core.records import fingerprint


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
    tokenizer: str = "tokenizer.model"  # SentencePiece's, in `source`, or "" for open_clip's own.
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
    dpt_width: int = 128
    mixer_width: int = 32
    mixer_depth: int = 4
    saliency_floor: float = 1.0
    noun_temperature: float = 60.0
    kin_temperature: float = 10.0
    # A label that is found keeps at least the pixels within this many logits of its peak.
    peak_margin: float = 1.5


@dataclass(frozen=True)
class Blend:
    """How the generalist's answer and the expert's become one, as logits."""

    most: float = 0.9  # The expert's share for a phrase that it was taught.
    # Its share rises from none between these likenesses to such a phrase, and falls to none again
    # where a reference noun is more like the label by `margin`.
    likeness: tuple[float, float] = (0.4, 0.7)
    margin: float = 0.25
    # For words that it never trained on, the generalist's map takes too little, and its presence
    # is too sure.
    reach: float = 0.4
    caution: float = 0.1
    # A label is surely there if the pair's own embedding of the whole picture fits it well. So the
    # generalist's presence gains `trust` times what their cosine has over `fit`. A poor fit says
    # little, since most things aren't what their photo is of. Each pair needs its own two values.
    fit: float = 1.0
    trust: float = 0.0


@dataclass(frozen=True)
class Steering:
    """How a label's map and the decoder's masks come to one answer."""

    # The mask of every instance lies between the map and the decoder's first token. At each pixel
    # it takes this share from the higher of the two, since each misses things that the other sees.
    lean: float = 0.9
    # Beside a region that is surely the thing, a doubtful one seldom is. So the cut rises by
    # `strictness` for each logit that the map's peak is above `sure`.
    sure: float = 4.0
    strictness: float = 0.15
    vote: bool = True  # Without it, the mask with the highest quality wins.
    seats: tuple[int, int] = (4, 2)  # That mask, and the map, vote as so many of the other tokens.


@dataclass(frozen=True)
class SecondLook:
    """When a label is looked for again in a crop, by the crop's share of the photo."""

    small: float = 0.4
    doubtful: float = 0.55  # For a first score between the two of `doubt`. Under both, never.
    doubt: tuple[float, float] = (0.35, 0.9)
    # A map that covers less than `scattered`, but is spread out, gets up to so many `crops`, into
    # each of which its parts are gathered up to the size of `cluster`.
    scattered: float = 0.07
    cluster: float = 0.2
    crops: int = 2
    weight: float = 0.65  # The best crop's share in the mean of its score and the first, as logits.
    # A crop's mask gains the first look's logits, up to `first` either way, and `reach`.
    first: float = 3.0
    reach: float = 0.3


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
    blend: Blend = field(default_factory=Blend)
    steering: Steering = field(default_factory=Steering)
    second_look: SecondLook = field(default_factory=SecondLook)
    calibration: Calibration = field(default_factory=Calibration)

    def encoder_fingerprint(self) -> str:
        """Identifies the frozen features."""
        return fingerprint(self.aligned, self.saliency)
