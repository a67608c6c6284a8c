"""TFLite files, on stock LiteRT with its default delegate."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from harness.cases import normal, stored_case, text_case
from harness.circle_file import CircleFile, TensorType
from harness.runtimes import run_circlet, run_tflite
from harness.tools import ROOT, call_tool, convert, run_tool

ENCODER = ROOT / "res/encoder"


def to_tflite(case, folder, flags=""):
    return convert(case.model, folder, flags, name="model.tflite")


def versions(path):
    return dict(line.split(",") for line in run_tool("circle-inspect", "--op_version", path).split())


def test_the_signature_has_the_names_of_the_ports(tmp_path):
    case = text_case(tmp_path, "(float[2] b, float[2] a) => (float[2] z) { z = Sub(b, a) }", [normal(2), normal(2) * 3])
    runner = Interpreter(str(to_tflite(case, tmp_path))).get_signature_runner("serving_default")
    case.check([runner(b=case.inputs[0], a=case.inputs[1])["z"]])


def test_operators_that_one_lacks_stay_whole_and_have_their_versions(tmp_path):
    graph = """(float[1,6,5,5] x, int64[2,2] i) => (float[2,3,3] y) {
        c = Conv<group=2>(x, w)
        u = Ceil(c)
        y = GatherND(u, i)
    }"""
    inputs = [np.round(normal(1, 6, 5, 5) * 4), np.array([[0, 3], [0, 1]])]
    case = text_case(tmp_path, graph, inputs, constants={"w": np.round(normal(4, 3, 3, 3) * 8) / 8})
    converted = to_tflite(case, tmp_path)
    assert CircleFile(converted).operator_counts()["CONV_2D"] == 1
    assert versions(converted).items() >= {"CONV_2D": "6", "CEIL": "1", "GATHER_ND": "1"}.items()
    case.check(run_tflite(converted, case.inputs))
    case.check(run_circlet(converted, case.inputs))


def test_every_tool_reads_it_and_it_becomes_circle_again(tmp_path):
    case = stored_case(ENCODER)
    converted = to_tflite(case, tmp_path)
    case.check(run_tflite(converted, case.inputs))
    run_tool("value-test", case.model, converted)
    run_tool("circle-inspect", "--check", "--target", "litert", converted)
    run_tool("circle2circle", converted, tmp_path / "copy.tflite")
    assert (tmp_path / "copy.tflite").read_bytes() == converted.read_bytes()
    run_tool("circle2circle", "--target", "npu", converted, tmp_path / "npu.circle")
    assert CircleFile(tmp_path / "npu.circle").operator_counts()["INSTANCE_NORM"] == 5


@pytest.mark.parametrize("flags", ["--target=npu", "--keep_norms"])
def test_what_only_circle_has_is_refused(flags, tmp_path):
    done = call_tool("onnx2circle", flags, ENCODER / "model.onnx", tmp_path / "model.tflite")
    assert b"TFLite has no such operator" in done.stderr
    assert not (tmp_path / "model.tflite").exists()


def test_xnnpack_keeps_special_values(tmp_path):
    graph = """(float[4] x) => (float[4] e, float[4] l, float[4] r) {
        e = Exp(x)  l = Log(x)  s = Sqrt(x)  r = Reciprocal(s)
    }"""
    case = text_case(tmp_path, graph, [np.array([np.nan, np.inf, 0, 2], np.float32)])
    case.check(run_tflite(to_tflite(case, tmp_path), case.inputs))


@pytest.mark.parametrize(
    ("factors", "coordinates", "is_fused"),
    [([2, 2], "asymmetric", True), ([2, 2], "half_pixel", True), ([2, 3], "asymmetric", False)],
)
def test_doubled_pixels_are_convolved_once(factors, coordinates, is_fused, tmp_path):
    rounding = "floor" if coordinates == "asymmetric" else "round_prefer_ceil"
    graph = f"""(float[2,3,5,4] x) => (float[2,6,h,w] y) {{
        large = Resize<coordinate_transformation_mode="{coordinates}", nearest_mode="{rounding}">(x, , scales)
        sums = Conv<pads=[1,1,1,1]>(large, filters, bias)
        y = Relu(sums)
    }}"""
    constants = {"scales": np.float32([1, 1, *factors]), "filters": normal(6, 3, 3, 3), "bias": normal(6)}
    case = text_case(tmp_path, graph, [normal(2, 3, 5, 4)], constants=constants)
    path = to_tflite(case, tmp_path)
    assert CircleFile(path).operator_counts()["DEPTH_TO_SPACE"] == is_fused
    for delegates in (True, False):
        case.check(run_tflite(path, case.inputs, delegates=delegates))


def test_io_type_leaves_no_int64(tmp_path):
    graph = """(int64[2,3] ids, int64[2,3] mask) => (float[2,3,4] y, int64[2,3] best) {
        one = Constant<value = int64 {1}>()
        positions = CumSum(mask, one)
        shifted = Add(ids, positions)
        y = Gather(table, shifted)
        best = ArgMax<axis=2, keepdims=0>(y)
    }"""
    inputs = [np.array([[0, 5, 2], [4, 1, 3]]), np.array([[1, 1, 0], [1, 0, 0]])]
    case = text_case(tmp_path, graph, inputs, constants={"table": normal(9, 4)})
    converted = to_tflite(case, tmp_path, "--io_type int32 --verify")
    assert TensorType.INT64 not in {tensor.type for tensor in CircleFile(converted).main.tensors}
    y, best = run_tflite(converted, [array.astype(np.int32) for array in inputs])
    case.check([y, best.astype(np.int64)])
