import json
import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

import numpy as np
import pytest
from cachetools import LRUCache, cached
from hypothesis import settings
from PIL import Image, ImageDraw
from xxhash import xxh3_128_digest

import textsod
from psod_core.store import SHIPPED
from textsod.evaluation import interfaces

EXAMPLES = Path(__file__).parent.parent / "examples"
# A rough, model-labelled outline of the cup in coffee.jpg.
CUP = [(172, 110), (205, 45), (290, 18), (375, 45), (410, 110), (385, 220), (300, 290), (205, 300)]

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """The workers, which start after this, share the cores."""
    if workers := config.option.numprocesses:
        os.environ.setdefault("OMP_NUM_THREADS", str(max(os.process_cpu_count() // workers, 1)))


def pytest_collection_modifyitems(items):
    """Long files first, so that the workers end together. One exports while the other compiles."""
    first = ["test_export", "test_forms", "test_cluster", "test_joint", "test_trainer"]
    items.sort(key=lambda item: [*first, item.path.stem].index(item.path.stem))


@pytest.fixture(scope="session")
def examples():
    return EXAMPLES


@pytest.fixture(scope="session")
def coffee():
    return Image.open(EXAMPLES / "coffee.jpg").convert("RGB")


@pytest.fixture(scope="session")
def chelsea():
    return Image.open(EXAMPLES / "chelsea.jpg").convert("RGB")


@pytest.fixture(scope="session")
def joined(coffee, chelsea):
    """The coffee on the left and the cat on the right, 600 pixels each."""
    return Image.fromarray(np.hstack([coffee, chelsea.resize(coffee.size)]))


@pytest.fixture(scope="session")
def two_cups(coffee):
    """The coffee, and its mirror image to the right."""
    return Image.fromarray(np.hstack([coffee, np.fliplr(coffee)]))


@pytest.fixture(scope="session")
def pipeline():
    """The shipped model. Its encoders run once for a picture, however many tests show it."""

    def key(*inputs):
        return tuple(xxh3_128_digest(tensor.contiguous().numpy()) for tensor in inputs)

    def remembering(encoder):
        once = cached(LRUCache(64), key, Lock())(lambda *inputs: encoder(*inputs))
        return lambda *inputs: tuple(output.clone() for output in once(*inputs))

    pipeline = textsod.Pipeline.from_pretrained(device="cpu")
    pipeline._encoders.frozen = tuple(map(remembering, pipeline._encoders.frozen))
    return pipeline


@pytest.fixture(scope="session")
def coffee_scene(pipeline, coffee):
    return pipeline.encode(coffee)


@pytest.fixture
def checkpoint_copy(tmp_path):
    return shutil.copytree(SHIPPED / "default", tmp_path / "copy")


@pytest.fixture(scope="session")
def feature_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("features")


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """Discs and squares on noise, in CoSOD3k's layout."""
    root, rng = tmp_path_factory.mktemp("shapes"), np.random.default_rng(0)
    for group, colour in (("red_disc", "red"), ("blue square", "blue")):
        for number in range(3):
            x, y = rng.integers(5, 60, 2).tolist()
            mask = Image.new("L", (160, 128))
            draw = ImageDraw.Draw(mask)
            (draw.ellipse if colour == "red" else draw.rectangle)((x, y, x + 70, y + 60), fill=255)
            photo = Image.fromarray(rng.integers(100, 160, (128, 160, 3), np.uint8))
            photo.paste(colour, mask=mask)
            for folder, picture, ending in (("Image", photo, "jpg"), ("GroundTruth", mask, "png")):
                (root / folder / group).mkdir(parents=True, exist_ok=True)
                picture.save(root / folder / group / f"{colour}{number}.{ending}")
    return root


@pytest.fixture
def coco(tmp_path):
    """A COCO file for coffee.jpg, in which only the cup is labelled."""
    (tmp_path / "images").mkdir()
    shutil.copy(EXAMPLES / "coffee.jpg", tmp_path / "images")
    kinds = {"cup": "kitchen", "wine glass": "kitchen", "zebra": "animal", "bus": "vehicle"}
    content = {
        "images": [{"id": 7, "file_name": "coffee.jpg", "width": 600, "height": 400}],
        "categories": [
            {"id": i, "name": name, "supercategory": kinds[name]} for i, name in enumerate(kinds)
        ],
        "annotations": [
            {"id": 1, "image_id": 7, "category_id": 0, "segmentation": [np.ravel(CUP).tolist()]}
        ],
    }
    (tmp_path / "instances.json").write_text(json.dumps(content))
    return tmp_path / "instances.json"


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The wheel, unpacked outside the checkout."""
    folder = tmp_path_factory.mktemp("wheel")
    unwanted = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__")
    source = shutil.copytree(EXAMPLES.parent, folder / "source", ignore=unwanted)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, source]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = folder.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(folder / "site")
    return folder / "site"


@pytest.fixture(scope="session")
def listening(site, tmp_path_factory):
    """Runs a command of the wheel's on a free port. It gives the address and its temp folder."""

    @contextmanager
    def run(command):
        temp = tmp_path_factory.mktemp("temp")
        environment = os.environ | {"PYTHONPATH": str(site), "TMPDIR": str(temp)}
        with interfaces.listening([command], cwd=temp, env=environment) as (address, _):
            yield address, temp

    return run
