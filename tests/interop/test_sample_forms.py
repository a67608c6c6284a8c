"""Samples as NumPy saves them, beside a folder that has one in each file."""

import re

import numpy as np
import pytest

from harness.cases import normal, text_case
from harness.tools import call_tool, convert, run_tool

X, Y = np.random.default_rng(0).integers(0, 200, (2, 12, 1, 2, 3)).astype(np.float32)
ONE_INPUT = "(float[{0},2,3] x) => (float[{0},2,3] z) {{ z = Mul(x, x) }}"
TWO_INPUTS = "(float[1,2,3] x, float[1,2,3] y) => (float[1,2,3] z) { z = Sub(x, y) }"


def quantized(model, data):
    return convert(model, model.parent, f"--quantize uint8 --calibration {data}").read_bytes()


def clean_folder(folder, *stacks):
    (folder / "clean").mkdir()
    for number, sample in enumerate(zip(*stacks, strict=True)):
        np.savez(folder / "clean" / f"{number}.npz", *sample)
    return folder / "clean"


@pytest.mark.parametrize(
    ("graph", "stacks", "save"),
    [
        (ONE_INPUT.format(1), [X], lambda path: np.savez(path, *X)),
        (ONE_INPUT.format(1), [X], lambda path: np.savez_compressed(path, images=X[:, 0].astype(np.uint8))),
        (ONE_INPUT.format(1), [X], lambda path: np.savez(path, np.asfortranarray(X.astype(">f2")))),
        (TWO_INPUTS, [X, Y], lambda path: np.savez_compressed(path, y=Y, x=X[:, 0])),
    ],
    ids=["unnamed", "bytes", "columns", "two stacks"],
)
def test_one_archive_is_as_good_as_a_folder(graph, stacks, save, tmp_path):
    model = text_case(tmp_path, graph, [stack[0] for stack in stacks]).model
    save(tmp_path / "all.npz")
    assert quantized(model, tmp_path / "all.npz") == quantized(model, clean_folder(tmp_path, *stacks))
    assert "on 12 of 12 inputs" in run_tool("value-test", model, model, "--data", tmp_path / "all.npz")


def test_a_lone_batch_is_split_for_a_dynamic_model(tmp_path):
    model = text_case(tmp_path, ONE_INPUT.format("n"), [X[0]]).model
    np.save(tmp_path / "all.npy", X[:, 0])
    assert quantized(model, tmp_path / "all.npy") == quantized(model, clean_folder(tmp_path, X))
    assert "on 1 of 1 inputs" in run_tool("value-test", model, model, "--data", tmp_path / "all.npy")
    fixed = convert(model, tmp_path, "--dim n=1")
    assert "on 12 of 12 inputs" in run_tool("value-test", model, fixed, "--data", tmp_path / "all.npy")


def test_no_array_is_dropped_in_silence(tmp_path):
    def told(graph, *arrays):
        model = text_case(tmp_path, graph, [X[0]] * graph.split("=>")[0].count("float")).model
        np.savez(tmp_path / "all.npz", *arrays)
        done = call_tool("value-test", model, model, "--data", tmp_path / "all.npz")
        return f"{done.returncode} {done.stderr.decode()}"

    assert re.match('0 .*not read as samples: array "arr_1"', told(ONE_INPUT.format(1), X[0], "cat"))
    assert re.match('2 .*arr_2: input "x" must be', told(ONE_INPUT.format(1), X[0], X[1], normal(5)))
    assert re.match("2 .*do not show which is for which", told(TWO_INPUTS, *X))


@pytest.mark.parametrize("tool", ["onnx2circle", "value-test", "expected", "circle-interpreter"])
def test_a_huge_array_of_the_wrong_shape_is_never_unpacked(tool, tmp_path):
    model, huge, out = text_case(tmp_path, ONE_INPUT.format(1), [X[0]]).model, tmp_path / "huge.npz", tmp_path / "out"
    np.savez_compressed(huge, x=np.zeros(20_000_000, np.uint8))
    # Whoever unpacks it to its end finds it damaged.
    packed = bytearray(huge.read_bytes())
    packed[-500] ^= 0xFF
    huge.write_bytes(packed)
    np.save(tmp_path / "x.npy", X[0])
    command = {
        "onnx2circle": ["onnx2circle", "--quantize=uint8", "--calibration", huge, model, out],
        "value-test": ["value-test", model, model, "--data", huge],
        "expected": ["value-test", model, "--data", tmp_path / "x.npy", "--expected", huge],
        "circle-interpreter": ["circle-interpreter", model, huge, out],
    }[tool]
    assert b"u8[20000000]" in call_tool(*command).stderr
