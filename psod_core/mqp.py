"""The head of the mask quality predictor: how well a mask will be liked, with no truth to go by."""

from torch import Tensor, nn

from psod_core.layers import Block


class MQPHead(nn.Module):
    """Self-attention, average pooling, an MLP and a sigmoid."""

    def __init__(self, channels: int, width: int, blocks: int) -> None:
        super().__init__()
        self.attend = nn.Sequential(
            nn.LayerNorm(channels),
            nn.Linear(channels, width),
            *(Block(width) for _ in range(blocks)),
        )
        self.judge = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        """(M, n, channels) to (M,) in [0, 1]."""
        logits: Tensor = self.judge(self.attend(tokens).mean(1))
        return logits[:, 0].float().sigmoid()
