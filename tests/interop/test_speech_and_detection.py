"""What detectors and speech models need besides layers, and the flags that go with it."""

import numpy as np
import pytest

from harness.cases import normal, text_case
from harness.circle_file import CircleFile
from harness.runtimes import run_circlet, run_litert, run_onert, run_tflite
from harness.tools import call_tool, convert, run_tool

DETECTOR = """(float[1,40,4] raw, float[1,3,40] logits) => (int64[n,3] y) {
    boxes = Sigmoid(raw)
    scores = Sigmoid(logits)
    y = NonMaxSuppression(boxes, scores, most, overlap, least)
}"""


@pytest.fixture
def detector(tmp_path):
    constants = {"most": np.int64([5]), "overlap": np.float32([0.2]), "least": np.float32([0.8])}
    return text_case(tmp_path, DETECTOR, [normal(1, 40, 4), normal(1, 3, 40, seed=1)], constants=constants)


def test_padded_detections_are_the_best_and_come_with_a_count(detector, tmp_path):
    (found,) = detector.outputs
    best = np.sort(np.argsort(-detector.inputs[1][tuple(found.T)])[:4])
    for room, rows in ((20, found), (4, found[best])):
        converted = convert(detector.model, tmp_path, f"--target npu --max_detections {room}")
        padded, count = run_litert(converted, detector.inputs)
        assert count.tolist() == [len(rows)]
        np.testing.assert_array_equal(padded, np.pad(rows, ((0, room - len(rows)), (0, 0))))


def test_a_refusal_names_the_cut_that_works(detector, tmp_path):
    refusal = call_tool("onnx2circle", "--target=onert", detector.model, tmp_path / "m.circle").stderr.decode()
    assert "--outputs scores,boxes cuts the model before it" in refusal
    convert(detector.model, tmp_path, "--target onert --outputs scores,boxes")
    kept = convert(detector.model, tmp_path, "--keep_ops NonMaxSuppression")
    assert CircleFile(kept).operator_counts()["CUSTOM NonMaxSuppression"] == 1


NOISE = """(float[n] x) => (float[n] a, float[n] b, float[n] u) {
    a = RandomNormalLike<mean=1.0, scale=2.0>(x)
    b = RandomNormalLike<mean=1.0, scale=2.0>(x)
    u = RandomUniformLike<low=-1.0, high=3.0>(x)
}"""


@pytest.mark.parametrize("run", [run_tflite, run_circlet])
def test_noise_has_its_distribution_and_is_independent(run, tmp_path):
    case = text_case(tmp_path, NOISE, [normal(20_000)])
    a, b, u = run(convert(case.model, tmp_path, name="model.tflite"), case.inputs)
    measured = [a.mean(), a.std(), np.corrcoef(a, b)[0, 1], u.mean(), u.min(), u.max()]
    np.testing.assert_allclose(measured, [1, 2, 0, 1, -1, 3], atol=0.06)


def test_noise_of_a_computed_length_comes_from_a_longer_input(tmp_path):
    graph = """(float[5] x, bool[5] keep) => (float[n] y) {
        kept = Compress(x, keep)
        r = RandomNormalLike<scale=2.0>(kept)
        y = Add(kept, r)
    }"""
    x, keep, noise = normal(5), np.array([1, 0, 1, 1, 0], bool), normal(9, seed=1)
    case = text_case(tmp_path, graph, [x, keep])
    assert b"--random_inputs" in call_tool("onnx2circle", case.model, tmp_path / "m.circle").stderr
    (y,) = run_litert(convert(case.model, tmp_path, "--random_inputs"), [x, keep, noise])
    np.testing.assert_allclose(y, x[keep] + 2 * noise[:3], rtol=1e-6)


@pytest.mark.parametrize("length", [5, 8])
def test_dynamic_lengths_pass_through_a_vocoder(length, tmp_path):
    graph = """(float[1,2,t] x, float[1,2,u] z) => (float[1,2,n] y) {
        a = Add(x, z)
        b = ConvTranspose<strides=[3]>(a, w)
        c = Resize<mode="linear">(b, , twice)
        d = Conv<strides=[2], pads=[1,2]>(c, w)
        e = ConvTranspose<strides=[2], pads=[1,1]>(d, w)
        f = MaxPool<kernel_shape=[3], strides=[2]>(e)
        g = Resize(f, , twice)
        h = ConvTranspose<strides=[4], pads=[2,0]>(g, w)
        y = AveragePool<kernel_shape=[2]>(h)
    }"""
    constants = {"w": normal(2, 2, 4), "twice": np.float32([1, 1, 2])}
    case = text_case(tmp_path, graph, [normal(1, 2, length), normal(1, 2, length, seed=1)], constants=constants)
    case.check(run_tflite(convert(case.model, tmp_path, name="model.tflite"), case.inputs))


def test_onert_reduces_int64_along_a_dynamic_axis(tmp_path):
    graph = """(int64[2,n] x) => (int64[2,1] s, int64[2,1] m) {
        axes = Constant<value = int64[1] {1}>()
        s = ReduceSum(x, axes)
        m = ReduceMax<axes=[1]>(x)
    }"""
    x = np.array([[2**50 + 1, -3, 2**50 + 2, 77], [-(2**40), -(2**40) - 1, -(2**45), -(2**41)]])
    case = text_case(tmp_path, graph, [x])
    case.outputs = [x.sum(1, keepdims=True), x.max(1, keepdims=True)]
    case.check(run_onert(convert(case.model, tmp_path, "--target onert"), case.inputs))


def test_a_fixed_input_removes_a_branch(tmp_path):
    graph = """(float[2] x, bool[1] cached, float[2] scales) => (float[2] y) {
        y = If<then_branch = yes () => (float[2] a) { a = Mul(x, scales) },
               else_branch = no () => (float[2] b) { b = Neg(x) }>(cached)
    }"""
    case = text_case(tmp_path, graph, [normal(2), np.array([True]), np.float32([0.5, -2])])
    converted = convert(case.model, tmp_path, "--fix_input cached=true,scales=[0.5,-2]")
    assert CircleFile(converted).operator_counts() == {"MUL": 1}
    case.check(run_litert(converted, case.inputs[:1]))


def test_a_dimension_named_as_a_sum_follows_from_its_parts(tmp_path):
    graph = """(float[b,past] p, float[b,new] x, float[b,"past + new"] m) => (float[b,n] y) {
        c = Concat<axis=1>(p, x)  y = Mul(c, m)
    }"""
    case = text_case(tmp_path, graph, [normal(2, 3), normal(2, 1), normal(2, 4)])
    converted = convert(case.model, tmp_path, "--dim past=3 --input_shapes x[-1,1]")
    assert 'input  "m"  f32[b,4]' in run_tool("circle-inspect", converted)
    case.check(run_litert(converted, case.inputs))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_files_hold_tensors_by_name_or_in_order(save, tmp_path):
    case = text_case(tmp_path, "(float[3] b, float[3] a) => (float[3] y) { y = Sub(b, a) }", [normal(3), normal(3) * 2])
    save(tmp_path / "named.npz", a=case.inputs[1], b=case.inputs[0])
    save(tmp_path / "ordered.npz", *case.inputs)
    save(tmp_path / "right.npz", y=case.outputs[0])
    run_tool("value-test", case.model, "--data", tmp_path / "ordered.npz", "--expected", tmp_path / "right.npz")
    run_tool("circle-interpreter", case.model, tmp_path / "named.npz", tmp_path / "out.npy")
    case.check([np.load(tmp_path / "out.npy")])
    done = call_tool("circle-interpreter", case.model, tmp_path / "right.npz", tmp_path / "out.npy")
    assert b'it has no array "b", but only "y"' in done.stderr
