"""`textsod label`: photos with cheap labels in, model-labelled masks to train on out."""

import argparse
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from psod_core.errors import InputError
from textsod.commands.options import (
    Commands,
    add_cache,
    add_command,
    add_device,
    add_model,
    load_pipeline,
    positive,
)

if TYPE_CHECKING:
    from textsod.pipeline import Pipeline
    from textsod.training.labelling.boxes import BoxTeacher
    from textsod.training.labelling.named import Named
    from textsod.training.labelling.writer import Job

type Work = tuple[list[Job], Mapping[str, str]]  # With each name's supercategory.


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "label", "Have models draw masks to train on, as a COCO file.")
    kinds = parser.add_subparsers(required=True, metavar="KIND")

    def add(
        name: str, plan: Callable[[argparse.Namespace], Work], summary: str
    ) -> argparse.ArgumentParser:
        parser = add_command(kinds, name, summary)
        parser.epilog = "After an interruption, the same command goes on from where it stopped."
        parser.add_argument("-o", "--output", type=Path, required=True, help="a new JSON file")
        parser.set_defaults(run=partial(_run, plan))
        return parser

    yolo = add("yolo", _yolo, "Keep YOLO polygons, and mask YOLO boxes with SAM 2.1.")
    yolo.add_argument("folder", type=Path, help="holds images/ and labels/")
    add_device(yolo)
    scenes = add("scenes", _scenes, "Mask COCO's classes with DETR and SAM 2.1.")
    named = add("named", _named, "Mask what each photo is named for, and keep what MQP likes.")
    stuff = add("stuff", _stuff, "Mask sky, grass and the like, around things that have masks.")
    stuff.add_argument("data", type=Path, help="a data set that `textsod train` reads")
    stuff.add_argument("-t", "--text", required=True, help="the names, such as 'sky, grass, wall'")
    add_cache(stuff)
    add_model(stuff)
    for parser in (yolo, scenes):
        parser.add_argument(
            "--classes", type=Path, required=True,
            help="a text file with a name on each line, or a COCO file with the same categories",
        )  # fmt: skip
        parser.add_argument(
            "--solid", action="append", default=[], metavar="NAME",
            help="a class whose mask takes in what is on it or in it; may be repeated",
        )  # fmt: skip
    for parser in (scenes, named):
        parser.add_argument("folders", type=Path, nargs="+", help="photos")
        parser.add_argument("--names", type=Path, help="ImageNet's val.txt, for the photos in it")
        parser.add_argument("--about", help="start with the names most like these: 'desk, meal'")
        parser.add_argument("--per-name", type=positive, help="try at most so many of each name")
        parser.add_argument("--photos", type=positive, help="try at most so many in all")
        add_model(parser)


def _run(plan: Callable[[argparse.Namespace], Work], options: argparse.Namespace) -> None:
    from textsod.training.labelling.writer import write_coco

    if options.output.exists():
        raise InputError(f"{options.output} already exists: move or delete it")
    jobs, kinds = plan(options)
    kept = write_coco(jobs, kinds, options.output)
    print(f"Wrote masks for {kept} of {len(jobs)} photos to {options.output}")


def _teacher(options: argparse.Namespace) -> BoxTeacher:
    from psod_core.precision import choose_device
    from textsod.training.labelling.boxes import BoxTeacher
    from textsod.training.labelling.yolo import read_classes

    return BoxTeacher(read_classes(options.classes), options.solid, choose_device(options.device))


def _photos(options: argparse.Namespace, pipeline: Pipeline) -> list[Named]:
    from textsod.prompts import parse_labels
    from textsod.training.labelling.named import find_named, nearest
    from textsod.training.turns import in_turns

    photos = find_named(options.folders, options.names)
    photos = in_turns(photos, lambda photo: photo.name, options.per_name)
    if topics := parse_labels(options.about, pipeline.phrases):
        photos = nearest(photos, topics, pipeline.phrases)
    return photos[: options.photos]


def _yolo(options: argparse.Namespace) -> Work:
    from textsod.training.labelling.yolo import yolo_jobs

    teacher = _teacher(options)
    return yolo_jobs(options.folder / "images", options.folder / "labels", teacher), teacher.kinds


def _scenes(options: argparse.Namespace) -> Work:
    from textsod.training.labelling.scenes import label_scene
    from textsod.training.labelling.writer import Job

    teacher, pipeline = _teacher(options), load_pipeline(options)
    label, settings = (
        partial(label_scene, teacher, pipeline),
        (teacher, pipeline.checkpoint.digest()),
    )
    return [Job(photo.path, label, settings) for photo in _photos(options, pipeline)], teacher.kinds


def _named(options: argparse.Namespace) -> Work:
    from textsod.training.labelling.subjects import label_subject
    from textsod.training.labelling.writer import Job

    pipeline = load_pipeline(options)
    weights = pipeline.checkpoint.digest()
    return [
        Job(photo.path, partial(label_subject, pipeline, photo), (photo.name, weights))
        for photo in _photos(options, pipeline)
    ], {}


def _stuff(options: argparse.Namespace) -> Work:
    from textsod.datasets import read_dataset
    from textsod.training.labelling.stuff import stuff_jobs

    samples = read_dataset(options.data)
    return stuff_jobs(samples, options.text, load_pipeline(options), options.cache), {}
