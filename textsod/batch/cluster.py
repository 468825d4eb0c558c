"""The same jobs on a Ray cluster, with one model for each worker."""

import json
import logging
import os
import pickle
import socket
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from psod_core.errors import InputError
from textsod.batch.jobs import Job, place, whole
from textsod.batch.work import Row, Settings, Worker
from textsod.pipeline import Pipeline

BLOCK = 32  # The most jobs that a worker takes at once. If it dies, they go to another.


class _Actor:
    def __init__(self, load: Callable[[], Pipeline], settings: Settings) -> None:
        torch.set_num_threads(1)  # The process is this worker's own, and has one CPU.
        self._worker = Worker(load(), settings)

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        rows = self._worker.each(pickle.loads(bytes.fromhex(job)) for job in batch["job"])
        return {"index": batch["index"], "row": [json.dumps(row) for row in rows]}


def run(
    address: str, jobs: Sequence[Job], load: Callable[[], Pipeline], settings: Settings, gpu: bool
) -> Iterator[tuple[Job, Row]]:
    """Each job with its row, as they finish. Local paths have to be the same on every node."""
    ray = _connect(address)
    try:
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = False
        workers = min(int(ray.cluster_resources().get("GPU" if gpu else "CPU", 0)), len(jobs))
        if not workers:
            raise InputError(f"the cluster at {address} has no {'GPU' if gpu else 'CPU'}")
        items = [
            {"index": n, "job": pickle.dumps(_anywhere(job)).hex()} for n, job in enumerate(jobs)
        ]
        blocks = min(max(4 * workers, len(jobs) // BLOCK), len(jobs))
        done = ray.data.from_items(items, override_num_blocks=blocks).map_batches(
            _Actor,
            fn_constructor_args=(load, settings),
            batch_size=None,
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=workers, initial_size=workers),
            num_cpus=1,
            num_gpus=int(gpu),
        )
        for batch in done.iter_batches(batch_size=None):
            for index, row in zip(batch["index"], batch["row"], strict=True):
                yield jobs[index], json.loads(row)
    finally:
        ray.shutdown()


def _connect(address: str) -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        host, _, port = address.removeprefix("ray://").rpartition(":")
        if host:  # Ray itself goes on trying for a quarter of an hour.
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        import ray
        import ray.data

        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except ImportError as error:
        raise InputError("--ray needs Ray: install textsod[ray]") from error
    except (OSError, ValueError) as error:
        raise InputError(f"there is no Ray cluster at {address}: {error}") from error
    return ray


def _anywhere(job: Job) -> Job:
    """A worker has another working folder."""
    photo, output = (place(whole(path or Path())) for path in (job.photo, job.output))
    return replace(job, photo=photo, output=output)
