"""A torch module as an ONNX graph, and that compiled by OpenVINO for this CPU."""

import mmap
import sys
import tempfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from psod_core.precision import Precision, has_bf16
from psod_core.runtime.onnx import to_onnx

GROUP = 32  # Activations that share an int8 range. A ViT has a few that dwarf the rest.
SMALL = 100_000  # A matrix with fewer weights isn't worth rounding.


def _import_quietly() -> Any:
    """Importing OpenVINO reports to Intel, unless its telemetry package can't be imported."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault("openvino_telemetry", None)
    try:
        return import_module("openvino")
    finally:
        if modules["openvino_telemetry"] is None:
            del modules["openvino_telemetry"]


ov = _import_quietly()


def settings(precision: Precision) -> dict[str, Any]:
    """OpenVINO's, with as many threads as torch has been given."""
    return {
        "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" and has_bf16() else "f32",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": GROUP,
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "ENABLE_CPU_PINNING": False,
    }


def compile_module(module: nn.Module, inputs: Sequence[Tensor], precision: Precision) -> Any:
    """For inputs of these shapes."""
    with tempfile.TemporaryDirectory() as folder:
        to_onnx(module, inputs, path := Path(folder) / "graph.onnx")
        model = ov.Core().read_model(path)
    _round_weights(model, precision)
    return ov.Core().compile_model(model, "CPU", settings(precision))


def _round_weights(model: Any, precision: Precision) -> None:
    """Of every large matrix. With int8 weights, OpenVINO rounds the activations as it runs."""
    ops = ov.opset13
    for node in model.get_ordered_ops():
        if node.get_type_name() != "MatMul":
            continue
        constant = node.input_value(1).get_node()
        if constant.get_type_name() != "Constant" or len(constant.shape) != 2:
            continue
        weights = np.ascontiguousarray(constant.data if node.get_transpose_b() else constant.data.T)
        if weights.size < SMALL:
            continue
        if precision == "int8":
            scales = np.abs(weights).max(1, keepdims=True) / 127 + np.float32(1e-12)
            levels, zeros = (
                ops.convert(ops.constant((part + 128).astype(np.uint8)), "f32")
                for part in (np.rint(weights / scales), 0 * scales)
            )
            restored = ops.multiply(ops.subtract(levels, zeros), ops.constant(scales))
        else:
            restored = ops.convert(ops.constant(weights.astype(np.float16)), "f32")
            restored.get_rt_info()["decompression_0"] = ""  # Or it is folded back to fp32.
        product = ops.matmul(node.input_value(0), restored, node.get_transpose_a(), True)
        ov.utils.replace_node(node, product)


class Graph:
    """A compiled model as a function of tensors. Threads take turns, as a call uses every core."""

    def __init__(self, compiled: Any, file: mmap.mmap | None = None) -> None:
        self._file, self._fresh = file, True  # It was read from there, and points into it.
        self._request, self._lock = compiled.create_infer_request(), Lock()

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        arrays = [tensor.contiguous().numpy() for tensor in inputs]
        with self._lock:
            outputs = self._request.infer(arrays, share_inputs=True)
            if self._fresh and self._file and hasattr(mmap, "MADV_DONTNEED"):
                self._file.madvise(mmap.MADV_DONTNEED)  # The first run has repacked the weights.
            self._fresh = False
        return tuple(map(torch.from_numpy, outputs.to_tuple()))
