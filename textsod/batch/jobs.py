"""Files, folders, globs and manifests, to a list of photos with their prompts and outputs."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, cast

from psod_core.errors import InputError
from psod_core.records import digest
from textsod.datasets.folders import is_picture, pictures
from textsod.datasets.table import locate, read_rows

PIPE = "-"
OWN_OUTPUT = re.compile(r"\.\w+(\.[\w-]+)?\.(cutout|mask|overlay)(\.\d+)?\.\w+$")
COLUMNS = {
    **dict.fromkeys(["image", "file", "filename", "path"], "photo"),
    **dict.fromkeys(["text", "label"], "prompt"),
}
LONGEST_NAME = 235  # Bytes. File systems take 255, and --all adds to a name.


@dataclass(frozen=True)
class Job:
    """One photo with one prompt."""

    photo: Path | None  # None is standard input,
    text: str
    output: Path | None  # and standard output.
    earlier: dict[str, Any] | None = None  # Its row in the log of an earlier run.


def place(name: str) -> Path:
    """A local path, or one in an object store (s3://…) that acts like one."""
    if not re.match(r"\w\w+://", name):
        return Path(name)
    try:
        from upath import UPath

        return cast(Path, UPath(name))
    except (ImportError, ValueError) as error:
        raise InputError(
            f"can't open {name} ({error}): install textsod[ray], and s3fs or the like for its store"
        ) from error


def find(arguments: Sequence[str]) -> Iterator[tuple[Path, Path]]:
    """Each photo, with the folder that its output's path is counted from."""
    for argument in arguments:
        path = place(argument)
        if path.is_dir():
            root, found = path, pictures(path)
        elif is_glob(argument):  # Windows' shells leave these to the program.
            fixed = [not glob.has_magic(part) for part in path.parts].index(False)
            root = path.parents[len(path.parts) - fixed - 1]
            pattern = "/".join(path.parts[fixed:])
            found = [match for match in sorted(root.glob(pattern)) if _visible(match)]
        else:
            yield path, path.parent
            continue
        if not (photos := [photo for photo in found if not OWN_OUTPUT.search(photo.name)]):
            raise InputError(f"there are no photos in {argument}")
        yield from ((photo, root) for photo in photos)


def is_glob(argument: str) -> bool:
    """A file may have brackets in its name."""
    return glob.has_magic(argument) and not place(argument).exists()


def _visible(path: Path) -> bool:
    return is_picture(path) and not path.name.startswith(".")


def from_arguments(arguments: Sequence[str], text: str, out: Path | None, ending: str) -> list[Job]:
    """Outputs go beside the photos, or under `out` in the same folders."""
    found = [*find(arguments)]
    return _placed([(photo, text, "") for photo, _ in found], [r for _, r in found], out, ending)


def from_manifest(file: Path, text: str, out: Path | None, ending: str) -> list[Job]:
    """A row's prompt is in its output's name, since a photo may have several rows."""
    rows = read_rows(file, ("photo", "prompt"), COLUMNS)
    if not rows:
        raise InputError(f"{file} has no rows under its header")
    for where, row in rows:
        if not row["photo"]:
            raise InputError(f"{where} names no photo")
    asked = [
        (
            place(row["photo"]) if "://" in row["photo"] else locate(file, row["photo"]),
            row["prompt"] or text,
            _slug(row["prompt"]),
        )
        for _, row in rows
    ]
    return _placed(asked, [photo.parent for photo, _, _ in asked], out, ending)


def output_name(photo: Path, ending: str, slug: str = "") -> str:
    """The photo's own ending stays in the name, so that a.jpg and a.png don't collide."""
    name, rest = photo.name, f"{slug}{ending}"
    if len(os.fsencode(name + rest)) > LONGEST_NAME:
        name = f"{photo.stem[:20]}-{digest(os.fsencode(name))[:12]}{photo.suffix[:8]}"
    return name + rest


def _slug(text: str) -> str:
    """Safe in a file name, and different for different prompts even where case is ignored."""
    plain = re.sub(r"\W+", "-", text.lower()).strip("-")[:24]
    mark = "" if plain.replace("-", " ") == text else f"-{digest(text)[:8]}"
    return text and f".{plain}{mark}"


def whole(path: Path) -> str:
    """Its absolute name, with forward slashes."""
    return str(path) if "://" in str(path) else Path(os.path.abspath(path)).as_posix()  # noqa: PTH100


def _placed(
    asked: Sequence[tuple[Path, str, str]], roots: Sequence[Path], out: Path | None, ending: str
) -> list[Job]:
    levels = zip(*(whole(root).rstrip("/").split("/") for root in set(roots)), strict=False)
    shared = len([*takewhile(lambda names: len(set(names)) == 1, levels)])
    jobs: dict[str, Job] = {}
    for photo, text, slug in asked:
        folders = whole(photo).split("/")[shared:-1]
        folder = photo.parent if out is None else out.joinpath(*(f.strip(":") for f in folders))
        output = folder / output_name(photo, ending, slug)
        jobs.setdefault(whole(output), Job(photo, text, output))  # A repeat is the same job.
    return list(jobs.values())


def identity(path: Path) -> object:
    """The same for two names of one file."""
    if "://" in str(path) or not path.is_file():
        return whole(path)
    status = path.stat()
    return status.st_dev, status.st_ino
