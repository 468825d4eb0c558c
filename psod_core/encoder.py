"""The saliency encoder: a frozen DINOv2, read at several depths."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from psod_core.convert import DINOV2, adopt, convert
from psod_core.hub import Pretrained

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class SaliencyConfig:
    """A DINOv2 in transformers' format. `layers` count from 1."""

    source: Pretrained = Pretrained(
        "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"
    )
    timm_model: str = "vit_small_patch14_dinov2"
    width: int = 384
    size: int = 336
    layers: tuple[int, ...] = (3, 6, 9, 12)
    mean: Colour = (0.485, 0.456, 0.406)
    std: Colour = (0.229, 0.224, 0.225)


def standardise(pixels: Tensor, mean: Colour, std: Colour) -> Tensor:
    """(B, 3, H, W) in [0, 1] to what an encoder was trained on."""
    return (pixels - pixels.new_tensor(mean).view(3, 1, 1)) / pixels.new_tensor(std).view(3, 1, 1)


class SaliencyEncoder(nn.Module):
    """Object-shaped patch features, for saliency and to guide the text model's edges."""

    def __init__(self, config: SaliencyConfig) -> None:
        import timm  # It takes seconds, which a compiled graph is spared.

        super().__init__()
        self.config = config
        with torch.device("meta"):
            vit: Any = timm.create_model(config.timm_model, img_size=config.size)
        state = convert(config.source.tensors(), DINOV2)
        if "pos_embed" in state:
            grid = list(vit.patch_embed.grid_size)
            state["pos_embed"] = timm.layers.resample_abs_pos_embed(
                state["pos_embed"], grid, antialias=False
            )
        adopt(vit, state, config.source.repo)
        self.vit = vit

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """(B, 3, size, size) in [0, 1] to layers (B, N, layers × width), output (B, N, width)."""
        output, layers = self.vit.forward_intermediates(
            standardise(pixels, self.config.mean, self.config.std),
            indices=[layer - 1 for layer in self.config.layers],
            output_fmt="NLC",
        )
        layers = [layer_norm(layer, layer.shape[-1:]) for layer in layers]
        return torch.cat(layers, -1), output[:, self.vit.num_prefix_tokens :]
