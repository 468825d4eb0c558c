"""PanopticFPN's semantic branch, without its last upsampling: a pyramid to quarter resolution."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn.functional import interpolate


def _stage(width: int) -> list[nn.Module]:
    return [nn.Conv2d(width, width, 3, padding=1), nn.GroupNorm(width // 8, width), nn.ReLU()]


class Neck(nn.Module):
    """A top-down pathway, then each level is brought to the finest one's size, and they add up."""

    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(nn.Conv2d(count, width, 1) for count in channels)
        self.heads = nn.ModuleList([nn.Sequential(*_stage(width))])
        for doublings in range(1, len(channels)):
            layers: list[nn.Module] = []
            for _ in range(doublings):
                layers += [*_stage(width), nn.Upsample(scale_factor=2, mode="bilinear")]
            self.heads.append(nn.Sequential(*layers))

    def forward(self, pyramid: Sequence[Tensor]) -> Tensor:
        """Levels from the finest down, each half the size of the last, to (B, width, h, w)."""
        merged = self.lateral[-1](pyramid[-1])
        total: Tensor = self.heads[-1](merged)
        for level in range(len(pyramid) - 2, -1, -1):
            above = interpolate(merged, scale_factor=2, mode="bilinear")
            merged = self.lateral[level](pyramid[level]) + above
            total = total + self.heads[level](merged)
        return total
