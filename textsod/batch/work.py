"""One job: reading its photo, segmenting it, writing its files, and its row for the log."""

import hashlib
import io
import json
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from psod_core.errors import CheckpointError, DownloadError, InputError
from psod_core.files import is_stream, write_atomically
from psod_core.images import ImageLike, load_photo
from psod_core.photo import Photo
from psod_core.records import digest
from textsod import __version__
from textsod.annotations import FORMAT
from textsod.batch.jobs import PIPE, Job, identity
from textsod.pictures import Style, encode
from textsod.pipeline import Pipeline
from textsod.result import Result

Row = dict[str, Any]
# While one runs the encoders, the others decode, refine and compress. A GPU takes them in batches.
THREADS, GPU_THREADS = 2, 16


@dataclass(frozen=True)
class Settings:
    """What is the same for every photo of a run."""

    options: Mapping[str, Any] = field(default_factory=dict)  # Of `Scene.segment`.
    style: Style = field(default_factory=Style)
    alternatives: bool = False  # Whether to write every candidate, and a JSON file.
    masks: bool = False  # Whether rows hold boxes and run lengths.
    resumable: bool = True
    spared: frozenset[object] = frozenset()  # The identities of files never to write over.


class Worker:
    """A model with a run's settings. Any number of threads may call it."""

    def __init__(self, pipeline: Pipeline, settings: Settings) -> None:
        self.pipeline, self.settings = pipeline, settings

    @cached_property
    def _signature(self) -> str:
        settings, pipeline, back = self.settings, self.pipeline, self.settings.style.background
        picture = (
            (digest(back.seen.numpy().tobytes()), back.shape, back.profile)
            if isinstance(back, Photo)
            else back
        )
        style = [picture, replace(settings.style, background=None)]
        model = [__version__, pipeline.checkpoint.digest(), pipeline.precision]
        return repr(
            [model, sorted(settings.options.items()), style, settings.alternatives, settings.masks]
        )

    def __call__(self, job: Job) -> Row:
        """What goes wrong with one photo is in its row, and stops no other."""
        return self._guarded(job, self._do)

    def each(self, jobs: Iterable[Job]) -> Generator[Row]:
        """Their rows, in order. A few jobs run at once."""
        threads = THREADS if self.pipeline.device.type == "cpu" else GPU_THREADS
        with ThreadPoolExecutor(threads) as pool:
            running: deque[Future[Row]] = deque()
            for job in jobs:
                running.append(pool.submit(self, job))
                if len(running) == threads:
                    yield running.popleft().result()
            yield from (future.result() for future in running)

    def group(self, jobs: Sequence[Job], text: str) -> Generator[Row]:
        """Their rows for what the readable photos have in common."""
        faults = [self._guarded(job, _try) for job in jobs]
        photos = [_source(job) for job, fault in zip(jobs, faults, strict=True) if not fault]
        results = self.pipeline.iter_group(photos, text)
        for job, fault in zip(jobs, faults, strict=True):
            # An error in the prompt is no one photo's, so it ends the run.
            yield fault or self._guarded(job, partial(self._write, result=next(results)))

    def _guarded(self, job: Job, action: Callable[[Job], Row]) -> Row:
        try:
            return action(job)
        except CheckpointError, DownloadError:  # These would stop every other photo too.
            raise
        except (InputError, OSError, MemoryError) as error:
            return _row(job, "error") | {"error": str(error) or f"no memory left for {job.photo}"}

    def _do(self, job: Job) -> Row:
        key = None
        if self.settings.resumable and job.photo and job.photo.is_file():
            with job.photo.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
            key = digest(repr([self._signature, job.text, content]))[:32]
            if job.earlier and job.earlier.get("key") == key and _intact(job.earlier, job):
                return job.earlier | {"skipped": True}
        result = self.pipeline.segment(load_photo(_source(job)), job.text, **self.settings.options)
        return self._write(job, result) | {"key": key}

    def _write(self, job: Job, result: Result) -> Row:
        every, output = self.settings.alternatives, job.output
        row = _row(job, "found" if result.found else "not found")
        row |= result.to_dict(masks=self.settings.masks or every, alternatives=every)
        if not result.found:
            return row
        row["output"], files = str(output or PIPE), {}
        if output and every:
            for index, candidate in enumerate(row["candidates"]):
                candidate["output"] = str(path := _numbered(output, index))
                files[path] = self._picture(result.choose(index), output)
            files[output.with_name(f"{output.name}.json")] = json.dumps(row, indent=2).encode()
        content = self._picture(result, output)
        if output is None:
            sys.stdout.buffer.write(content)
            sys.stdout.buffer.flush()
            return row
        files[output] = content
        for path in files:
            if path.exists() and identity(path) in self.settings.spared:
                raise InputError(f"{path} is an input, and isn't overwritten: choose another -o")
        for path, content in files.items():
            write_atomically(path, content)
        return row | {"sha256": {path.name: digest(content) for path, content in files.items()}}

    def _picture(self, result: Result, output: Path | None) -> bytes:
        return encode(result.draw(self.settings.style), ending(output))


def ending(output: Path | None) -> str:
    """The ending whose format a picture is written in."""
    return ".png" if output is None or is_stream(output) else output.suffix


def _numbered(output: Path, index: int) -> Path:
    return output.with_stem(f"{output.stem}.{index + 1}")


def _source(job: Job) -> ImageLike:
    if job.photo is None:
        return sys.stdin.buffer.read()
    if isinstance(job.photo, Path):
        return job.photo
    file = io.BytesIO(job.photo.read_bytes())  # From an object store.
    file.name = str(job.photo)
    return file


def _try(job: Job) -> Row:
    load_photo(_source(job))
    return {}


def _row(job: Job, status: str) -> Row:
    return {
        "format": FORMAT,
        "photo": str(job.photo or PIPE),
        "text": job.text,
        "status": status,
        "score": None,
        "quality": None,
        "output": None,
    }


def _intact(row: Row, job: Job) -> bool:
    """Whether the files that a row lists are still as they were written."""
    assert job.output
    files = {job.output.with_name(name): sha for name, sha in row.get("sha256", {}).items()}
    return all(path.is_file() and digest(path.read_bytes()) == sha for path, sha in files.items())
