"""A benchmark's report: a table, JSON, CSV, the PR curves and the worst cases."""

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from psod_core.files import write_atomically
from textsod.datasets.table import read_rows
from textsod.evaluation.scoring import Over, Row, read_prediction
from textsod.evaluation.sheet import CELLS, Cell, write_sheet

FORMAT = 1
PUBLISHED = Path(__file__).with_name("published.csv")
PHOTOS = {"CoCA": 1295, "CoSOD3k": 3316, "CoSal2015": 2015, "DUTS-TE": 5019, "ECSSD": 1000}


def slug(name: str) -> str:
    """A name as part of a file's."""
    return re.sub(r"\W+", "-", name.lower()).strip("-") or "unnamed"


def known_set(name: str) -> str | None:
    """The published set that a folder's name stands for."""
    plain = slug(name).replace("-", "").replace("_", "")
    return next((known for known in PHOTOS if plain.startswith(slug(known).replace("-", ""))), None)


def summary(
    name: str, rows: Sequence[Row], over: Over, prompts: Mapping[str, str]
) -> dict[str, Any]:
    """What report.json holds."""
    published = [
        {
            "method": row["method"],
            "figures": {
                k: float(row[k.lower()]) for k in ("S", "MAE", "max F", "max E") if row[k.lower()]
            },
        }
        for _, row in read_rows(PUBLISHED, ("set", "method"))
        if row["set"] == known_set(name)
    ]
    measured = [
        {
            "method": row.method,
            "photos": len(row.photos),
            "left_out": row.left_out,
            "figures": row.figures(over),
            "groups": {
                group: {"photos": len(part.photos), "figures": part.figures()}
                for group, part in row.groups().items()
                if group
            },
        }
        for row in rows
    ]
    about = {"format": FORMAT, "set": name, "mean_over": over, "prompts": dict(prompts)}
    return {**about, "measured": measured, "published": published}


def table(report: Mapping[str, Any]) -> str:
    """For the terminal."""
    measured, columns = report["measured"], list(report["measured"][0]["figures"])
    lines = [(row["method"], row["figures"]) for row in measured]
    lines += [(f"{row['method']} (published)", row["figures"]) for row in report["published"]]
    width = max(len(method) for method, _ in lines)
    text = [f"{report['set']}: {measured[0]['photos']} photos, the mean over {report['mean_over']}"]
    text.append(" " * width + "".join(f"  {name:>5}" for name in columns))
    for method, figures in lines:
        cells = {name: f"{figures[name]:.3f}" if name in figures else "" for name in columns}
        text.append(
            method.ljust(width) + "".join(f"  {c:>{max(len(n), 5)}}" for n, c in cells.items())
        )
    text += [f"{row['method']}: {row['left_out']} left out" for row in measured if row["left_out"]]
    if (known := known_set(report["set"])) and PHOTOS[known] != measured[0]["photos"]:
        text.append(f"The published figures are for all {PHOTOS[known]} photos of {known}.")
    return "\n".join(line.rstrip() for line in text)


def write_report(report: Mapping[str, Any], rows: Sequence[Row], folder: Path) -> None:
    """report.json, report.csv, curves.png, and worst-<method>.png for each row."""
    write_atomically(folder / "report.json", json.dumps(report, indent=2).encode())
    write_atomically(folder / "report.csv", _spreadsheet(report).encode("utf-8-sig"))
    means = {row.method: row.mean(report["mean_over"])[0] for row in rows}
    plot(
        {name: (mean.recall, mean.precision) for name, mean in means.items()}, folder / "curves.png"
    )
    for row in rows:
        cells = []
        for photo in sorted(row.photos, key=lambda photo: photo.measures.s)[:CELLS]:
            truth, caption = photo.case.truth(), f"{photo.measures.s:.2f} {photo.case.key}"
            guess = read_prediction(photo.prediction, truth.shape) > 127
            cells.append(Cell.of(photo.case.photo, guess, truth, caption))
        write_sheet(cells, folder / f"worst-{slug(row.method)}.png")


def plot(curves: Mapping[str, tuple[Any, Any]], path: Path) -> None:
    """Precision against recall, given (recall, precision) by name."""
    axes = (figure := Figure((5, 4), 150, layout="constrained")).subplots()
    lines = [axes.plot(r[r > 0], p[r > 0])[0] for r, p in curves.values()]
    for text in axes.legend(lines, list(curves), loc="lower left").get_texts():
        text.set_parse_math(False)
    axes.set(xlabel="Recall", ylabel="Precision")
    axes.grid(alpha=0.3)
    figure.savefig(buffer := io.BytesIO(), format="png")
    write_atomically(path, buffer.getvalue())


def _spreadsheet(report: Mapping[str, Any]) -> str:
    columns = ["set", "method", "source", "group", "photos", *report["measured"][0]["figures"]]
    writer = csv.DictWriter(text := io.StringIO(), columns)
    writer.writeheader()
    for source in ("measured", "published"):
        for row in report[source]:
            for group, part in {"": row, **row.get("groups", {})}.items():
                names = {
                    "set": report["set"],
                    "method": row["method"],
                    "source": source,
                    "group": group,
                }
                writer.writerow(
                    # A spreadsheet would run a name that starts like a formula.
                    {key: re.sub(r"^(?=[=+\-@\t\r])", "'", name) for key, name in names.items()}
                    | {"photos": part.get("photos")}
                    | {key: f"{value:.4f}" for key, value in part["figures"].items()}
                )
    return text.getvalue()
