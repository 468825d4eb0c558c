"""What `textsod cut` does with its options. It is apart, so that `--help` imports no model."""

import argparse
import json
import os
import sys
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from psod_core.errors import InputError
from psod_core.scene import check_share
from textsod.batch import jobs as plan
from textsod.batch.jobs import PIPE, Job
from textsod.batch.log import NAME, Log
from textsod.batch.work import Row, Settings, Worker, ending
from textsod.commands.options import load_pipeline
from textsod.pictures import FORMATS, Style


def cut(options: argparse.Namespace) -> int:
    """0 if anything was found, 1 if nothing was, and 2 if any photo failed."""
    keywords, text = _keywords(options), ",".join(options.text or [])
    style = Style(options.kind, options.background, options.crop, options.invert)
    if bool(options.photos) == bool(options.manifest):
        raise InputError("name some photos or a --manifest, and not both")
    first, *others = options.photos or [""]
    several = bool(others or not first or plan.is_glob(first) or plan.place(first).is_dir())
    if options.common and (not several or options.manifest or options.ray):
        raise InputError("--common takes a folder or a list of photos, without --manifest or --ray")
    suffix = f".{style.kind}.{options.format or 'png'}"
    jobs = _many(options, text, suffix) if several else [_one(options, text, suffix)]
    style.check(ending(jobs[0].output))

    log = None
    if several or options.log:
        log = Log(Path(options.log) if options.log else _folder(options, jobs) / NAME)
        jobs = log.resumed(jobs) if several else jobs
    inputs = [Path(name) for name in (options.manifest, options.background, options.log) if name]
    spared = frozenset(map(plan.identity, [*inputs, *(job.photo for job in jobs if job.photo)]))
    settings = Settings(keywords, style, options.all, options.json, several, spared)

    done = _work(options, jobs, text, settings)
    with closing(done), closing(log.record(done) if log else (row for _, row in done)) as rows:
        counts = report(rows, len(jobs) if several else None, options)
    if several and log:
        summary = ", ".join(f"{count} {status}" for status, count in counts.items())
        print(f"{summary}. Each photo has a row in {log.path}", file=sys.stderr)
    return 2 if counts["error"] else 0 if counts["found"] else 1


def _keywords(options: argparse.Namespace) -> dict[str, Any]:
    clicks = {True: options.point or [], False: options.not_point or []}
    if any(len(point) != 2 for points in clicks.values() for point in points):
        raise InputError("a point is two numbers, X,Y")
    check_share("--threshold", options.threshold)
    check_share("--min-quality", options.min_quality)
    keywords: dict[str, Any] = {
        "exclude": ",".join(options.exclude or []) or None,
        "points": [(*point, this) for this, points in clicks.items() for point in points] or None,
        **{key: getattr(options, key) for key in ("box", "select", "threshold", "min_quality")},
    }
    keywords = {key: value for key, value in keywords.items() if value is not None}
    if options.common and keywords:
        raise InputError(f"--common doesn't take {', '.join(keywords)}: cut one photo for that")
    return keywords


def _one(options: argparse.Namespace, text: str, suffix: str) -> Job:
    photo = None if options.photos == [PIPE] else plan.place(options.photos[0])
    if options.output == PIPE or (photo is None and options.output is None):
        reasons = {
            "--json uses standard output": options.json,
            "--all writes several files": options.all,
            "--log, --format and --ray are for files": options.log or options.format or options.ray,
            "standard output is a terminal": sys.stdout.isatty(),
        }
        for reason in filter(reasons.get, reasons):
            raise InputError(f"{reason}: name a file for the picture with -o")
        return Job(photo, text, None)
    named = photo or Path("photo")
    output = plan.place(options.output) if options.output else named.parent
    if output.is_dir() or not options.output or options.output.endswith(("/", "\\")):
        output /= plan.output_name(named, suffix)
    return Job(photo, text, output)


def _many(options: argparse.Namespace, text: str, suffix: str) -> list[Job]:
    if PIPE in (*options.photos, options.output):
        raise InputError("a pipe holds one photo: name files and a folder for several")
    out = plan.place(options.output) if options.output else None
    if out and (out.is_file() or (out.suffix.lower() in FORMATS and not out.is_dir())):
        raise InputError(f"several photos can't go in {out}: name a folder with -o")
    if options.manifest:
        return plan.from_manifest(Path(options.manifest), text, out, suffix)
    return plan.from_arguments(options.photos, text, out, suffix)


def _folder(options: argparse.Namespace, jobs: Sequence[Job]) -> Path:
    """Where the log goes by default: with the outputs, unless they are in an object store."""
    if not isinstance(jobs[0].output, Path):
        return Path()
    if options.output:
        return Path(options.output)
    first = Path(options.manifest or options.photos[0])
    return first if first.is_dir() else first.parent if options.manifest else jobs[0].output.parent


def _work(
    options: argparse.Namespace, jobs: Sequence[Job], text: str, settings: Settings
) -> Generator[tuple[Job, Row]]:
    if options.ray:
        from textsod.batch import cluster

        local = options.checkpoint != "default" and Path(options.checkpoint).is_dir()
        name = os.path.realpath(options.checkpoint) if local else options.checkpoint
        load = partial(load_pipeline, argparse.Namespace(**vars(options) | {"checkpoint": name}))
        yield from cluster.run(options.ray, jobs, load, settings, options.device == "cuda")
        return
    worker = Worker(load_pipeline(options), settings)
    with closing(worker.group(jobs, text) if options.common else worker.each(jobs)) as rows:
        yield from zip(jobs, rows, strict=True)


def report(rows: Iterator[Row], total: int | None, options: argparse.Namespace) -> Counter[str]:
    """A line for each problem, and for a single photo's result. Several get a progress bar."""
    counts: Counter[str] = Counter()
    say = partial(tqdm.write, file=sys.stderr)
    interval = 0.1 if sys.stderr.isatty() else 30  # A file would fill up with bars.
    for row in tqdm(rows, "Cutting", total, unit="photo", disable=not total, mininterval=interval):
        counts.update([row["status"], *["of them done before"] * row.get("skipped", 0)])
        if options.json:
            tqdm.write(json.dumps(row))
        if row.get("note"):
            say(f"textsod: {row['photo']}: {row['note']}")
        if row["status"] == "error":
            named = not total or row["photo"] in row["error"]
            say(f"textsod: {'' if named else row['photo'] + ': '}{row['error']}")
        elif not total and not options.json:
            say(_sentence(row, options.all))
    return counts


def _sentence(row: Row, every: bool) -> str:
    name, score = row["label"] or ", ".join(row["scores"]) or "salient object", row["score"]
    if not row["found"]:
        return (
            f"{name}: not found in {row['photo']} (score {score:.2f}); "
            "--threshold 0 gives the best guess"
        )
    lines = [f"{name} (score {score:.2f}): {row['output']}"]
    for candidate in row["candidates"] if every else []:
        match = "" if candidate["match"] is None else f", match {candidate['match']:.2f}"
        lines.append(f"  quality {candidate['quality']:.2f}{match}: {candidate['output']}")
    return "\n".join(lines)
