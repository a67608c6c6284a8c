"""The targets' tables, judged from outside: single operators at every type and rank, with NumPy's answers.

The nodes stand side by side in one file, which circle2circle makes legal and a runtime runs.
"""

import numpy as np
import pytest

from harness.cases import Case, normal, text_case
from harness.circle_file import CircleFile
from harness.runtimes import run_litert, run_onert, run_tflite
from harness.side_by_side import SideBySide
from harness.single_nodes import OPERATORS, draw
from harness.tools import convert, run_tool

ON_ONERT = {"float32", "int32", "int64", "bool"}
SIZES = (2, 3, 2, 3, 2, 2, 3)


def fits_onert(node):
    ports = [value for value in (*node.operands, *node.results) if isinstance(value, np.ndarray | np.generic)]
    return all(port.dtype.name in ON_ONERT and port.ndim <= 6 for port in ports)


def nodes_of(name, ranks):
    """The first type at each of `ranks`, and the others at a low and a high one."""
    (first, *others), min_rank, make = OPERATORS[name]
    kinds = [(first, rank) for rank in ranks] + [(dtype, rank) for dtype in others for rank in (2, 5) if rank in ranks]
    with np.errstate(over="ignore"):
        return [(name, make(draw(dtype, SIZES[:rank]))) for dtype, rank in kinds if rank >= min_rank]


def check_on_runtime(nodes, target, folder, *, dynamic_batch=False):
    nodes = [(name, node) for name, node in nodes if target != "onert" or fits_onert(node)]
    source, legal = (
        SideBySide(nodes, dynamic_batch=dynamic_batch),
        folder / ("legal.tflite" if target == "litert" else "legal.circle"),
    )
    source.write(folder / "source.circle")
    run_tool("circle2circle", "--target", target, folder / "source.circle", legal)
    results = {"onert": run_onert, "litert": run_tflite}.get(target, run_litert)(legal, source.inputs)
    mismatches = []
    for result, (name, right) in zip(results, source.outputs, strict=True):
        try:
            Case(legal, [], [right]).check([result])
        except AssertionError:
            mismatches.append(f"{name} with a result {right.dtype}{list(right.shape)}")
    assert not mismatches


@pytest.mark.parametrize(
    ("target", "ranks"), [("one", range(8)), ("onert", range(7)), ("npu", (5, 6)), ("litert", range(8))]
)
def test_operators_at_every_type_and_rank(target, ranks, tmp_path):
    check_on_runtime([node for name in OPERATORS for node in nodes_of(name, ranks)], target, tmp_path)


def test_open_batch_on_litert(tmp_path):
    """Three unrelated dynamic dimensions that broadcast leave SELECT_V2 no axes to merge."""
    names = [name for name in OPERATORS if name != "DYNAMIC_UPDATE_SLICE"]  # Its decomposition needs static sizes.
    nodes = [node for name in names for node in nodes_of(name, (3,) if name == "SELECT_V2" else (3, 6))]
    check_on_runtime(nodes, "one", tmp_path, dynamic_batch=True)


def test_open_batch_on_onert(tmp_path):
    """Without the operators whose form needs a shape that is computed in the graph."""
    names = [name for name in OPERATORS if name not in {"CUMSUM", "GATHER_ND", "SCATTER_ND", "DYNAMIC_UPDATE_SLICE"}]
    check_on_runtime([node for name in names for node in nodes_of(name, (3,))], "onert", tmp_path, dynamic_batch=True)


def test_onert_keeps_an_output_that_is_read_again(tmp_path):
    graph = "(float[64] x) => (float[64] a, float[64] y) { a = Exp(x)  b = Sin(a)  c = Cos(b)  d = Sin(c)  y = Neg(d) }"
    case = text_case(tmp_path, graph, [draw("float32", 64) / 2])
    case.check(run_onert(convert(case.model, tmp_path, "--target onert"), case.inputs))


# Large enough for onert's target-specific optimizations. The odd sizes leave tensors unaligned in its arena.
FAST_FORMS = {
    "linear": ("(float[3,67,131] x) => (float[3,67,129] y) { p = MatMul(x, w)  y = Add(p, b) }", [(131, 129), (129,)]),
    "shared_weights": (
        "(float[201,131] x) => (float[201,131] y) { p = MatMul(x, w)  t = Tanh(p)  y = MatMul(t, w) }",
        [(131, 131)],
    ),
    "scores": (
        "(float[3,521,65] x) => (float[3,521,521] y) { s = Sin(x)  k = Transpose<perm=[0,2,1]>(s)  y = MatMul(x, k) }",
        [],
    ),
    "left_transposed": (
        "(float[3,259,261] x) => (float[3,261,261] y) { s = Sin(x)  t = Transpose<perm=[0,2,1]>(x)  y = MatMul(t, s) }",
        [],
    ),
    "dilated": (
        "(float[2,19,33,35] x) => (float[2,23,33,35] y) { y = Conv<dilations=[2,3], pads=[2,3,2,3]>(x, w, b) }",
        [(23, 19, 3, 3), (23,)],
    ),
    "dilated_and_strided": (
        "(float[2,19,65,35] x) => (float[2,23,31,32] y) { y = Conv<dilations=[2,3], strides=[2,1]>(x, w) }",
        [(23, 19, 3, 2)],
    ),
    "layer_norm": ("(float[3,67,131] x) => (float[3,67,131] y) { y = LayerNormalization(x, w, b) }", [(131,), (131,)]),
    "mean": ("(float[7,11,13,17] x) => (float[11,17] y) { y = ReduceMean<axes=[0,2], keepdims=0>(x) }", []),
}


@pytest.mark.parametrize("name", FAST_FORMS)
def test_fast_forms_on_onert(name, tmp_path):
    graph, shapes = FAST_FORMS[name]
    sizes = map(int, graph[graph.index("[") + 1 : graph.index("]")].split(","))
    constants = {constant: normal(*shape, seed=1) / 8 for constant, shape in zip("wb", shapes, strict=False)}
    case = text_case(tmp_path, graph, [normal(*sizes)], constants=constants)
    converted = convert(case.model, tmp_path, "--target onert")
    assert not CircleFile(converted).operator_counts().keys() & {"FULLY_CONNECTED", "BATCH_MATMUL"}
    case.check(run_onert(converted, case.inputs))


BLOCK = """(float[2,3,5,8] x) => (float[2,3,5,5] y) {
    n = LayerNormalization(x, g)
    h = MatMul(n, w)
    a = Gelu(h)
    s = Sigmoid(x)
    t = Transpose<perm=[0,1,3,2]>(s)
    p = MatMul(a, t)
    u = Tanh(p)
    y = Softmax(u)
}"""


@pytest.mark.parametrize(
    "lacking",
    [
        ["GELU", "BATCH_MATMUL", "LOGISTIC", "RSQRT"],
        ["GELU", "BATCH_MATMUL", "FULLY_CONNECTED", "TANH", "SOFTMAX", "MEAN", "SQRT"],
        ["GELU", "LOGISTIC", "EXP"],
        ["GELU", "LOGISTIC", "TANH"],
    ],
)
def test_routes_around_missing_operators_on_litert(lacking, tmp_path):
    target = tmp_path / "lean.toml"
    target.write_text(f"extends = 'one'\nwithout = {lacking}")
    constants = {"g": normal(8, seed=1), "w": normal(8, 8, seed=2) / 4}
    case = text_case(tmp_path, BLOCK, [normal(2, 3, 5, 8)], constants=constants, opset=20)
    converted = convert(case.model, tmp_path, f"--target {target}")
    assert not CircleFile(converted).operator_counts().keys() & set(lacking)
    case.check(run_litert(converted, case.inputs))


def test_routes_keep_the_infinities_that_are_tested_for(tmp_path):
    target = tmp_path / "lean.toml"
    target.write_text("extends = 'one'\nwithout = ['LEAKY_RELU', 'ABS']")
    graph = "(float[4] x) => (bool[4] y) { r = LeakyRelu<alpha=0.5>(x) y = IsInf(r) }"
    case = text_case(tmp_path, graph, [np.array([-np.inf, -1, 2, np.inf], np.float32)])
    case.check(run_litert(convert(case.model, tmp_path, f"--target {target}"), case.inputs))
