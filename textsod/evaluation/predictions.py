"""Our masks for a set, as PNGs that the usual toolboxes read. A run resumes from them."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Literal

from PIL import Image, PngImagePlugin, UnidentifiedImageError
from tqdm import tqdm

from psod_core.files import write_atomically
from psod_core.images import to_bytes
from psod_core.records import digest
from textsod import __version__
from textsod.evaluation.cases import Case
from textsod.pipeline import Pipeline
from textsod.result import Result

Mode = Literal["name given", "group only", "no text"]
STAMP = "textsod"  # A PNG's text chunk: the digest of all that decided its pixels.


def predict(
    pipeline: Pipeline, cases: Sequence[Case], mode: Mode, prompts: Mapping[str, str], folder: Path
) -> None:
    """Write folder/<key>.png for each case whose file isn't from the same model and input."""
    model = repr([__version__, pipeline.checkpoint.digest(), pipeline.precision, mode])
    with tqdm(total=len(cases), desc=mode.capitalize(), unit="photo") as bar:
        for batch in _batches(cases, mode):
            prompt = prompts[batch[0].group] if mode == "name given" else None
            stamp = digest(repr([model, prompt, *(digest(c.photo.read_bytes()) for c in batch)]))
            files = [folder / f"{case.key}.png" for case in batch]
            if all(_stamp(file) == stamp for file in files):
                bar.update(len(batch))
                continue
            for file, result in zip(files, _results(pipeline, batch, mode, prompt), strict=True):
                _save(result, file, stamp)
                bar.update()


def _batches(cases: Sequence[Case], mode: Mode) -> Iterator[list[Case]]:
    """The cases whose masks depend on each other."""
    for _, batch in groupby(cases, lambda c: c if mode == "no text" else Path(c.key).parent):
        yield list(batch)


def _results(
    pipeline: Pipeline, batch: list[Case], mode: Mode, prompt: str | None
) -> Iterable[Result]:
    if mode == "no text":
        return [pipeline.segment(batch[0].photo)]
    return pipeline.iter_group([case.photo for case in batch], [prompt] if prompt else None)


def _stamp(file: Path) -> object:
    try:
        with Image.open(file) as picture:
            return picture.info.get(STAMP)
    except FileNotFoundError, UnidentifiedImageError:
        return None


def _save(result: Result, file: Path, stamp: str) -> None:
    (text := PngImagePlugin.PngInfo()).add_text(STAMP, stamp)
    picture = Image.fromarray(to_bytes(result.mask))
    picture.save(buffer := io.BytesIO(), "PNG", pnginfo=text, compress_level=3)
    write_atomically(file, buffer.getvalue())
