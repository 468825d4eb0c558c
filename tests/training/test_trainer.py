import json
import shutil
from dataclasses import replace

import open_clip
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

import textsod
from psod_core.images import load_photo
from psod_core.store import SHIPPED
from textsod.checkpoint import WEIGHTS
from textsod.commands import main
from textsod.encoders import ImageEncoders
from textsod.evaluation.metrics import iou
from textsod.training.recipe import Recipe, Source, read_recipe
from textsod.training.trainer import LOG, STATE, Run, train


def test_an_interrupted_run_ends_with_the_same_weights(
    shapes, feature_cache, tmp_path, monkeypatch
):
    recipe = Recipe([Source(shapes)], init="default", steps=4, batch=2, validate_every=2)
    train(recipe, tmp_path / "whole", feature_cache, "cpu")
    monkeypatch.delattr(ImageEncoders, "saliency")  # From here on, features come from the cache.
    take_step, taken = Run._take_step, []

    def interrupt_once(run):
        taken.append(run.step)
        if taken == [0, 1, 2, 3]:
            raise KeyboardInterrupt
        return take_step(run)

    monkeypatch.setattr(Run, "_take_step", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        train(recipe, tmp_path / "broken", feature_cache, "cpu")
    with pytest.raises(textsod.InputError, match="other data, settings"):
        train(replace(recipe, seed=1), tmp_path / "broken", feature_cache, "cpu")
    train(recipe, tmp_path / "broken", feature_cache, "cpu")
    assert taken == [0, 1, 2, 3, 2, 3]
    for name in (WEIGHTS, LOG):
        assert (tmp_path / "whole" / name).read_bytes() == (tmp_path / "broken" / name).read_bytes()
    assert not (tmp_path / "broken" / STATE).exists()


def test_fine_tuning_learns_a_new_word_and_keeps_the_old(
    shapes, feature_cache, tmp_path, coffee, coffee_scene
):
    for folder, source in (("images", "Image"), ("masks", "GroundTruth")):
        shutil.copytree(shapes / source / "red_disc", tmp_path / folder)
    (recipe := tmp_path / "recipe.toml").write_text("batch = 3")
    options = ["--init", "default", "--prompt", "zorb"]
    options += ["--config", str(recipe), "--cache", str(feature_cache)]
    assert main(["train", str(tmp_path), "-o", str(tmp_path / "tuned"), *options]) == 0
    assert json.loads((tmp_path / "tuned" / LOG).read_text().splitlines()[-1])["grouped IoU"] > 0.85
    tuned = textsod.Pipeline.from_pretrained(tmp_path / "tuned").encode(coffee)
    assert iou(tuned.segment("cup").mask > 0.5, coffee_scene.segment("cup").mask > 0.5) > 0.85
    assert not tuned.segment("giraffe").found


def test_another_open_clip_vit_trains_from_a_config(shapes, feature_cache, tmp_path):
    torch.manual_seed(0)
    save_file(open_clip.create_model("ViT-S-32-alt").state_dict(), tmp_path / "model.safetensors")
    (tmp_path / "nouns.txt").write_text("\n".join(f"thing {n}" for n in range(24)))
    (tmp_path / "recipe.toml").write_text(f"""
        nouns = "nouns.txt"
        steps = 60
        precision = "fp32"
        batch = 2
        labels = 2
        [model.saliency]
        size = 168
        [model.aligned]
        source = {{ repo = '{tmp_path}' }}
        open_clip_model = "ViT-S-32-alt"
        timm_model = "vit_base_patch32_clip_224"
        timm_args = {{ embed_dim = 384, num_heads = 6 }}
        tokenizer = ""
        width = 384
        embedding = 256
    """)
    options = ["--config", str(tmp_path / "recipe.toml"), "--cache", str(feature_cache)]
    assert main(["train", str(shapes), "-o", str(tmp_path / "out"), *options]) == 0
    trained = textsod.Pipeline.from_pretrained(tmp_path / "out", precision="fp32")
    mask = trained.segment(shapes / "Image/red_disc/red0.jpg", "red disc", threshold=0).mask
    assert (
        iou(mask > 0.5, load_photo(shapes / "GroundTruth/red_disc/red0.png").rgb[..., 0] > 0) > 0.8
    )


def test_a_checkpoint_is_never_overwritten(shapes, checkpoint_copy, feature_cache):
    with pytest.raises(textsod.InputError, match="already holds"):
        train(Recipe([Source(shapes)]), checkpoint_copy, feature_cache)


def test_a_mask_that_does_not_fit_its_photo_is_named(shapes, feature_cache, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    Image.new("L", (128, 160), 255).save(data / "GroundTruth/red_disc/red1.png")
    with pytest.raises(textsod.InputError, match=r"red1\.jpg is 160×128"):
        train(Recipe([Source(data)], init="default"), tmp_path / "out", feature_cache)


@pytest.mark.parametrize(
    ("text", "cause"), [("stpes = 3", "stpes"), ("steps = 0", "above 0"), ("=", "TOML")]
)
def test_a_mistake_in_a_recipe_is_named(tmp_path, text, cause):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(textsod.InputError, match=cause):
        read_recipe(tmp_path / "recipe.toml")


def test_training_the_edges_changes_them_alone(shapes, feature_cache, tmp_path):
    options = [
        "--part",
        "edges",
        "--init",
        "default",
        "--steps",
        "3",
        "--cache",
        str(feature_cache),
    ]
    assert main(["train", str(shapes), "-o", str(tmp_path), *options]) == 0
    changed = {
        file.name
        for file in (SHIPPED / "default").iterdir()
        if file.read_bytes() != (tmp_path / file.name).read_bytes()
    }
    assert changed == {"edges.json", "edges.safetensors"}
