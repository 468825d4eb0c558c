"""The kinds of `textsod eval` that print a few figures."""

import argparse
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean

from psod_core.errors import InputError
from textsod.commands.options import Commands, add_command, add_model, load_pipeline, positive

JSON_FORMAT = 1
COCO = "a COCO JSON file, or a folder with some"


def register(kinds: Commands) -> None:
    """Add them."""

    def add(
        name: str, run: Callable[[argparse.Namespace], None], summary: str, data: str
    ) -> argparse.ArgumentParser:
        parser = add_command(kinds, name, summary)
        parser.add_argument("data", type=Path, help=data)
        parser.add_argument("--json", action="store_true", help="print JSON, not a table")
        add_model(parser)
        parser.set_defaults(run=run)
        return parser

    parser = add("text", _text, "How well words find things, and not what is absent.", COCO)
    parser.add_argument("--languages", action="store_true", help="prompt in other languages too")
    parser.add_argument("--agreement", action="store_true", help="compare the masks with fp32's")
    parser.add_argument("--sheet", type=Path, help="write a contact sheet of the worst cases here")
    parser = add("psod", _psod, "The alternatives' AP, AR and F1.", f"masks.csv, or {COCO}")
    parser.add_argument("--plot", type=Path, help="draw the curve over MQP's thresholds, as PNG")
    parser = add("mqp", _mqp, "How well MQP ranks masks.", "a saliency set, or masks.csv")
    parser.add_argument("--choice", action="store_true", help="MQP's pick against each fixed token")
    parser = add("sides", _sides, "Choosing between joined photos.", "a folder for each name")
    parser.add_argument("--group", action="store_true", help="by what a group shares, with no text")
    add("outside", _outside, "Names that COCO lacks, in joined photos.", "MureCom, or one like it")
    parser = add("left-out", _left_out, "Classes that a checkpoint wasn't trained on.", COCO)
    parser.add_argument("--without", required=True, help="the checkpoint that left them out")
    parser.add_argument("--names", required=True, help="the classes, such as 'dog, teddy bear'")
    parser = add("edges", _edges, "Boundary IoU, with edges refined and not.", "a set with masks")
    parser.add_argument("--every", type=positive, default=1, help="take every so-manyth photo")
    parser.add_argument("--sam", action="store_true", help="compare with SAM 2.1 on the true box")
    parser.add_argument(
        "--mattes", type=Path, help="true alpha for the photos in `data`: its error"
    )
    add("ablation", _ablation, "Names, with one part switched off at a time.", COCO)


def _print(options: argparse.Namespace, figures: Mapping[str, tuple[float, int]]) -> None:
    """Each figure with the number of pairs that it rests on."""
    if not figures:
        raise InputError(f"{options.data} has no masks of the kind that this evaluation needs")
    if options.json:
        rows = {name: {"value": value, "pairs": pairs} for name, (value, pairs) in figures.items()}
        print(json.dumps({"format": JSON_FORMAT, "figures": rows}))
        return
    for name, (value, pairs) in figures.items():
        print(f"{name:<32}{value:>8.4f}{pairs:>7} pairs")


def _means(columns: Mapping[str, Sequence[float]]) -> dict[str, tuple[float, int]]:
    return {name: (fmean(values), len(values)) for name, values in columns.items() if values}


def _text(options: argparse.Namespace) -> None:
    from textsod.datasets import read_dataset
    from textsod.evaluation.sheet import write_sheet
    from textsod.evaluation.text import ask, summarise, worst

    samples, pipeline = read_dataset(options.data), load_pipeline(options)
    exact = argparse.Namespace(**{**vars(options), "precision": "fp32"})
    reference = load_pipeline(exact) if options.agreement else None
    answers = ask(pipeline, samples, options.languages, reference)
    _print(options, summarise(answers))
    if options.sheet:
        write_sheet(worst(pipeline, answers), options.sheet)


def _psod(options: argparse.Namespace) -> None:
    import numpy as np

    from textsod.datasets import read_dataset
    from textsod.evaluation.pluralistic import THRESHOLDS, figures, match_all
    from textsod.evaluation.report import plot

    samples, pipeline = read_dataset(options.data), load_pipeline(options)
    photos = list(match_all(pipeline, samples))
    default = pipeline.checkpoint.psod.config.selection.min_quality
    curve = {
        f"Quality {threshold:.1f} or more": figures(photos, threshold) for threshold in THRESHOLDS
    }
    rows = {
        "Best-scored alone": figures(photos, np.inf),
        "Default": figures(photos, default),
        **curve,
    }
    if options.json:
        print(json.dumps({"format": JSON_FORMAT, "photos": len(photos), "figures": rows}))
    else:
        print(f"{len(photos)} photos".ljust(24) + "".join(f"{name:>7}" for name in rows["Default"]))
        for name, row in rows.items():
            print(name.ljust(24) + "".join(f"{value:>7.3f}" for value in row.values()))
    if options.plot:
        recall, precision = (np.array([row[key] for row in curve.values()]) for key in ("AR", "AP"))
        plot({"MQP's thresholds": (recall, precision)}, options.plot)


def _mqp(options: argparse.Namespace) -> None:
    from textsod.datasets import read_dataset
    from textsod.evaluation.quality import choice, pair_accuracy

    samples, measure = read_dataset(options.data), choice if options.choice else pair_accuracy
    _print(options, _means(measure(load_pipeline(options), samples)))


def _sides(options: argparse.Namespace) -> None:
    from textsod.evaluation.joined import by_side, in_groups, named_photos

    photos, measure = named_photos(options.data), in_groups if options.group else by_side
    _print(options, _means({"On the right side": list(measure(load_pipeline(options), photos))}))


def _outside(options: argparse.Namespace) -> None:
    from textsod.evaluation.joined import named_photos, outside_coco

    _print(options, _means(outside_coco(load_pipeline(options), named_photos(options.data))))


def _left_out(options: argparse.Namespace) -> None:
    from textsod.checkpoint import Checkpoint
    from textsod.datasets import read_dataset
    from textsod.evaluation.text import found_if_absent, names_only

    names = [name.strip() for name in options.names.split(",")]
    samples, pipeline = read_dataset(options.data), load_pipeline(options)
    other = pipeline.with_checkpoint(Checkpoint.load(options.without))
    models = {"Trained on": pipeline, "Left out": other}
    figures = _means({title: names_only(model, samples, names) for title, model in models.items()})
    if figures and figures["Trained on"][0]:
        (trained, pairs), (left_out, _) = figures.values()
        figures["Left out / trained on"] = left_out / trained, pairs
        for title, model in models.items():
            figures |= _means(
                {f"{title}, absent but found": found_if_absent(model, samples, names)}
            )
    _print(options, figures)


def _edges(options: argparse.Namespace) -> None:
    from textsod.evaluation.cases import find_sets, pair_up
    from textsod.evaluation.edges import boundaries, mattes

    pipeline = load_pipeline(options)
    if options.mattes:
        columns = mattes(pipeline, pair_up(options.data, options.mattes)[0][:: options.every])
    else:
        cases = find_sets(options.data, grouped=False)[0].cases
        columns = boundaries(pipeline, cases, options.every, options.sam)
    _print(options, _means(columns))


def _ablation(options: argparse.Namespace) -> None:
    from textsod.datasets import read_dataset
    from textsod.evaluation.ablation import ablate

    samples = read_dataset(options.data)
    _print(options, _means(ablate(load_pipeline(options), samples)))
