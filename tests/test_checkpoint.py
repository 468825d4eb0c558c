import json

import pytest

from psod_core import hub
from psod_core.store import SHIPPED
from textsod import CheckpointError
from textsod.checkpoint import CONFIG, EMBEDDINGS, NOUNS, WEIGHTS, Checkpoint

FILES = [CONFIG, WEIGHTS, EMBEDDINGS, NOUNS, "psod.json", "psod.safetensors"]
FILES += ["edges.json", "edges.safetensors"]


def assert_refused(checkpoint, cause):
    with pytest.raises(CheckpointError, match=cause) as raised:
        Checkpoint.load(checkpoint)
    assert "\n" not in str(raised.value)


def edit(folder, change):
    config = json.loads((folder / CONFIG).read_text())
    change(config)
    (folder / CONFIG).write_text(json.dumps(config))


def test_the_shipped_checkpoint_is_small_pinned_and_saves_as_it_loads(tmp_path):
    checkpoint = Checkpoint.load()
    for source in (checkpoint.text.config.aligned.source, checkpoint.psod.config.saliency.source):
        assert len(source.revision) == 40
    assert sum(file.stat().st_size for file in SHIPPED.rglob("*.safetensors")) < 25e6
    checkpoint.save(tmp_path)
    for name in FILES:
        assert (tmp_path / name).read_bytes() == (SHIPPED / "default" / name).read_bytes()


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_or_missing_file_is_named(checkpoint_copy, name):
    file = checkpoint_copy / name
    file.write_bytes(file.read_bytes()[:-2] + b"??")
    assert_refused(checkpoint_copy, f"{name} is damaged.*restore")
    file.unlink()
    assert_refused(checkpoint_copy, f"has no {name}: restore")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda c: c.update(format=2), "upgrade textsod"),
        (lambda c: c["model"]["head"].update(mixer_width=7), "doesn't fit"),
        (lambda c: c["model"]["head"].update(mixer_wdith=7), "head.mixer_wdith"),
        (lambda c: c["model"]["aligned"].update(size=256), "other encoders"),
        (lambda c: c["model"]["saliency"]["source"].update(revision="main"), "other encoders"),
    ],
)
def test_a_config_that_does_not_match_is_refused(checkpoint_copy, change, cause):
    edit(checkpoint_copy, change)
    assert_refused(checkpoint_copy, cause)


def test_an_encoder_may_move_to_a_folder(checkpoint_copy):
    edit(checkpoint_copy, lambda c: c["model"]["aligned"]["source"].update(repo="mirror"))
    assert Checkpoint.load(checkpoint_copy).text.config.aligned.source.repo == "mirror"


def test_an_unknown_name_lists_the_choices():
    assert_refused("defualt", "one of default")


def test_a_hub_id_is_downloaded(monkeypatch, checkpoint_copy):
    monkeypatch.setattr(hub, "get_hf_file_metadata", lambda *_, **__: None)
    monkeypatch.setattr(hub, "hf_hub_download", lambda _, name, revision: checkpoint_copy / name)
    assert Checkpoint.load("someone/weights").digest() == Checkpoint.load().digest()
