"""The two backbones. Each embeds a photo, or a photo with a mask, for one set of MoE blocks."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, gelu, interpolate, pad

from psod_core.config import PSODConfig
from psod_core.encoder import SaliencyConfig, standardise
from psod_core.experts import add_experts, judging
from psod_core.layers import Block, ConvUnit, resample, to_grid, to_tokens


class View(NamedTuple):
    """A batch of photos, as a backbone takes them."""

    rgb: Tensor  # (B, 3, photo_size, photo_size) in [0, 1]
    layers: Tensor  # (B, N, channels) from the frozen saliency encoder; empty for DaViT


Memory = tuple[Tensor, ...]  # What a backbone keeps of each photo for both tasks, each (B, …).


class Branch(nn.Module):
    """A few blocks on the frozen encoder's layers, and a light stem on the pixels for edges."""

    def __init__(self, config: PSODConfig) -> None:
        super().__init__()
        width, self.count = config.width, (config.size // 16) ** 2
        self.channels, self.judged_width = [16, 48, width], width
        self.image_embedding = nn.Linear(len(config.saliency.layers) * config.saliency.width, width)
        self.position = nn.Parameter(0.02 * torch.randn(self.count, width))
        self.dropout = nn.Dropout(0.1)
        self.local = nn.ModuleList(ConvUnit(width) for _ in range(2))
        self.blocks = nn.ModuleList(Block(width) for _ in range(config.blocks))
        add_experts(self.blocks[1:])
        self.norm = nn.LayerNorm(width)
        self.quarter = nn.Sequential(
            nn.Conv2d(3, 16, 4, 2, 1), nn.GELU(), nn.Conv2d(16, 16, 3, 1, 1), nn.GELU()
        )
        self.eighth = nn.Conv2d(16, 48, 4, 2, 1)
        self.spread = nn.Conv2d(width, 4 * 48, 1)
        # A photo with a mask: the mask's 4×4 cells, beside the edges that the stem found in them.
        self.mask_cells = nn.Linear(16, 32)
        self.mask_edges = nn.Conv2d(16, 32, 2, 2)
        self.mask_embedding = nn.Sequential(
            nn.GELU(), nn.Conv2d(32, 64, 4, 2, 1), nn.GELU(), nn.Conv2d(64, width, 1)
        )
        self.mask_context = nn.Linear(width, width)

    def remember(self, view: View) -> Memory:
        """The stem's output, and the tokens after the first block and after the last."""
        tokens = resample(self.dropout(self.image_embedding(view.layers)), self.count)
        tokens = early = self.blocks[0](self.local[0](tokens + self.position))
        for block in self.blocks[1:]:
            tokens = block(tokens)
        rgb = (4 * view.rgb - 2).contiguous(memory_format=torch.channels_last)
        return self.quarter(rgb), early, self.norm(self.local[1](tokens))

    def pyramid(self, memory: Memory) -> list[Tensor]:
        """Features at 1/4, 1/8 and 1/16."""
        quarter, deep = memory[0], to_grid(memory[2])
        eighth = gelu(self.eighth(quarter) + torch.pixel_shuffle(self.spread(deep), 2))
        return [quarter, eighth, deep]

    def judge(self, memory: Memory, photos: Tensor, masks: Tensor) -> Tensor:
        """(M, n, C) tokens for (M, 1, S, S) masks. Only the top blocks run again, and pooled."""
        quarter, early, late = memory
        cells = self.mask_cells(to_tokens(torch.pixel_unshuffle(4 * masks - 2, 4)))
        both = cells + to_tokens(self.mask_edges(quarter)).index_select(0, photos)
        seen = to_tokens(self.mask_embedding(to_grid(both)))
        seen = 4 * gelu(seen + self.mask_context(late.detach()).index_select(0, photos))
        tokens = _pool(seen) + _pool(early).index_select(0, photos)
        with judging():
            for block in self.blocks[1:]:
                tokens = block(tokens)
        return tokens


def _pool(tokens: Tensor) -> Tensor:
    return to_tokens(avg_pool2d(to_grid(tokens), 2))


class DaViT(nn.Module):
    """The paper's backbone, with experts in its spatial and its channel blocks."""

    def __init__(self, config: PSODConfig, pretrained: Mapping[str, Tensor] | None = None) -> None:
        import timm

        super().__init__()
        davit: Any = timm.create_model(config.backbone)
        if pretrained is not None:
            davit.load_state_dict(pretrained)
        self.channels = [stage["num_chs"] for stage in davit.feature_info]
        self.judged_width = self.channels[-1]
        self.image_embedding, self.stages = davit.stem, davit.stages
        add_experts(self.stages)
        # The photo's filters are kept, and the mask's start as their mean.
        self.mask_embedding = copy.deepcopy(davit.stem)
        filters = davit.stem.conv.weight.detach()
        widened = pad(filters, (0, 0, 0, 0, 0, 1))
        widened[:, 3] = 3 * filters.mean(1)
        self.mask_embedding.conv.weight = nn.Parameter(widened)

    def remember(self, view: View) -> Memory:
        """Nothing but the pixels: each task is a pass of its own."""
        return (standardise(view.rgb, SaliencyConfig.mean, SaliencyConfig.std),)

    def pyramid(self, memory: Memory) -> list[Tensor]:
        """Features at 1/4, 1/8, 1/16 and 1/32."""
        levels = [self.image_embedding(memory[0])]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        return levels[1:]

    def judge(self, memory: Memory, photos: Tensor, masks: Tensor) -> Tensor:
        """(M, n, C) tokens for (M, 1, S, S) masks, by a second full pass."""
        masks = interpolate(masks, memory[0].shape[2:], mode="bilinear")
        with judging():
            both = torch.cat([memory[0][photos], 4 * masks - 2], 1)
            return to_tokens(self.stages(self.mask_embedding(both)))
