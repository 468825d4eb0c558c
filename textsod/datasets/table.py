"""A CSV file with several true masks for a photo, and masks that were rated."""

import csv
import io
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import MappingProxyType
from unicodedata import normalize

from psod_core.errors import InputError
from psod_core.images import load_mask
from textsod.datasets.folders import read_mask
from textsod.datasets.sample import Mask, Sample

TABLE, COLUMNS = "masks.csv", ("photo", "mask", "level")


def read_rows(
    file: Path, needed: tuple[str, ...], aliases: Mapping[str, str] = MappingProxyType({})
) -> list[tuple[str, dict[str, str]]]:
    """A spreadsheet's rows by lower-case column name, each with its place for messages.

    `aliases` gives other names for a needed column, which count if its own is missing.
    """
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{file} isn't UTF-8: save it as CSV UTF-8") from error
    text = re.sub(r"\Asep=.$", "", text, flags=re.MULTILINE)  # Excel's hint at the delimiter.
    header = text.lstrip().partition("\n")[0]
    reader = csv.reader(
        io.StringIO(text),
        delimiter=max(",;\t", key=header.count),
        skipinitialspace=True,
        strict=True,
    )
    try:
        lines = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{file}, line {reader.line_num}: {error}") from error
    (_, names), *lines = [line for line in lines if any(line[1])] or [(0, [])]
    names = [name.lower() for name in names]
    names = [name if aliases.get(name, name) in names else aliases[name] for name in names]
    if any(names.count(name) != 1 for name in needed):
        raise InputError(
            f"{file} must start with a header that has {' and '.join(needed)} once each, in UTF-8, "
            f"not with {header[:40]!r}"
        )
    rows = []
    for number, cells in lines:
        if any(cells[len(names) :]):
            raise InputError(f"{file}, line {number} has more cells than the header: quote them")
        row = dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
        rows.append((f"{file}, line {number}", row))
    return rows


def read_table(file: Path) -> list[Sample]:
    """A row without a level is a true mask, and a photo's first is the preferred one."""
    truths: dict[Path, list[Mask]] = defaultdict(list)
    rated: dict[Path, list[tuple[Mask, float]]] = defaultdict(list)
    for place, row in read_rows(file, COLUMNS[:2]):
        unknown = [name for name, cell in row.items() if cell and name not in COLUMNS]
        if unknown and "level" not in row:  # It may hold the levels, under another name.
            raise InputError(f"{place}: column {unknown[0]!r} is none of {', '.join(COLUMNS)}")
        photo, mask = (_find(file, row[column], f"{place}: {column}") for column in COLUMNS[:2])
        if level := row.get("level"):
            rated[photo].append((partial(load_mask, mask), _level(level, place)))
        else:
            truths[photo].append(partial(read_mask, mask))
    return [
        Sample(
            photo,
            {},
            saliency=next(iter(truths[photo]), None),
            alternatives=truths[photo][1:],
            rated=rated[photo],
        )
        for photo in [*{**truths, **rated}]
    ]


def locate(file: Path, name: str) -> Path:
    """The path that a cell of `file` means, whichever system it was typed on."""
    name = name.replace("\\", "/")
    spellings = (name, normalize("NFC", name), normalize("NFD", name))  # macOS splits accents.
    paths = [file.parent / spelling for spelling in spellings]
    return next(filter(os.path.isfile, paths), paths[0])


def _find(file: Path, name: str, place: str) -> Path:
    if (path := locate(file, name)).is_file():
        return path
    raise InputError(f"{place} {name!r} isn't a file; paths start from the table's folder")


def _level(text: str, place: str) -> float:
    try:
        if 1 <= (level := float(text.replace(",", "."))) <= 4:
            return level
    except ValueError:
        pass
    raise InputError(f"{place}: a level is a number from 1 to 4, not {text!r}")
