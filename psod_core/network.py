"""PSOD-MQP: several masks for a photo, and a quality for any mask."""

from collections.abc import Mapping

from torch import Tensor, nn

from psod_core.backbone import Branch, DaViT, Memory
from psod_core.config import PSODConfig
from psod_core.decoder import Canvas, Decoder
from psod_core.mqp import MQPHead
from psod_core.neck import Neck


class PSODNetwork(nn.Module):
    """`backbone.remember` and `canvas` run once per photo, `decoder` once per prompt."""

    def __init__(self, config: PSODConfig, pretrained: Mapping[str, Tensor] | None = None) -> None:
        super().__init__()
        self.config = config
        self.backbone = Branch(config) if config.frozen else DaViT(config, pretrained)
        channels = self.backbone.channels
        self.neck = Neck(channels, config.neck_width)
        self.decoder = Decoder(
            config.neck_width, channels[2], config.width, config.size // 16, config.tokens
        )
        self.mqp = MQPHead(self.backbone.judged_width, config.width, config.mqp_blocks)

    def canvas(self, memory: Memory) -> Canvas:
        """The work that all prompts share."""
        pyramid = self.backbone.pyramid(memory)
        return self.decoder.canvas(self.neck(pyramid), pyramid[2])

    def quality(self, memory: Memory, photos: Tensor, masks: Tensor) -> Tensor:
        """(M,) for (M, S, S) masks in [0, 1], of the photos that have these (M,) indices."""
        tokens = self.backbone.judge(memory, photos.to(masks.device), masks[:, None])
        quality: Tensor = self.mqp(tokens)
        return quality

    def quality_weights(self) -> list[nn.Parameter]:
        """The weights that only MQP uses."""
        marks = ("mqp.", ".q_ffn.", "backbone.mask_")
        return [w for name, w in self.named_parameters() if any(mark in name for mark in marks)]
