"""Each contender sets a model up once and gives a function that times one round."""

import re
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent
RUNS_PER_ROUND = 50

Array = NDArray[np.float32]
# Returns the median time of one run in milliseconds, and the first output.
Round = Callable[[], tuple[float, Array]]


def run_tool(name: str, *arguments: object) -> str:
    command = [str(part) for part in (ROOT / "build" / "bin" / name, *arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def circlet(model: Path, flags: Sequence[str], inputs: Sequence[Array], threads: int, scratch: Path) -> Round:
    converted = scratch / "model.circle"
    run_tool("onnx2circle", *flags, model, converted)
    for index, array in enumerate(inputs):
        array.tofile(scratch / f"in{index}")

    def one_round() -> tuple[float, Array]:
        options = ("--threads", threads, "--repeat", RUNS_PER_ROUND)
        report = run_tool("circle-interpreter", converted, scratch / "in", scratch / "out", *options)
        (median,) = re.findall(r"median (\S+) ms", report)
        return float(median), np.fromfile(scratch / "out0", np.float32)

    return one_round


def onnx_runtime(model: Path, inputs: Sequence[Array], threads: int) -> Round:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    # With its inputs and outputs bound, a timed run neither allocates nor copies them.
    binding = session.io_binding()
    feeds = {port.name: array for port, array in zip(session.get_inputs(), inputs, strict=True)}
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    outputs = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in session.run(None, feeds)]
    for port, output in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_ortvalue_output(port.name, output)

    def one_run() -> float:
        start = time.perf_counter()
        session.run_with_iobinding(binding)
        return (time.perf_counter() - start) * 1000

    return lambda: (statistics.median(one_run() for _ in range(RUNS_PER_ROUND)), outputs[0].numpy().ravel())
