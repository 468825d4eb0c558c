"""A run's record in JSON Lines: for reviewing doubtful photos, and for going on after a stop."""

import errno
import json
import os
from collections.abc import Generator, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from io import FileIO
from pathlib import Path
from typing import Any

from psod_core.errors import InputError
from psod_core.files import is_stream, write_atomically
from textsod.annotations import FORMAT
from textsod.batch.jobs import Job, whole

NAME = "textsod.jsonl"


class Log:
    """The latest row for each job. A job is known by its output's path from the log's folder."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._rows: dict[str, dict[str, Any]] = {}
        lines = path.read_bytes().splitlines() if path.is_file() else []
        for number, line in enumerate(filter(bytes.strip, lines), 1):
            try:
                row = json.loads(line)
                self._rows[row["job"]], version = row, row["format"]
            except (ValueError, KeyError, TypeError) as error:
                if (
                    number == len(lines)
                    and line.startswith(b'{"format":')
                    and not line.endswith(b"}")
                ):
                    break  # The power went while it was being written.
                raise InputError(
                    f"{path}, row {number} isn't textsod's: name another file with --log"
                ) from error
            if version != FORMAT:
                raise InputError(
                    f"{path} has format {version!r}: upgrade textsod, or use another --log"
                )

    def name(self, path: Path) -> str:
        """It stays the same if the folder is moved, or the command is run from elsewhere."""
        return whole(path).removeprefix(f"{whole(self.path.parent)}/")

    def resumed(self, jobs: Sequence[Job]) -> list[Job]:
        """The jobs with their earlier rows, less outputs that a shell's glob took for photos."""
        written = {job for job, row in self._rows.items() if row.get("sha256")}
        ours = written & {self.name(job.output) for job in jobs if job.output}
        return [
            replace(job, earlier=self._rows.get(self.name(job.output)))
            for job in jobs
            if job.photo and job.output and self.name(job.photo) not in ours
        ]

    def record(self, done: Iterable[tuple[Job, dict[str, Any]]]) -> Generator[dict[str, Any]]:
        """Pass rows on, adding each to the file. At the end, the rows that they replace go."""
        self._rewrite()
        try:
            with self.path.open("ab", buffering=0) as file:
                for job, row in done:
                    assert job.output
                    if not row.get("skipped"):
                        name = self.name(job.output)
                        self._rows[name] = row | {"job": name}
                        _append(file, _line(self._rows[name]))
                    yield row
        finally:
            with suppress(OSError):  # On a full disk, the longer file says the same.
                self._rewrite()

    def _rewrite(self) -> None:
        if not is_stream(self.path):
            write_atomically(self.path, b"".join(map(_line, self._rows.values())))


def _line(row: dict[str, Any]) -> bytes:
    return f"{json.dumps(row)}\n".encode()


def _append(file: FileIO, line: bytes) -> None:
    if (written := file.write(line)) < len(line):
        file.truncate(file.tell() - written)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), file.name)
