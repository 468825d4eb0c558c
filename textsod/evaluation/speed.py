"""The timings of `textsod bench` that are made in one process. docs/performance.md defines them."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageChops
from tqdm import tqdm

from psod_core.errors import InputError
from psod_core.images import load_photo
from textsod.datasets import pictures
from textsod.pipeline import Pipeline
from textsod.result import Result

WARM = "Warm call"
OTHERS = ("cup", "dog", "cat", "car", "bicycle", "chair", "bottle", "bird", "horse", "book")
RARE = ("camel", "owl", "canoe", "lion", "penguin", "gorilla", "koala", "pumpkin", "violin")


class Subject(NamedTuple):
    """A decoded photo, and the name of something in it."""

    photo: Image.Image
    name: str


def scaled(photo: Image.Image, megapixels: float) -> Image.Image:
    """With its proportions kept."""
    scale = (megapixels * 1e6 / (photo.width * photo.height)) ** 0.5
    return photo.resize((round(scale * photo.width), round(scale * photo.height)))


def grainy(photo: Image.Image) -> Image.Image:
    """With a sensor's noise. An enlarged photo lacks it, and decodes faster than a camera's."""
    noise = Image.effect_noise(photo.size, 3).convert("RGB")
    return ImageChops.add(photo, noise, offset=-128)


def subjects(pipeline: Pipeline, folder: Path, count: int) -> list[Subject]:
    """The folder's first photos in which something can be named, at a megapixel each."""
    found = []
    for path in pictures(folder):
        photo = scaled(Image.fromarray(load_photo(path).rgb), 1)
        found += [Subject(photo, name) for name in pipeline.encode(photo).suggest(1)]
        if len(found) == count:
            return found
    raise InputError(f"{folder} has {len(found)} photos, not {count}: add some or lower --count")


def seconds(call: Callable[[], object]) -> float:
    """Of one call."""
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def warm_times(
    pipeline: Pipeline,
    peers: Mapping[str, Callable[[Image.Image], object]],
    cases: Sequence[Subject],
) -> dict[str, list[float]]:
    """Seconds for each photo, alternating with the peers."""

    def mask(segment: Callable[..., Result], *arguments: object) -> Callable[[], object]:
        return lambda: segment(*arguments).mask

    times = defaultdict(list)
    for number, (photo, name) in enumerate(tqdm([cases[-1], *cases], "Timing", unit="photo")):
        others, scene = [other for other in OTHERS if other != name][:9], pipeline.encode(photo)
        scene.segment(others[0], threshold=0)
        calls: dict[str, Callable[[], object]] = {
            **{title: partial(peer, photo) for title, peer in peers.items()},
            WARM: mask(pipeline.segment, photo, [name]),
            "Warm call, new phrase": mask(pipeline.segment, photo, [f"{name} ({number})"]),
            "Warm call, ten labels": mask(pipeline.segment, photo, [name, *others]),
            "Warm call, one label and nine absent": mask(pipeline.segment, photo, [name, *RARE]),
            "Warm call, no text": mask(pipeline.segment, photo),
            "Next prompt": mask(scene.segment, [name]),
        }
        for title, call in calls.items():
            times[title].append(seconds(call))
    return {title: column[1:] for title, column in times.items()}  # The first warms up.


def large_times(pipeline: Pipeline, files: Sequence[tuple[Path, str]]) -> dict[str, list[float]]:
    """From each JPEG file to an RGBA cut-out in memory, and Pillow's decoding of it."""
    times = defaultdict(list)
    for path, name in files:
        times["Decoding 24 MP"].append(seconds(lambda: Image.open(path).load()))  # noqa: B023
        cut = partial(pipeline.segment, path, [name])
        times["Cut-out of 24 MP"].append(seconds(lambda: cut().cutout()))  # noqa: B023
    return times
