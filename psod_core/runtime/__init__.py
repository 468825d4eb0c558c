"""Running a frozen encoder: in torch, or on x86 CPUs as a graph that OpenVINO has compiled."""

import warnings
from collections.abc import Callable
from threading import Lock
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from psod_core.hub import Pretrained
from psod_core.precision import Precision, is_x86, reduced
from psod_core.runtime.batching import Batching

Run = Callable[..., tuple[Tensor, ...]]


class Source(Protocol):
    """A config of pretrained weights."""

    @property
    def source(self) -> Pretrained:
        """Where they are."""


class Frozen:
    """An encoder that loads on its first use, once, however many threads call it.

    `kind(config)` is a module. If it is compiled, every call must have the first one's shapes.
    """

    def __init__(
        self,
        kind: Callable[[Any], nn.Module],
        config: Source,
        precision: Precision,
        device: torch.device,
    ) -> None:
        self.kind, self.config, self.precision, self.device = kind, config, precision, device
        self._run: Run | None = None
        self._lock = Lock()

    @torch.no_grad()
    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Its outputs, in fp32."""
        with self._lock:
            run = self._run = self._run or self._compiled(inputs) or self._in_torch()
        return run(*(tensor.to(self.device) for tensor in inputs))

    def _compiled(self, inputs: tuple[Tensor, ...]) -> Run | None:
        if self.device.type != "cpu" or self.precision == "fp32" or not is_x86():
            return None
        from psod_core.runtime import cache

        try:
            return cache.load(self.kind, self.config, self.precision, inputs)
        except cache.CompileError as error:
            warnings.warn(f"{error}; running in torch, which is slower", stacklevel=2)
            return None

    def _in_torch(self) -> Run:
        module = self.kind(self.config).to(self.device)

        def run(*inputs: Tensor) -> tuple[Tensor, ...]:
            with reduced(self.precision, self.device):
                return tuple(output.float() for output in module(*inputs))

        # On a CPU, one photo already keeps the cores busy.
        return run if self.device.type == "cpu" else Batching(run)
