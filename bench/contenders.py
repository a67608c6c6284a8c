"""Each function sets one program up for a job, and returns a contender that checks its result after every turn."""

import re
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onert
import onnxruntime
from ai_edge_litert import interpreter as litert
from numpy.typing import NDArray

from bench.contest import Contender

ROOT = Path(__file__).resolve().parent.parent
BIN = ROOT / "build" / "bin"

Array = NDArray[Any]


@dataclass(frozen=True)
class Job:
    """The inputs of a model with one output, and the right answer."""

    inputs: Sequence[Array]
    answer: Array
    tolerance: float = 1e-4  # Of the answer's range.

    def check(self, output: Array) -> None:
        error = np.abs(output.reshape(self.answer.shape) - self.answer).max()
        allowed = self.tolerance * np.ptp(self.answer)
        if not error <= allowed:
            raise AssertionError(f"an output is off by {error:.3g}, where {allowed:.3g} is allowed")


def run(*command: object) -> str:
    return subprocess.run([str(part) for part in command], check=True, stdout=subprocess.PIPE, text=True).stdout


def convert(model: Path, result: Path, *flags: str) -> dict[str, int]:
    """Returns what onnx2circle counts in the result, such as its "operators" and "transposes"."""
    report = run(BIN / "onnx2circle", *flags, model, result)
    return {name: int(count) for name, count in re.findall(r"^(\w+) +\d+ +(\d+)$", report, re.MULTILINE)}


def timed(action: Callable[[], Any], check: Callable[[Any], object] = lambda _: None) -> Contender:
    """`check` gets what the last action of a turn returned."""

    def turn(runs: int) -> float:
        times = []
        for _ in range(runs):
            result = None  # Its memory is free for the next one.
            start = time.perf_counter()
            result = action()
            times.append(time.perf_counter() - start)
        check(result)
        return statistics.median(times)

    return turn


def circle_interpreter(model: Path, job: Job, *flags: object) -> Contender:
    for position, array in enumerate(job.inputs):
        array.tofile(f"{model}.in{position}")

    def turn(runs: int) -> float:
        report = run(BIN / "circle-interpreter", model, f"{model}.in", f"{model}.out", "--repeat", runs, *flags)
        job.check(np.fromfile(f"{model}.out0", np.float32))
        (milliseconds,) = re.findall(r"median (\S+) ms", report)
        return float(milliseconds) / 1000

    return turn


def session_options() -> onnxruntime.SessionOptions:
    """On AVX2 without VNNI, ONNX Runtime's default int8 kernels saturate: ResNet-18 keeps 15 dB in place of 24."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    return options


def onnx_runtime(model: Path, job: Job, threads: int = 1) -> Contender:
    options = session_options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    # With its inputs and its output bound, a timed run neither allocates nor copies them.
    binding = session.io_binding()
    inputs, output = [aligned_copy(array) for array in job.inputs], aligned_copy(np.zeros_like(job.answer))
    for port, array in zip(session.get_inputs(), inputs, strict=True):
        binding.bind_cpu_input(port.name, array)
    binding.bind_ortvalue_output(session.get_outputs()[0].name, onnxruntime.OrtValue.ortvalue_from_numpy(output))
    return timed(lambda: session.run_with_iobinding(binding), lambda _: job.check(output))


def on_onert(model: Path, job: Job) -> Contender:
    session = onert.infer.session(str(model))
    return timed(lambda: session.infer(list(job.inputs)), lambda outputs: job.check(outputs[0]))


def on_litert(model: Path, job: Job) -> Contender:
    """On one thread, with the default delegate."""
    session = litert.Interpreter(str(model), num_threads=1)
    session.allocate_tensors()
    for port, array in zip(session.get_input_details(), job.inputs, strict=True):
        session.set_tensor(port["index"], array)
    return timed(session.invoke, lambda _: job.check(session.get_tensor(session.get_output_details()[0]["index"])))


def memcpy(array: Array) -> Contender:
    source, target = aligned_copy(array), aligned_copy(np.zeros_like(array))
    return timed(lambda: np.copyto(target, source), lambda _: Job([], array).check(target))


def channels_last(array: Array) -> Array:
    return np.ascontiguousarray(np.moveaxis(array, 1, -1)) if array.ndim == 4 else array


def aligned_copy(array: Array) -> Array:
    """It starts on a page. NumPy aligns to 16 bytes only, which would slow a peer's vector loads."""
    page = 4096
    room = np.empty(array.nbytes + page, np.uint8)
    start = -room.ctypes.data % page
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
