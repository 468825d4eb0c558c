"""The image half of the aligned pair, read out at every patch in the text's space."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, normalize

from psod_core.convert import SIGLIP_IMAGE, adopt, convert
from psod_core.encoder import standardise
from psod_core.layers import resample
from textsod.config import AlignedConfig


class Aligned(NamedTuple):
    """What the aligned encoder saw in a batch of photos of n patches."""

    layers: Tensor  # (B, n, layers × width)
    dense: Tensor  # (B, n, D), unit length
    whole: Tensor  # (B, D), unit length: the encoder's usual embedding of the photo


class AlignedEncoder(nn.Module):
    """A frozen CLIP-family ViT, from weights in open_clip's format or transformers' SigLIP one."""

    def __init__(self, config: AlignedConfig) -> None:
        import timm  # It takes seconds, which a compiled graph is spared.
        from timm.models.vision_transformer import checkpoint_filter_fn

        super().__init__()
        self.config = config
        state = config.source.tensors(("vision_model.", "visual."))
        projected = "visual.proj" in state or "visual.head.proj.weight" in state
        with torch.device("meta"):
            vit: Any = timm.create_model(
                config.timm_model,
                img_size=config.size,
                num_classes=config.embedding if projected else 0,
                **config.timm_args,
            )
        adopt(vit, checkpoint_filter_fn(convert(state, SIGLIP_IMAGE), vit), config.source.repo)
        self.vit = vit

    def forward(self, pixels: Tensor, guide: Tensor) -> Aligned:
        """`pixels` is (B, 3, size, size) in [0, 1], `guide` the saliency encoder's (B, N, C)."""
        vit, config = self.vit, self.config
        tokens, layers = vit.forward_intermediates(
            standardise(pixels, config.mean, config.std), output_fmt="NLC"
        )
        guide = normalize(resample(guide, layers[0].shape[1]), dim=-1)
        alike = (config.affinity * guide @ guide.mT).softmax(-1)  # (B, n, n)

        # Each patch goes through the encoder's last attention as if it were the pooled token, and
        # attends to the patches that look like it.
        if (pool := vit.attn_pool) is not None:
            values = pool.kv(tokens[:, vit.num_prefix_tokens :])[..., config.width :]
            dense = pool.proj(alike @ values)
            dense = dense + pool.mlp(pool.norm(dense))
        else:
            last = vit.blocks[-1]
            values = last.attn.qkv(last.norm1(layers[-2]))[..., -config.width :]
            dense = vit.fc_norm(vit.norm(last.attn.proj(alike @ values)))

        return Aligned(
            torch.cat([layer_norm(layers[i - 1], (config.width,)) for i in config.layers], -1),
            normalize(vit.head(dense), dim=-1),
            normalize(vit.forward_head(tokens), dim=-1),
        )
