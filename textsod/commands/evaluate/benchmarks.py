"""`textsod eval sod` and `eval cosod`: a published benchmark, with a full report."""

import argparse
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from textsod.commands.options import Commands, add_command, add_model, load_pipeline

if TYPE_CHECKING:
    from textsod.evaluation.predictions import Mode

MODES: dict[str, Mode] = {"name": "name given", "group": "group only", "none": "no text"}


def register(kinds: Commands) -> None:
    """Add both."""
    sod = add_command(kinds, "sod", "Saliency: DUTS, ECSSD, DUT-OMRON, HKU-IS or PASCAL-S.")
    sod.set_defaults(mode=["none"], prompts=None, over="photos", grouped=False)
    cosod = add_command(kinds, "cosod", "Co-saliency: CoSOD3k, CoCA or CoSal2015.")
    cosod.set_defaults(grouped=True)
    cosod.add_argument(
        "--mode", action="append", choices=MODES,
        help="give the name, only the group, or neither; may be repeated (default: name and group)",
    )  # fmt: skip
    cosod.add_argument("--prompts", type=Path, help="a CSV file with the columns group and prompt")
    cosod.add_argument("--over", choices=["photos", "groups"], default="photos", help="the mean")
    for parser in (sod, cosod):
        parser.epilog = "After an interruption, the same command goes on from where it stopped."
        parser.add_argument("root", type=Path, help="the set's folder, as it is distributed")
        parser.add_argument("-o", "--output", type=Path, default=Path("report"), help="a folder")
        parser.add_argument(
            "--predictions", type=Path, action="append",
            help="score this folder of saved masks, and don't run the model; may be repeated",
        )  # fmt: skip
        parser.add_argument("--skip-missing", action="store_true", help="count them, and go on")
        add_model(parser)
        parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    """Predict, score and report on each set under the root."""
    from textsod.evaluation import report
    from textsod.evaluation.cases import find_sets
    from textsod.evaluation.group_prompts import group_prompts
    from textsod.evaluation.predictions import predict
    from textsod.evaluation.scoring import score

    pipeline = cache(lambda: load_pipeline(options))
    sets = find_sets(options.root, options.grouped, options.skip_missing)
    modes = [] if options.predictions else list(dict.fromkeys(options.mode or ["name", "group"]))
    groups = [case.group for found in sets for case in found.cases]
    prompts = group_prompts(groups, options.prompts) if "name" in modes else {}
    for group, prompt in prompts.items():
        print(f"{group}: {prompt}", flush=True)
    for name, cases, left_out in sets:
        out = options.output / report.slug(name)
        folders = {
            str(f): f / name if (f / name).is_dir() else f for f in options.predictions or []
        }
        for mode in (MODES[key] for key in modes):
            folders[f"textsod, {mode}"] = folder = out / "predictions" / report.slug(mode)
            predict(pipeline(), cases, mode, prompts, folder)
        rows = [score(method, cases, f, options.skip_missing) for method, f in folders.items()]
        rows = [replace(row, left_out=row.left_out + left_out) for row in rows]
        used = {case.group: prompts[case.group] for case in cases if prompts}
        summary = report.summary(name, rows, options.over, used)
        report.write_report(summary, rows, out)
        print(f"\n{report.table(summary)}\nThe report is in {out}")
