"""Converts random graphs in each way, runs the files, and compares the results with ONNX Runtime's."""

import argparse
import multiprocessing
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx

from harness.cases import TOLERANCE
from harness.onnx_files import run_onnx
from harness.random_graphs import random_graph
from harness.runtimes import _infer_on_onert, run_circlet, run_litert, run_tflite
from harness.tools import ROOT, call_tool

RUN_SECONDS = 20


@dataclass
class Setting:
    flags: str
    run: Callable
    second_step: str | None = None
    """The flags for circle2circle, if it runs."""
    may_refuse: bool = False
    needs_static_shapes: bool = False
    suffix: str = ".circle"


SETTINGS = {
    "default": Setting("", run_litert),
    "O0": Setting("--O0", run_litert),
    "two_steps": Setting("--O0", run_litert, second_step="--O1"),
    "interpreter": Setting("", run_circlet),
    "npu": Setting("--target npu", run_litert, may_refuse=True, needs_static_shapes=True),
    "litert": Setting("--target litert", run_tflite, suffix=".tflite"),
    "onnx": Setting("", run_onnx, suffix=".onnx"),
    "short": Setting(
        f"--target {ROOT}/tests/interop/short.toml", run_litert, may_refuse=True, needs_static_shapes=True
    ),
    "onert": Setting("--target onert", _infer_on_onert, may_refuse=True),
}


class Sandbox:
    """A process for the runtimes, which may abort or hang. It is replaced when they do."""

    def __enter__(self):
        self.pool = multiprocessing.get_context("spawn").Pool(1)
        return self

    def __exit__(self, *_):
        self.pool.terminate()

    def call(self, function, *arguments):
        try:
            return self.pool.apply_async(function, arguments).get(RUN_SECONDS)
        except multiprocessing.TimeoutError:
            self.__exit__()
            self.__enter__()
            raise RuntimeError("the runtime aborted or hung") from None


def conversion_error(graph, setting, source, result):
    flags = setting.flags.split()
    if setting.needs_static_shapes and graph.dims:
        flags += ["--dim", ",".join(f"{name}={size}" for name, size in graph.dims.items())]
    first = result if setting.second_step is None else result.with_suffix(".first.circle")
    done = call_tool("onnx2circle", *flags, source, first)
    if done.returncode == 0 and setting.second_step is not None:
        done = call_tool("circle2circle", *setting.second_step.split(), first, result)
    return done if done.returncode else None


def check_results(graph, results):
    for result, right, step in zip(results, graph.outputs, graph.steps, strict=True):
        allowed = step + TOLERANCE * (np.abs(right).max() or 1) if right.dtype.kind == "f" else 0
        np.testing.assert_allclose(result, right, rtol=0, atol=allowed, strict=True)


def try_setting(graph, setting, source, result, sandbox):
    """Returns "right" or "refused", and raises on anything else."""
    if failed := conversion_error(graph, setting, source, result):
        is_refusal = failed.returncode == 1 and b"internal error" not in failed.stderr
        assert is_refusal and setting.may_refuse, f"status {failed.returncode}: {failed.stderr.decode()}"
        return "refused"
    check_results(graph, sandbox.call(setting.run, result, graph.inputs))
    return "right"


def fuzz(seeds, folder):
    """Counts the outcomes by setting and prints each failure, whose files stay in `folder`/SEED."""
    outcomes = {name: Counter() for name in SETTINGS}
    with Sandbox() as sandbox:
        for seed in seeds:
            graph, source, has_failed = random_graph(seed), folder / str(seed) / "model.onnx", False
            data = source.parent / "test_data_set_0"
            shutil.rmtree(source.parent, ignore_errors=True)
            data.mkdir(parents=True)
            onnx.save(graph.model, source)
            for kind, arrays in (("input", graph.inputs), ("output", graph.outputs)):
                for position, array in enumerate(arrays):
                    onnx.save_tensor(onnx.numpy_helper.from_array(array), data / f"{kind}_{position}.pb")
            for name, setting in SETTINGS.items():
                try:
                    outcome = try_setting(graph, setting, source, source.with_name(name + setting.suffix), sandbox)
                except (AssertionError, RuntimeError, ValueError, subprocess.TimeoutExpired) as error:
                    outcome, has_failed = "failed", True
                    print(f"{source.parent}, {name}: {' '.join(str(error).split())[:300]}", flush=True)
                outcomes[name][outcome] += 1
            if not has_failed:
                shutil.rmtree(source.parent)
    return outcomes


def main():
    parser = argparse.ArgumentParser(prog="./dev fuzz graphs", description=__doc__)
    parser.add_argument("first_seed", type=int, nargs="?", default=1000)
    parser.add_argument("count", type=int, nargs="?", default=5000)
    arguments = parser.parse_args()
    outcomes = fuzz(range(arguments.first_seed, arguments.first_seed + arguments.count), ROOT / "build/fuzz/graphs")
    for name, counts in outcomes.items():
        print(f"{name}: {counts['right']} right, {counts['refused']} refused, {counts['failed']} failed")
    return int(any(counts["failed"] for counts in outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
