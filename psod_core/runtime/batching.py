"""Batches for a GPU, made of the calls that several threads have waiting."""

from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Lock

import torch
from torch import Tensor

Tensors = tuple[Tensor, ...]


class Batching:
    """A function of batch-first tensors. A call never waits for company, only for its turn."""

    def __init__(self, run: Callable[..., Tensors]) -> None:
        self._run, self._turn = run, Lock()
        self._waiting = SimpleQueue[tuple[Tensors, Future[Tensors]]]()

    def __call__(self, *inputs: Tensor) -> Tensors:
        self._waiting.put((inputs, answer := Future[Tensors]()))
        with self._turn:
            if not answer.done():
                self._answer([self._waiting.get() for _ in range(self._waiting.qsize())])
        return answer.result()

    def _answer(self, calls: list[tuple[Tensors, Future[Tensors]]]) -> None:
        sizes = [len(inputs[0]) for inputs, _ in calls]
        try:
            outputs = self._run(*map(torch.cat, zip(*(inputs for inputs, _ in calls), strict=True)))
        except BaseException as error:  # Each caller raises it, this one too.
            for _, answer in calls:
                answer.set_exception(error)
            return
        for index, (_, answer) in enumerate(calls):  # Copies, so that the batch can be freed.
            answer.set_result(tuple(output.split(sizes)[index].clone() for output in outputs))
