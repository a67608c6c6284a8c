"""Our quantizer beside ONNX Runtime's and NNCF: the SQNR on samples that none has seen, and the time to quantize."""

import contextlib
import importlib
import logging
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
import onnxruntime
from ai_edge_litert import interpreter as litert
from onnxruntime import quantization

from bench.contenders import Array, channels_last, convert, session_options
from bench.contest import Goal, Result, Series, Setting
from bench.networks import stored_tensors
from bench.tasks import TASKS, task_folder

Feed = dict[str, Array]
Model = Callable[[Sequence[Array]], Array]


@dataclass(frozen=True)
class Quantized:
    decibels: float
    seconds: float
    content: bytes = b""

    def __str__(self) -> str:
        return f"{self.decibels:.1f} dB in {self.seconds:.1f} s"


def calibration_feeds(task: Path) -> list[Feed]:
    names = [port.name for port in onnx.load(task / "model.onnx").graph.input]
    samples = sorted((task / "calibration").iterdir())
    return [dict(zip(names, stored_tensors(sample, "input"), strict=True)) for sample in samples]


def by_onnx_runtime(source: Path, feeds: Sequence[Feed], result: Path, **options: object) -> None:
    class Reader:
        get_next = staticmethod(partial(next, iter(feeds), None))

    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(3)  # Errors only.
    quantization.quantize_static(source, result, Reader(), per_channel=True, **options)


def by_nncf(source: Path, feeds: Sequence[Feed], result: Path) -> None:
    import nncf

    model = onnx.load(source)
    kind = nncf.ModelType.TRANSFORMER if any(node.op_type == "Softmax" for node in model.graph.node) else None
    onnx.save(nncf.quantize(model, nncf.Dataset(feeds), model_type=kind, subset_size=len(feeds)), result)


def in_onnx_runtime(path: Path) -> Model:
    session = onnxruntime.InferenceSession(path, session_options())
    names = [port.name for port in session.get_inputs()]
    return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0]


def in_litert(content: bytes) -> Model:
    """On LiteRT's own integer kernels, without XNNPACK. The model takes and gives real numbers."""
    kernels = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    session = litert.Interpreter(model_content=content, experimental_op_resolver_type=kernels)
    session.allocate_tensors()

    def run(inputs: Sequence[Array]) -> Array:
        for port, array in zip(session.get_input_details(), map(channels_last, inputs), strict=True):
            scale, zero = port["quantization"]
            if scale:
                limits = np.iinfo(port["dtype"])
                array = np.clip(np.rint(array / scale) + zero, limits.min, limits.max)
            session.set_tensor(port["index"], array.astype(port["dtype"]))
        session.invoke()
        (port,) = session.get_output_details()
        scale, zero = port["quantization"]
        return np.asarray((session.get_tensor(port["index"]).astype(np.float32) - zero) * (scale or 1))

    return run


def sqnr(model: Model, task: Path) -> float:
    """Without the padded tokens."""
    signal = noise = 0.0
    for sample in (task / "evaluation").iterdir():
        inputs, (answer,) = stored_tensors(sample, "input"), stored_tensors(sample, "output")
        used = inputs[1] == 1 if len(inputs) > 1 else ...
        signal += np.sum(answer[used] ** 2)
        noise += np.sum((model(inputs) - answer)[used] ** 2)
    return float(10 * np.log10(signal / noise))


def error_beside(our_decibels: float, their_decibels: float) -> float:
    return 10 ** ((their_decibels - our_decibels) / 20)


def seconds_of(action: Callable[[], object]) -> float:
    """The processor time of all threads and child processes, which other load changes little."""
    before = sum(os.times()[:4])
    action()
    return sum(os.times()[:4]) - before


def layout_flags(task: Path) -> list[str]:
    """Pictures come with their channels last."""
    first, *_ = stored_tensors(next((task / "calibration").iterdir()), "input")
    return ["--nchw_to_nhwc_input_shape"] if first.ndim == 4 else []


@cache
def by_circlet(task: Path, kind: str) -> Quantized:
    flags = ["--target=ethos-u85", f"--quantize={kind}", f"--calibration={task / 'calibration'}", *layout_flags(task)]
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch, "model.tflite")
        seconds = seconds_of(partial(convert, task / "model.onnx", result, *flags, "--mute_warnings"))
        content = result.read_bytes()
    return Quantized(sqnr(in_litert(content), task), seconds, content)


@cache
def by_peer(task: Path, quantize: Callable[[Path, Sequence[Feed], Path], None]) -> Quantized:
    one_thread = patch.dict(os.environ, ORT_INTRA_OP_NUM_THREADS="1")  # Idle ones would spin, and count as its time.
    importlib.import_module("nncf")  # That is not to be timed.
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(sys.stderr), one_thread:
        result = Path(scratch, "model.onnx")
        seconds = seconds_of(partial(quantize, task / "model.onnx", calibration_feeds(task), result))
        return Quantized(sqnr(in_onnx_runtime(result), task), seconds)


def quantizing(name: str, setting: Setting) -> list[Result]:
    task, title = task_folder(name, setting.models), f"Quantizing {TASKS[name].title}"
    ours = by_circlet(task, "int8")
    peers = {"ONNX Runtime": by_peer(task, by_onnx_runtime), "NNCF": by_peer(task, by_nncf)}
    return [
        Result(title, peer, error_beside(ours.decibels, theirs.decibels), Goal(1, "error"), f"{ours}, and {theirs}")
        for peer, theirs in peers.items()
    ]


SERIES = [
    Series(
        {f"quantize/{name}": partial(quantizing, name) for name in ("resnet18", "dinov2_small", "minilm", "distilbert")}
    )
]
