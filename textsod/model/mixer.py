"""The mixer: one label's clues to its evidence, with the same weights for every label."""

from torch import Tensor, nn
from torch.nn.functional import gelu, normalize

from psod_core.layers import ConvUnit, Standardise

KEY_WIDTH = 32


class Affinities(nn.Module):
    """Which patches the guide takes for one thing. All labels, and both mixers, share this."""

    def __init__(self, guide: int, depth: int) -> None:
        super().__init__()
        self.keys = nn.ModuleList(nn.Linear(guide, KEY_WIDTH) for _ in range(depth))

    def forward(self, guide: Tensor) -> list[Tensor]:
        """(B, N, N) for each layer of a mixer."""
        keys = (normalize(layer(guide), dim=-1) for layer in self.keys)
        return [(12 * key @ key.mT).softmax(-1) for key in keys]


class MixerLayer(nn.Module):
    """Spreads evidence among the patches of one thing, then locally."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.spread = nn.Linear(width, width)
        self.context = nn.Linear(width, width)
        self.unit = ConvUnit(width)

    def forward(self, state: Tensor, attention: Tensor) -> Tensor:
        values = self.norm(state)  # (B, L, N, C)
        gathered = attention @ values.transpose(1, 2).flatten(2)
        gathered = gathered.unflatten(2, (state.shape[1], -1)).transpose(1, 2)
        state = state + self.spread(gathered) + self.context(values.amax(2, keepdim=True))
        mixed: Tensor = self.unit(state.flatten(0, 1))
        return mixed.view_as(state)


class Mixer(nn.Module):
    """Clues (B, L, N, clues) to a state (B, L, N, width), and evidence for and against."""

    def __init__(self, clues: int, guide: int, width: int, depth: int) -> None:
        super().__init__()
        self.standardise = Standardise(clues)
        self.expand = nn.Linear(clues, 2 * width)
        self.reduce = nn.Linear(2 * width, width)
        self.guide = nn.Linear(guide, width)
        self.layers = nn.ModuleList(MixerLayer(width) for _ in range(depth))
        self.norm = nn.LayerNorm(width)
        self.evidence = nn.Linear(width, 2)

    def forward(
        self, clues: Tensor, guide: Tensor, attention: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        state = self.reduce(gelu(self.expand(self.standardise(clues))))
        state = state + 0.3 * self.guide(guide)[:, None]
        for layer, weights in zip(self.layers, attention, strict=True):
            state = layer(state, weights)
        state = self.norm(state)
        return state, 3 * self.evidence(state)
