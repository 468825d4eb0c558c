"""The figures of `textsod bench` that need a process of their own: cold starts and memory."""

import json
import mmap
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from textsod.evaluation.peers import CLIPSeg
from textsod.evaluation.speed import Subject, seconds

# `textsod ARGUMENTS`, which then prints the time and its memory after each photo, and its peak.
# It reads Linux's own record, since a parent's own peak would leak into getrusage's figure.
_WATCHED = """
import json, re, sys, time
from textsod.commands import cutting, program
def megabytes(key):
    with open("/proc/self/status") as status:
        return int(re.search(key + r":\\s+(\\d+)", status.read())[1]) * 1024 / 1e6
report, marks = cutting.report, []
def watched(rows):
    for row in rows:
        marks.append((time.perf_counter(), megabytes("VmRSS")))
        yield row
cutting.report = lambda rows, *rest: report(watched(rows), *rest)
program()
print(json.dumps({"marks": marks, "peak": megabytes("VmHWM")}))
"""


def resident(pid: int) -> float:
    """The megabytes that a process holds, on Linux."""
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * mmap.PAGESIZE / 1e6


class Processes:
    """Runs Python in `folder` on so many threads. `flags` name the model."""

    def __init__(self, folder: Path, flags: Sequence[str], threads: int) -> None:
        self.folder, self.flags = folder, flags
        self.environment = {**os.environ, "OMP_NUM_THREADS": str(threads)}

    def _python(self, *arguments: object) -> bytes:
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, env=self.environment, check=True, capture_output=True).stdout

    def cold(self, case: Subject, peer: CLIPSeg) -> dict[str, list[float]]:
        """Whole processes that cut one photo out, in turns."""
        case.photo.save(path := self.folder / "cold.jpg", quality=90)
        peer.model.save_pretrained(weights := self.folder / "clipseg")
        cut = ["-m", "textsod", "cut", path, "--threshold", 0, *self.flags, "-t"]
        commands: dict[str, list[object]] = {
            "Cold CLIPSeg script": ["-c", peer.SCRIPT, weights, path],
            "Cold command": [*cut, case.name],
            "Cold command, new phrase": [*cut, f"{case.name} (1)"],
        }
        times = defaultdict(list)
        for _ in range(3):
            for title, command in commands.items():
                times[title].append(seconds(partial(self._python, *command)))
        return times

    def folder_of(self, cases: Sequence[Subject], count: int) -> tuple[float, dict[str, float]]:
        """The seconds for each photo of a manifest once the model has loaded, and megabytes."""
        rows = ["photo,prompt"]
        for number in range(count):
            photo, name = cases[number % len(cases)]
            photo.save(self.folder / f"{number}.jpg", quality=90)
            rows.append(f'{number}.jpg,"{name}"')
        (manifest := self.folder / "manifest.csv").write_text("\n".join(rows), encoding="utf-8")
        watched = self._watch("--manifest", manifest, "-o", self.folder / "out")
        (start, _), (end, _) = watched["marks"][0], watched["marks"][-1]
        held = [megabytes for _, megabytes in watched["marks"]]
        tenth = max(count // 10, 1)
        return (end - start) / (count - 1), {
            f"Peak MB over {count} photos": watched["peak"],
            "Most MB in the second tenth of them": max(held[tenth : 2 * tenth]),
            "Most MB in the last tenth": max(held[-tenth:]),
        }

    def peak(self, path: Path, name: str) -> float:
        """The megabytes that cutting one photo out takes."""
        return float(self._watch(path, "-t", name)["peak"])

    def _watch(self, *arguments: object) -> Any:
        return json.loads(self._python("-c", _WATCHED, "cut", *arguments, *self.flags))
