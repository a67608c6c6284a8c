"""Our quantizer beside ONNX Runtime's and NNCF: the SQNR on samples that none has seen, and the time to quantize."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from ai_edge_litert import interpreter as litert
from onnxruntime import quantization

from bench.contenders import Array, convert, session_options
from bench.contest import Goal, Result, Series, Setting, compare
from bench.networks import stored_tensors
from bench.tasks import TASKS, task_folder

Feed = dict[str, Array]
Model = Callable[[Sequence[Array]], Array]


def calibration_feeds(task: Path) -> list[Feed]:
    names = [port.name for port in onnx.load(task / "model.onnx").graph.input]
    samples = sorted((task / "calibration").iterdir())
    return [dict(zip(names, stored_tensors(sample, "input"), strict=True)) for sample in samples]


def by_onnx_runtime(source: Path, feeds: Sequence[Feed], result: Path, **options: object) -> None:
    class Reader:
        get_next = staticmethod(partial(next, iter(feeds), None))

    logging.disable(logging.WARNING)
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


def in_litert(path: Path) -> Model:
    session = litert.Interpreter(str(path))
    session.allocate_tensors()

    def run(inputs: Sequence[Array]) -> Array:
        for port, array in zip(session.get_input_details(), inputs, strict=True):
            session.set_tensor(port["index"], array.astype(port["dtype"]))
        session.invoke()
        return np.asarray(session.get_tensor(session.get_output_details()[0]["index"]))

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


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def quantizing(name: str, setting: Setting) -> list[Result]:
    import nncf  # noqa: F401 (its import is not to be timed)

    task, title = task_folder(name, setting.models), f"Quantizing {TASKS[name].title}"
    source, feeds, converted = task / "model.onnx", calibration_feeds(task), setting.scratch / "ours.tflite"
    flags = ["--target=ethos-u85", "--quantize=int8", f"--calibration={task / 'calibration'}", "--mute_warnings"]
    our_time = seconds_of(partial(convert, source, converted, *flags, "--input_type=float32", "--output_type=float32"))
    ours = sqnr(in_litert(converted), task)
    results = []
    for peer, quantize in (("ONNX Runtime", by_onnx_runtime), ("NNCF", by_nncf)):
        with contextlib.redirect_stdout(sys.stderr):
            their_time = seconds_of(partial(quantize, source, feeds, setting.scratch / "peer.onnx"))
        theirs = sqnr(in_onnx_runtime(setting.scratch / "peer.onnx"), task)
        detail = f"{ours:.1f} dB in {our_time:.1f} s, and {theirs:.1f} dB in {their_time:.1f} s"
        results.append(Result(title, peer, 10 ** ((theirs - ours) / 20), Goal(1, "error"), detail))
    return [*results, compare(title, "NNCF", [our_time], [their_time], Goal(1, "time"))]


SERIES = [Series({f"quantize/{name}": partial(quantizing, name) for name in TASKS})]
