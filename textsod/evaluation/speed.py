"""The timings of `textsod bench`. docs/performance.md defines them."""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from pathlib import Path
from statistics import median

from PIL import Image
from tqdm import tqdm

from psod_core.errors import InputError
from psod_core.images import load_photo
from textsod.datasets import pictures
from textsod.evaluation.clipseg import CLIPSeg
from textsod.pipeline import Pipeline

PEER = "CLIPSeg"
NAME = "cup"
TEN = ("cup", "dog", "cat", "car", "person", "chair", "bottle", "bird", "horse", "book")


def megapixel_photos(folder: Path, count: int) -> list[Image.Image]:
    """The folder's first `count` photos, decoded, and scaled to a million pixels each."""
    if len(paths := pictures(folder)[:count]) < count:
        raise InputError(
            f"{folder} has {len(paths)} photos, not {count}: add some or lower --count"
        )
    photos = []
    for path in paths:
        photo = Image.fromarray(load_photo(path).rgb)
        scale = 1000 / (photo.width * photo.height) ** 0.5
        photos.append(photo.resize((round(scale * photo.width), round(scale * photo.height))))
    return photos


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def warm_times(
    pipeline: Pipeline, peer: CLIPSeg, photos: Sequence[Image.Image]
) -> dict[str, float]:
    """Median seconds, alternating with the peer. `threshold=0` makes every call draw a mask."""
    peers = {PEER: peer}
    if pipeline.precision != "fp32":
        peers[f"{PEER} in {pipeline.precision}"] = peer.at(pipeline.precision)

    def mask(segment: Callable[..., object], *arguments: object) -> Callable[[], object]:
        return lambda: attrgetter("mask")(segment(*arguments, threshold=0))

    times = defaultdict(list)
    for number, photo in enumerate(tqdm([photos[-1], *photos], "Timing", unit="photo")):
        scene = pipeline.encode(photo)
        scene.segment("dog", threshold=0)
        calls: dict[str, Callable[[], object]] = {
            **{name: partial(model, photo) for name, model in peers.items()},
            "Warm call": mask(pipeline.segment, photo, NAME),
            "Warm call, new phrase": mask(pipeline.segment, photo, f"{NAME} number {number}"),
            "Warm call, ten labels": mask(pipeline.segment, photo, TEN),
            "Warm call, no text": mask(pipeline.segment, photo),
            "Next prompt": mask(scene.segment, NAME),
        }
        for name, call in calls.items():
            times[name].append(_seconds(call))
    return {name: median(seconds[1:]) for name, seconds in times.items()}  # The first warms up.


def cold_time(photo: Image.Image, flags: Sequence[str], threads: int) -> float:
    """The median seconds of three whole `textsod cut` processes."""
    with tempfile.TemporaryDirectory() as folder:
        photo.save(path := Path(folder) / "photo.jpg", quality=90)
        command = [
            sys.executable,
            "-m",
            "textsod",
            "cut",
            str(path),
            "-t",
            NAME,
            "--threshold",
            "0",
        ]
        environment = {**os.environ, "OMP_NUM_THREADS": str(threads)}
        run = partial(
            subprocess.run, [*command, *flags], env=environment, check=True, capture_output=True
        )
        return median(_seconds(run) for _ in range(3))
