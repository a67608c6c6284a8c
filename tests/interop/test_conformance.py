"""ONNX's own operator tests. Each is refused by name, or right on Circlet's interpreter, LiteRT and ONNX Runtime."""

import multiprocessing
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness.node_tests import node_tests
from harness.onnx_files import run_onnx
from harness.runtimes import run_circlet, run_litert, run_tflite
from harness.tools import ROOT, run_tool

# A ratchet: raise it whenever more tests convert.
AT_LEAST, AT_LEAST_AS_ONNX = 1613, 1602
# Of each output's largest finite value.
TOLERANCE, FLOAT16_TOLERANCE = 1e-3, 1e-2


def circle_of(case):
    return case.model.with_suffix(".circle")


def in_parallel(work, items):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(work, items))


def converts(case, suffix=".circle"):
    command = [ROOT / "build/bin/onnx2circle", case.model, case.model.with_suffix(suffix)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    names_its_cause = any(word in done.stderr for word in ('node "', 'input "', 'output "'))
    assert done.returncode == 0 or (done.returncode == 1 and names_its_cause), (case.model.stem, done)
    return done.returncode == 0


def mismatch(case, run):
    """None if `run` gives the right outputs."""
    is_half = any(value.dtype == np.float16 for value in case.inputs + case.outputs)
    try:
        case.check(run(circle_of(case), case.inputs), FLOAT16_TOLERANCE if is_half else TOLERANCE)
    except (AssertionError, RuntimeError, ValueError) as error:
        return f"{case.model.stem}: {' '.join(str(error).split())[:200]}"
    return None


def run_as_tflite(circle, inputs):
    run_tool("onnx2circle", circle.with_suffix(".onnx"), circle.with_suffix(".tflite"))
    return run_tflite(circle.with_suffix(".tflite"), inputs)


def report_litert_mismatches(cases, run, pipe):
    for case in cases:
        pipe.send(mismatch(case, run))


def litert_mismatches(cases, run):
    """One child process runs them all. If LiteRT aborts it, another goes on from the next case."""
    mismatches = []
    while len(mismatches) < len(cases):
        reader, writer = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("spawn").Process(
            target=report_litert_mismatches, args=(cases[len(mismatches) :], run, writer)
        )
        child.start()
        writer.close()
        try:
            while len(mismatches) < len(cases):
                mismatches.append(reader.recv())
        except EOFError:
            mismatches.append(f"{cases[len(mismatches)].model.stem}: LiteRT aborted")
        child.join()
    return mismatches


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    cases = node_tests(tmp_path_factory.mktemp("node_tests"))
    return [case for case, done in zip(cases, in_parallel(converts, cases), strict=True) if done]


def test_the_count_does_not_fall(converted):
    print(f"{len(converted)} convert")
    assert len(converted) >= AT_LEAST


def test_all_are_right_on_the_interpreter(converted):
    mismatches = in_parallel(lambda case: mismatch(case, run_circlet), converted)
    assert not any(mismatches), "\n".join(filter(None, mismatches))


@pytest.mark.parametrize("run", [run_litert, run_as_tflite])
def test_all_are_right_on_litert(converted, run):
    mismatches = litert_mismatches(converted, run)
    assert not any(mismatches), "\n".join(filter(None, mismatches))


def test_all_are_right_when_written_as_onnx(converted):
    written = in_parallel(lambda case: converts(case, ".out.onnx"), converted)
    cases = [case for case, done in zip(converted, written, strict=True) if done]
    mismatches = [mismatch(case, lambda path, x: run_onnx(path.with_suffix(".out.onnx"), x)) for case in cases]
    assert not any(mismatches), "\n".join(filter(None, mismatches))
    assert len(cases) >= AT_LEAST_AS_ONNX
