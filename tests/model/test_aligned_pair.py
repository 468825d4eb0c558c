from dataclasses import replace

import open_clip
import pytest
import torch
from torch.nn.functional import normalize
from transformers import AutoModel, AutoProcessor

from psod_core.encoder import SaliencyConfig, SaliencyEncoder, standardise
from psod_core.images import load_photo
from psod_core.store import SHIPPED
from textsod import InputError
from textsod.checkpoint import TextModel
from textsod.model.aligned_encoder import AlignedEncoder
from textsod.model.text_encoder import TextEncoder
from textsod.training.recipe import read_recipe


@torch.no_grad()
def test_siglip2_matches_the_reference_implementation(coffee):
    checkpoint = TextModel.load()
    config, phrases = checkpoint.config.aligned, ["cup", "Zwei Bären", "长颈鹿"]
    source = {
        "pretrained_model_name_or_path": config.source.repo,
        "revision": config.source.revision,
    }
    inputs = AutoProcessor.from_pretrained(**source)(
        text=[f"a photo of a {phrase.lower()}." for phrase in phrases],
        images=coffee,
        padding="max_length",
        max_length=64,
        return_tensors="pt",
    )
    reference = AutoModel.from_pretrained(**source)(**inputs)

    text = TextEncoder(config)(phrases).float()
    torch.testing.assert_close(text, reference.text_embeds, atol=5e-4, rtol=0)
    shipped = checkpoint.head.common_space.nouns[checkpoint.nouns.index("cup")]
    torch.testing.assert_close(shipped, reference.text_embeds[0], atol=5e-4, rtol=0)

    encoder, guide = AlignedEncoder(config), torch.ones(1, 576, 4)
    same_pixels = encoder(inputs.pixel_values / 2 + 0.5, guide).whole
    torch.testing.assert_close(same_pixels, reference.image_embeds, atol=1e-5, rtol=0)
    our_pixels = encoder(load_photo(coffee).square(config.size), guide).whole
    assert our_pixels[0] @ reference.image_embeds[0] > 0.999


@torch.no_grad()
def test_the_clip_recipe_computes_what_open_clip_does(coffee):
    config = read_recipe(SHIPPED / "clip-vit-b-32.toml").model.aligned
    weights = str(config.source.file(config.source.weights))
    reference = open_clip.create_model(config.open_clip_model, weights).eval()

    tokens = open_clip.get_tokenizer(config.open_clip_model)(["a photo of a cup."])
    encode = TextEncoder(config)
    expected = reference.encode_text(tokens, normalize=True)
    torch.testing.assert_close(encode(["cup"]).float(), expected, atol=5e-4, rtol=0)
    with pytest.raises(InputError, match="77 tokens"):
        encode(["cup " * 80])

    photo, guide = load_photo(coffee), torch.randn(1, 576, 4)
    whole = AlignedEncoder(replace(config, size=224))(photo.square(224), guide).whole
    expected = reference.encode_image(standardise(photo.square(224), config.mean, config.std))
    torch.testing.assert_close(whole, normalize(expected), atol=1e-5, rtol=0)

    guide = SaliencyEncoder(SaliencyConfig())(photo.square(336))[1]
    dense = AlignedEncoder(config)(photo.square(448), guide).dense.view(14, 14, 512)
    best = (dense @ encode(["cup", "wooden table"]).float().T).argmax(-1)
    assert [best[7, 6], best[12, 13]] == [0, 1]
