"""Valid graphs that LiteRT or onert would get wrong without a workaround. The answers are ONNX Runtime's."""

import numpy as np
import pytest

from harness.cases import normal, text_case
from harness.circle_file import CircleFile
from harness.runtimes import run_litert, run_onert
from harness.tools import call_tool, convert, run_tool

INF, LOWEST = np.float32(np.inf), np.finfo(np.float32).min
ON_LITERT = [("", False), ("--O0", False), ("--target npu", False), ("--O1", True)]


def check(case, folder, flags, *, two_steps=False):
    converted = convert(case.model, folder, flags, two_steps=two_steps)
    if "onert" in flags:
        run_tool("circle-inspect", "--check", "--target", "onert", converted)
    case.check((run_onert if "onert" in flags else run_litert)(converted, case.inputs))
    return converted


def ints(*values):
    return np.array(values, np.int64)


@pytest.mark.parametrize(("flags", "two_steps"), [*ON_LITERT, ("--target onert", False)])
def test_tests_see_infinities(flags, two_steps, tmp_path):
    graph = """(float[2,2] x, bool[2,2] keep, float[2,2] given, float[2,2] d) => (
        float[2,2] masked, float[2,2] by_input, float[2,2] finite_mask, float[2,2] inverse, bool[2,2] overflow,
        bool[2,2] undefined, bool[2,2] not_infinite, float[2,2] scaled) {
      bias = Where(keep, zero, minus)  s1 = Add(x, bias)  half = Div(s1, two)  p1 = Softmax(half)
      bad1 = IsNaN(p1)  masked = Where(bad1, zero, p1)
      s2 = Sub(x, given)  p2 = Softmax(s2)  bad2 = IsNaN(p2)  by_input = Where(bad2, zero, p2)
      low = Where(keep, zero, lowest)  s3 = Add(x, low)  p3 = Softmax(s3)
      bad3 = IsNaN(p3)  finite_mask = Where(bad3, zero, p3)
      r = Reciprocal(d)  r2 = Mul(r, quarter)  pole = IsInf(r2)  inverse = Where(pole, zero, r2)
      product = Mul(x, huge)  overflow = IsInf(product)
      q = Div(x, d)  difference = Sub(q, r)  undefined = IsNaN(difference)
      s4 = Add(d, low)  not_infinite = IsInf(s4)
      scaled = Mul(s1, quarter) }"""
    numbers = {"zero": 0, "two": 2, "quarter": 0.25, "minus": -INF, "lowest": LOWEST, "huge": 1e38}
    inputs = [
        np.float32([[1, 2], [3, 4]]),
        np.array([[True, False], [False, False]]),
        np.float32([[INF, INF], [0, INF]]),
        np.float32([[4, 0], [-0.0, 1]]),
    ]
    case = text_case(tmp_path, graph, inputs, constants={name: np.float32(x) for name, x in numbers.items()})
    check(case, tmp_path, flags, two_steps=two_steps)


def test_attention_sees_a_row_that_a_sum_of_masks_hides(tmp_path):
    graph = """(float[1,1,2,4] x, bool[2,2] keep, float[2,2] positions) => (float[1,1,2,4] y) {
      mask = Where(keep, zero, minus)  bias = Add(mask, positions)  y = Attention(x, x, x, bias) }"""
    inputs = [normal(1, 1, 2, 4), np.array([[False, False], [True, True]]), normal(2, 2)]
    case = text_case(tmp_path, graph, inputs, constants={"zero": np.float32(0), "minus": -INF}, opset=23)
    case.outputs[0][0, 0, 0] = 0  # as ONNX defines a query that sees no key
    check(case, tmp_path, "")


@pytest.mark.parametrize(("flags", "two_steps"), ON_LITERT)
def test_litert_keeps_what_is_read_through_another_view(flags, two_steps, tmp_path):
    graph = """(float[4] x) => (float[2,2] y1, float[4] y2, float[2,2] y3, float[1,4] y4) {
      r = Abs(x)  a = Mul(r, two)  b = Reshape(a, wide)  c = Squeeze(b, first)  d = Add(c, k)  y1 = Abs(d)  y2 = Neg(a)
      e = Exp(x)  f = Unsqueeze(e, first)  g = Reshape(f, square)  h = Sub(g, k)  y3 = Abs(h)  y4 = Neg(f) }"""
    constants = {"two": np.float32(2), "k": normal(2), "wide": ints(1, 2, 2), "square": ints(2, 2), "first": ints(0)}
    check(text_case(tmp_path, graph, [normal(4)], constants=constants), tmp_path, flags, two_steps=two_steps)


@pytest.mark.parametrize("flags", ["", "--O0", "--target npu"])
def test_forms_for_the_tools_of_one(flags, tmp_path):
    graph = """(int32[6] a, int32[6] b, bool[2,1] rows, bool[1,3] columns, int64[2,2] at, float[3,3] x, bool c) => (
        int32[6] larger, int32[6] negated, int32[1] total, bool[2,3] both, float[2] picked,
        int32[8] padded, float[1] z) {
      larger = Max(a, b)  negated = Neg(b)  total = ReduceSum(b)  both = And(rows, columns)  picked = GatherND(x, at)
      padded = Pad(a, pads)
      z = If<then_branch = t () => (float[1] u) { u = Constant<value_floats = [1.0]>() },
             else_branch = e () => (float[1] v) { v = Constant<value_floats = [2.0]>() }>(c) }"""
    inputs = [
        np.int32([2**31 - 1, -(2**31), 2**24 + 1, -7, 7, 0]),
        np.int32([-5, 5, 2**24, 2, -2, 3]),
        np.array([[True], [False]]),
        np.array([[True, False, True]]),
        ints([2, 1], [0, 2]),
        normal(3, 3),
        np.array(False),
    ]
    converted = check(text_case(tmp_path, graph, inputs, constants={"pads": ints(1, 1)}), tmp_path, flags)
    assert not CircleFile(converted).operator_counts().keys() & {"MAXIMUM", "NEG", "SUM", "PAD"}
    run_tool("circle-inspect", "--check", "--target", "one", converted)


def test_a_gap_is_written_with_a_notice_and_fails_the_check(tmp_path):
    graph = "(float[2,5] x, int64[1] k) => (float[2,?] y, int64[2,?] i) { y, i = TopK(x, k) }"
    case = text_case(tmp_path, graph, [normal(2, 5), ints(3)])
    done = call_tool("onnx2circle", case.model, tmp_path / "model.circle")
    assert done.stderr.count(b"(TOPK_V2): ONE's interpreter does not take this operator") == 1
    case.check(run_litert(tmp_path / "model.circle", case.inputs))
    listed = call_tool("circle-inspect", "--check", "--target", "one", tmp_path / "model.circle")
    assert listed.returncode == 1
    assert b"ONE's interpreter" in listed.stdout
    assert b"ONE's compiler" not in listed.stdout


def test_mask_value(tmp_path):
    graph = """(float[2,3] x, bool[2,3] keep, float[2,3] m) => (
        float[2,3] y1, float[2,3] y2, float[2,3] y3, float[2,3] kept, float[2,3] sharp) {
      s1 = Where(keep, x, minus)  y1 = Softmax(s1)
      hidden = Sub(one, m)  bias = Mul(hidden, lowest)  s2 = Add(x, bias)  y2 = Softmax(s2)
      s3 = Add(x, causal)  y3 = Softmax(s3)
      kept = Where(keep, x, large)
      small = Tanh(x)  tiny = Div(small, large)  s4 = Mul(tiny, large)  s5 = Add(s4, x)  sharp = Softmax(s5) }"""
    keep = np.array([[True, False, True], [False, True, False]])
    numbers = {"one": 1, "minus": -INF, "lowest": LOWEST, "large": -1e5, "causal": [[0, -1e9, -1e9], [0, 1, -1e9]]}
    constants = {name: np.float32(x) for name, x in numbers.items()}
    case = text_case(tmp_path, graph, [normal(2, 3), keep, np.float32(keep)], constants=constants)
    assert b"--mask_value" in call_tool("onnx2circle", case.model, tmp_path / "plain.circle").stderr
    done = call_tool("onnx2circle", "--mask_value=-100", case.model, tmp_path / "model.circle")
    assert done.stderr.count(b"in 1 constant") == 3
    assert b"quantizer" not in done.stderr
    case.check(run_litert(tmp_path / "model.circle", case.inputs))


@pytest.mark.parametrize("condition", [True, False])
def test_control_flow_on_onert(condition, tmp_path):
    graph = """(float[N] x, bool c, int64 steps) => (float[N] chosen, float[1] total, float[N] looped) {
      t = Abs(x)  e = Exp(t)  u = Sqrt(e)
      chosen = If<then_branch = a () => (float[N] r) { r = Sub(t, u) },
                  else_branch = b () => (float[N] q) { q = Mul(t, e) }>(c)
      uneven = If<then_branch = f () => (float[?] r2) { r2 = Neg(x) },
                  else_branch = g () => (float[?] q2) { q2 = Concat<axis=0>(x, t) }>(c)
      total = ReduceSum(uneven)
      looped = Loop<body = h (int64 i, bool on, float[N] s) => (bool still, float[N] next) {
        still = Identity(on)  scaled = Mul(s, u)  next = Add(scaled, e) }>(steps, , t) }"""
    case = text_case(tmp_path, graph, [normal(4), np.array(condition), np.array(3 * condition)])
    check(case, tmp_path, "--target onert")


def test_shapes_on_onert(tmp_path):
    graph = """(float[N,1,2,2] x, int64[1] end, float[T,2,4] sequence) => (
        float[N,4,1,1] deep, int64[4] shape, float[N,2,2,2] convolved, float[?,1,2,2] joined, float[1,2,3] state,
        float[2] k1, float[2] k2, float[3] j1, float[3] j2, int64[4] none) {
      deep = SpaceToDepth<blocksize=2>(x)
      head = Slice(x, zero, end)  shape = Shape(head)
      past = Add(end, end)  tail = Slice(x, past, far)  none = Shape(tail)
      convolved = Conv<pads=[0,0,1,1]>(x, filter)
      nothing = Slice(x, two, far)  joined = Concat<axis=0>(nothing, x)
      all, state = RNN<hidden_size=3>(sequence, w, r)
      k1 = Identity(k)  k2 = Identity(k)  j1 = Identity(j)  j2 = Identity(j) }"""
    constants = {"zero": ints(0), "two": ints(2), "far": ints(99), "filter": normal(2, 1, 2, 2)}
    constants |= {"w": normal(1, 3, 4), "r": normal(1, 3, 3), "k": normal(2), "j": normal(3)}
    case = text_case(tmp_path, graph, [normal(2, 1, 2, 2), ints(1), normal(3, 2, 4)], constants=constants)
    check(case, tmp_path, "--target onert")


@pytest.mark.parametrize(("scale", "result_scale"), [(2.0**110, 2.0**110), (1, 2.0**30)])
def test_extreme_scales_on_onert(scale, result_scale, tmp_path):
    graph = """(float[4] x) => (float[4] y) {
      q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)  twice = Add(a, a)
      r = QuantizeLinear(twice, t, z)  y = DequantizeLinear(r, t, z) }"""
    constants = {"s": np.float32(scale), "t": np.float32(result_scale), "z": np.uint8(128)}
    case = text_case(tmp_path, graph, [np.float32([1, 5, -7, 20]) * np.float32(scale)], constants=constants)
    check(case, tmp_path, "--target onert")


def test_onert_refuses_an_empty_input(tmp_path):
    graph = "(float[0] past, float[2] x) => (float[2] y) { y = Concat<axis=0>(past, x) }"
    case = text_case(tmp_path, graph, [normal(0), normal(2)])
    done = call_tool("onnx2circle", "--target", "onert", case.model, tmp_path / "model.circle")
    assert b'input "past": the target does not take a dimension of 0' in done.stderr


def test_quantized_tensor_of_rank_5_for_an_npu(tmp_path):
    graph = """(float[1,4,1,2] x) => (float[1,4,1,2] y) {
      r = Reshape(x, apart)  q = QuantizeLinear(r, s, z)  a = DequantizeLinear(q, s, z)
      t = Transpose<perm=[0,2,1,3,4]>(a)  p = QuantizeLinear(t, s, z)  b = DequantizeLinear(p, s, z)
      y = Reshape(b, whole) }"""
    constants = {"s": np.float32(0.125), "z": np.int8(0), "apart": ints(1, 2, 2, 1, 2), "whole": ints(1, 4, 1, 2)}
    check(text_case(tmp_path, graph, [normal(1, 4, 1, 2)], constants=constants), tmp_path, "--target npu")
