"""What the server, the demo and the ComfyUI node add to a call, and the server under load."""

import io
import random
import socket
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import httpx
import numpy as np
import torch
from PIL import Image

from textsod.evaluation.processes import resident
from textsod.evaluation.speed import Subject, scaled, seconds
from textsod.pictures import encode
from textsod.pipeline import Pipeline
from textsod.plugins.comfyui import Segment
from textsod.result import Result

CLIENTS = 16


@contextmanager
def listening(arguments: Sequence[str], **options: Any) -> Iterator[tuple[str, int]]:
    """Runs `textsod ARGUMENTS` on a free port of this machine, and gives its address and pid."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [sys.executable, "-m", "textsod", *arguments, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}", process.pid
        finally:
            process.terminate()


def _client(address: str) -> httpx.Client:
    return httpx.Client(base_url=address, timeout=300, trust_env=False)


def _jpeg(photo: Image.Image) -> bytes:
    photo.save(buffer := io.BytesIO(), "JPEG", quality=90)
    return buffer.getvalue()


def interface_times(
    pipeline: Pipeline, cases: Sequence[Subject], flags: Sequence[str], checkpoint: str
) -> dict[str, list[float]]:
    """Each interface's call, and beside it Python's with the encoding of the same pictures."""
    times = defaultdict(list)
    with listening(["serve", *flags]) as (server, _), listening(["demo", *flags]) as (demo, _):
        for photo, name in [cases[-1], *cases]:
            calls = _calls(pipeline, _client(server), _client(demo), photo, name, checkpoint)
            for title, call in calls.items():
                time.sleep(0.05)  # The last process's threads spin for a moment.
                times[title].append(seconds(call))
    return {title: column[1:] for title, column in times.items()}


def _calls(
    pipeline: Pipeline,
    server: httpx.Client,
    demo: httpx.Client,
    photo: Image.Image,
    name: str,
    checkpoint: str,
) -> Mapping[str, Callable[[], object]]:
    content, batch = _jpeg(photo), torch.tensor(np.array(photo))[None] / 255

    def serve() -> None:
        server.post("/segment", files={"photo": content}, data={"text": name}).raise_for_status()

    def visit() -> None:
        (path,) = demo.post("/gradio_api/upload", files={"files": ("a.jpg", content)}).json()
        file = {"path": path, "meta": {"_type": "gradio.FileData"}}
        event = {"data": [name, "Adds", "None", "", False, 0.25, file], "session_hash": "bench"}
        demo.post("/gradio_api/run/open", json=event).raise_for_status()

    def pictures(result: Result) -> None:
        encode(result.cutout()), encode(result.overlay(), ".jpg"), encode(photo, ".jpg")

    return {
        "Python, JPEG to PNG": lambda: encode(pipeline.segment(content, name).cutout()),
        "Server": serve,
        "Python, JPEG to the demo's pictures": lambda: pictures(pipeline.segment(content, name)),
        "Demo": visit,
        "Python, tensor to cut-out": lambda: pipeline.segment(batch, name).cutout(),
        "ComfyUI node": partial(Segment().run, batch, name, checkpoint=checkpoint),
    }


def load_test(
    pipeline: Pipeline, cases: Sequence[Subject], flags: Sequence[str], count: int
) -> dict[str, float]:
    """Mixed requests from many clients, a tenth of them bad. Answers must equal Python's."""
    photos = [_jpeg(scaled(cases[n % len(cases)].photo, 0.1 + n / 200)) for n in range(CLIENTS)]
    names = [cases[n % len(cases)].name for n in range(CLIENTS)]
    right = [encode(pipeline.segment(*ask).cutout()) for ask in zip(photos, names, strict=True)]
    memory, outcomes = list[float](), list[str]()

    def client(number: int) -> None:
        http, rng, key = _client(address), random.Random(number), None
        files, data = {"photo": photos[number]}, {"text": names[number]}
        for _ in range(number, count, CLIENTS):
            wanted, draw = right[number], rng.random()
            if draw < 0.1:
                bad = [{"photo": photos[number][:900]}, {"photo": b"text"}, {"foto": b""}]
                response = http.post("/segment", files=rng.choice(bad), data=data)
            elif draw < 0.25:
                response = http.post("/segment", files=files, data=data)
            elif draw < 0.4 or not key:
                key, wanted = (response := http.post("/photos", files=files)).json().get("id"), b""
            else:
                response = http.post(f"/photos/{key}/segment", data=data)
                key = key if response.is_success else None
            wrong = response.is_success and wanted not in (b"", response.content)
            outcomes.append("Wrong answers" if wrong else f"Answers of {response.status_code}")
            memory.append(resident(pid))

    with listening(["serve", *flags]) as (address, pid), ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(client, range(CLIENTS)))
    tenth = max(count // 10, 1)
    return {
        "Wrong answers": 0,
        **dict(sorted(Counter(outcomes).items())),
        "Server's MB after a tenth of the requests": memory[tenth - 1],
        "Server's MB at the most": max(memory),
        "Server's MB at the end": memory[-1],
    }
