"""Weights published in transformers' format, under the names that timm and open_clip use."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from psod_core.errors import CheckpointError

Renames = tuple[tuple[str, str], ...]

# Every substitution applies, in order. "{q}", "{k}" and "{v}" mark the thirds of a fused tensor.
DINOV2: Renames = (
    (r"^embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^embeddings\.", ""),
    (r"^encoder\.layer\.", "blocks."),
    (r"attention\.attention\.(q|k|v)\w+\.", r"attn.qkv.{\1}"),
    (r"attention\.output\.dense", "attn.proj"),
    (r"layer_scale(\d)\.lambda1", r"ls\1.gamma"),
    (r"^layernorm", "norm"),
)
SIGLIP_IMAGE: Renames = (
    (r"^vision_model\.", ""),
    (r"^embeddings\.patch_embedding", "patch_embed.proj"),
    (r"^embeddings\.position_embedding\.weight", "pos_embed"),
    (r"^encoder\.layers\.", "blocks."),
    (r"self_attn\.(q|k|v)_proj\.", r"attn.qkv.{\1}"),
    (r"self_attn\.out_proj", "attn.proj"),
    (r"layer_norm(\d)", r"norm\1"),
    (r"^post_layernorm", "norm"),
    (r"^head\.probe", "attn_pool.latent"),
    (r"^head\.attention\.out_proj", "attn_pool.proj"),
    (r"^head\.attention\.in_proj_", "attn_pool.q|kv."),
    (r"^head\.layernorm", "attn_pool.norm"),
    (r"^head\.", "attn_pool."),
)
SIGLIP_TEXT: Renames = (
    (r"^text_model\.", ""),
    (r"^embeddings\.position_embedding\.weight", "positional_embedding"),
    (r"^embeddings\.", ""),
    (r"^encoder\.layers\.", "transformer.resblocks."),
    (r"self_attn\.(q|k|v)_proj\.", r"attn.in_proj_{\1}"),
    (r"self_attn\.", "attn."),
    (r"^final_layer_norm", "ln_final"),
    (r"layer_norm(\d)", r"ln_\1"),
    (r"mlp\.fc1", "mlp.c_fc"),
    (r"mlp\.fc2", "mlp.c_proj"),
    (r"^head\.", "text_projection."),
)


def convert(tensors: Mapping[str, Tensor], renames: Renames) -> dict[str, Tensor]:
    """Rename tensors, fuse each block's q, k and v, and split off a pooling head's q."""
    renamed = {}
    for name, tensor in tensors.items():
        for pattern, replacement in renames:
            name = re.sub(pattern, replacement, name)
        renamed[name] = tensor
    state = {}
    for name, tensor in renamed.items():
        if "{q}" in name:
            thirds = [renamed[name.replace("{q}", mark)] for mark in ("{q}", "{k}", "{v}")]
            state[name.replace("{q}", "")] = torch.cat(thirds)
        elif "q|kv" in name:
            parts = tensor.tensor_split([len(tensor) // 3])
            state[name.replace("q|kv", "q")], state[name.replace("q|kv", "kv")] = parts
        elif "{" not in name:
            state[name] = tensor[None] if name == "pos_embed" and tensor.ndim == 2 else tensor
    return state


def adopt(model: nn.Module, state: Mapping[str, Tensor], source: str) -> None:
    """Give a model built on the meta device its frozen weights. Every one has to be there."""
    try:
        model.load_state_dict({k: state[k].float() for k in model.state_dict()}, assign=True)
    except (KeyError, RuntimeError) as error:
        raise CheckpointError(
            f"the weights of {source} don't fit the architecture named in the config: "
            "correct one or the other"
        ) from error
    model.eval().requires_grad_(False)
