"""Compiles a torch module, for fixed input shapes, with ONNX Runtime or OpenVINO."""

import io
import sys
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

_TRACED_POINTS = 64  # tracing runs the module, so it gets only a few of the points


def onnx_runtime(
    module: nn.Module, example: tuple[Tensor, ...], threads: int
) -> Callable[..., Any]:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_free_dimension_override_by_name("points", example[0].shape[-1])
    session = onnxruntime.InferenceSession(_export(module, example), options)
    return lambda *inputs: _tensors(
        session.run(None, {f"x{i}": x.numpy() for i, x in enumerate(inputs)})
    )


def openvino(
    module: nn.Module, example: tuple[Tensor, ...], threads: int, precision: str = "f32"
) -> Callable[..., Any]:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # no usage reports
    from openvino import Core

    core = Core()
    model = core.read_model(_export(module, example))
    model.reshape({f"x{i}": list(x.shape) for i, x in enumerate(example)})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": precision,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda *inputs: _tensors(
        request.infer([x.numpy() for x in inputs], share_inputs=True).to_tuple()
    )


def _export(module: nn.Module, example: tuple[Tensor, ...]) -> bytes:
    """In (B, C, N) inputs, N becomes the free dimension "points"."""
    names = [f"x{i}" for i in range(len(example))]
    axes = {name: {2: "points"} for name, x in zip(names, example, strict=True) if x.dim() == 3}
    few = tuple(x[..., :_TRACED_POINTS] if x.dim() == 3 else x for x in example)
    buffer: Any = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(module, few, buffer, input_names=names, dynamic_axes=axes, dynamo=False)
    return buffer.getvalue()


def _tensors(arrays: Any) -> Any:
    tensors = [torch.from_numpy(array) for array in arrays]
    return tensors[0] if len(tensors) == 1 else tensors
