"""What ONNX's node tests leave out: fused operators, kept ones, and loops and attention with dynamic dimensions."""

import numpy as np
import onnx
import onnxruntime
import pytest
from flatbuffers import flexbuffers

from harness.cases import Case, answered_case, normal, text_case
from harness.circle_file import CircleFile
from harness.runtimes import run_litert
from harness.tools import convert, run_tool

HEADER = '<ir_version: 10, opset_import: ["" : 20, "com.microsoft" : 1, "local" : 1]> main '


def save_text(folder, text, **constants):
    model = onnx.parser.parse_model(HEADER + text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in constants.items())
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def weights(**shapes):
    return {name: normal(*shape, seed=seed) for seed, (name, shape) in enumerate(shapes.items(), 1)}


def check_on_litert(case, folder):
    case.check(run_litert(convert(case.model, folder), case.inputs))


GELU = """half = Constant<value_float=0.5>()  one = Constant<value_float=1.0>()
    root = Constant<value_float=1.4142135>()
    d = Div(t, root)  e = Erf(d)  p = Add(e, one)  m = Mul(t, p)  y = Mul(m, half)"""
SAVED = {
    "Gelu": ((2, 3, 8), "t = Neg(x)" + GELU, {}),
    "BiasGelu": ((2, 3, 8), "t = Add(x, b)" + GELU, weights(b=[8])),
    "QuickGelu": ((2, 8), "a = Constant<value_float=1.702>()  t = Mul(x, a)  s = Sigmoid(t)  y = Mul(x, s)", {}),
    "FusedMatMul": (
        (2, 3, 8),
        "t = Transpose<perm=[0,2,1]>(x)  m = MatMul(x, t)  s = Constant<value_float=0.25>()  y = Mul(m, s)",
        {},
    ),
    "FusedGemm": ((2, 8), "t = Gemm(x, w, b)  y = LeakyRelu<alpha=0.3>(t)", weights(w=[8, 4], b=[4])),
    "FusedConv": ((1, 2, 5, 5), "t = Conv(x, w)  y = HardSigmoid<alpha=0.3, beta=0.4>(t)", weights(w=[3, 2, 3, 3])),
    "SkipLayerNormalization": (
        (2, 3, 8),
        "s = Sin(x)  t = Add(x, s)  y = LayerNormalization(t, g, b)",
        weights(g=[8], b=[8]),
    ),
}


@pytest.mark.parametrize("operator", SAVED)
def test_files_that_onnx_runtime_saved(operator, tmp_path):
    shape, nodes, constants = SAVED[operator]
    ports = f"(float{list(shape)} x) => (float[{','.join('?' * len(shape))}] y)"
    plain = text_case(tmp_path, f"{ports} {{ {nodes} }}", [normal(*shape)], constants=constants)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(saved := tmp_path / "saved.onnx")
    onnxruntime.InferenceSession(plain.model, options)
    assert operator in [node.op_type for node in onnx.load(saved).graph.node]
    check_on_litert(Case(saved, plain.inputs, plain.outputs), tmp_path)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = com.microsoft.FastGelu(x, b)",
        "n, m, v, t = com.microsoft.SkipSimplifiedLayerNormalization<epsilon=0.01>(x, x, g, b)  y = Mul(n, t)",
        "n, m, v, t = com.microsoft.SkipLayerNormalization<epsilon=0.01>(x, x, g, b, g)  y = Mul(n, t)",
        "y = com.microsoft.FusedMatMul<transBatchA=1, transBatchB=1, transA=1, alpha=2.0>(x, x)",
    ],
)
def test_fused_operators(nodes, tmp_path):
    model = save_text(tmp_path, f"(float[2,3,8] x) => (float[?,?,?] y) {{ {nodes} }}", **weights(g=[8], b=[8]))
    check_on_litert(answered_case(model, [normal(2, 3, 8)]), tmp_path)


def test_fused_group_norm(tmp_path):
    """By NumPy, since ONNX Runtime has it for GPUs alone."""
    x, given = normal(2, 3, 3, 8), weights(g=[8], b=[8])
    node = "y = com.microsoft.GroupNorm<groups=2, activation=1, epsilon=0.01>(x, g, b)"
    model = save_text(tmp_path, f"(float[2,3,3,8] x) => (float[2,3,3,8] y) {{ {node} }}", **given)
    groups = x.reshape(2, 9, 2, 4)
    normed = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(groups.var((1, 3), keepdims=True) + 0.01)
    y = normed.reshape(x.shape) * given["g"] + given["b"]
    check_on_litert(Case(model, [x], [y / (1 + np.exp(-y))]), tmp_path)


OPEN = {
    "attention": (
        "past = Unsqueeze(x, one)  q = Concat<axis=2>(x, x)"
        '  y, keys, values = Attention<q_num_heads=2, kv_num_heads=1, is_causal=1>(q, x, x, "", past, past)'
    ),
    "lstm": 'all = LSTM<hidden_size=2, direction="bidirectional">(x, w, r)  y = ReduceSum<keepdims=0>(all, one)',
    "loop": """trips = Size(x)  go = Constant<value=bool{1}>()
        last, rows = Loop(trips, go, x) <body = b (int64 i, bool c, float[?,?,4] v) => (bool d, float[?,?,4] u,
            float[?,4] row) { u = Add(v, v)  top = ReduceMax<keepdims=0>(u)  most = Constant<value_float=50.0>()
            d = Less(top, most)  row = ReduceSum<keepdims=0>(u, one) }>
        y = Identity(rows)""",
    "branch": """top = ReduceMax<keepdims=0>(x)  two = Constant<value_float=2.0>()  high = Greater(top, two)
        y = If(high) <then_branch = a () => (float[?,?,4] t) { t = Neg(x) },
            else_branch = b () => (float[?,?,4] e) { e = Concat<axis=0>(x, x) }>""",
    "scatter": "at = ArgMax<axis=2>(x)  low = ReduceMin(x, last_axis)  y = ScatterElements<axis=2>(x, at, low)",
}


@pytest.mark.parametrize("name", OPEN)
def test_one_file_runs_at_several_shapes(name, tmp_path):
    constants = {"one": np.array([1]), "last_axis": np.array([2]), **weights(w=[2, 8, 4], r=[2, 8, 2])}
    graph = f"(float[m,n,4] x) => (float[?,?,?] y) {{ {OPEN[name]} }}"
    model = text_case(tmp_path, graph, [normal(1, 1, 4)], constants=constants, opset=23).model
    circle = convert(model, tmp_path)
    for x in (normal(1, 1, 4), normal(5, 3, 4) * 2):
        answered_case(model, [x]).check(run_litert(circle, [x]))


def test_real_functions_keep_their_digits(tmp_path):
    """Each element, over the whole range of float32 and after all passes, against NumPy in float64."""
    names = ("asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "log1p", "expm1")
    near_one = np.geomspace(1e-7, 1, 300)
    sizes = np.concatenate([np.geomspace(1e-30, 3e38, 1500), np.linspace(0, 89, 2000), 1 - near_one, 1 + near_one])
    x = np.concatenate([sizes, -sizes, [np.inf, -np.inf, np.nan]]).astype(np.float32)
    ports = ",".join(f"float[{x.size}] {name}" for name in names)
    nodes = " ".join(f"{name} = {name.capitalize()}(x)" for name in names)
    text = f'<ir_version: 10, opset_import: ["" : 29]> main (float[{x.size}] x) => ({ports}) {{ {nodes} }}'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    for name, result in zip(names, run_litert(convert(tmp_path / "model.onnx", tmp_path), [x]), strict=True):
        with np.errstate(all="ignore"):
            right = getattr(np, name)(x.astype(np.float64)).astype(np.float32)
        np.testing.assert_allclose(result, right, rtol=1e-6, err_msg=name)


def test_kept_operators_are_custom_with_their_attributes(tmp_path):
    model = save_text(
        tmp_path,
        """(float[2,3] x) => (float[3,2] y) {
            a = Selu<alpha=0.5>(x)  b = local.Turn<order=[1,0]>(a)  y = local.Secret<mode="fast", tags=["p","q"]>(b) }
        <domain: "local", opset_import: ["" : 20]> Turn <order, level=3> (p) => (q) {
            q = Transpose<perm: ints = @order>(p) }""",
    )
    kept = convert(model, tmp_path, "--keep_ops Selu,Turn,local.Secret")
    run_tool("circle2circle", "--O1", kept, again := tmp_path / "again.circle")
    for file in map(CircleFile, (kept, again)):
        found = [
            (
                file.model.operatorCodes[operator.opcodeIndex].customCode,
                flexbuffers.Loads(bytes(operator.customOptions)),
                list(file.main.tensors[operator.outputs[0]].shape),
            )
            for operator in file.main.operators
        ]
        assert found == [
            (b"Selu", {"alpha": 0.5}, [2, 3]),
            (b"Turn", {"order": [1, 0], "level": 3}, [3, 2]),
            (b"Secret", {"mode": "fast", "tags": ["p", "q"]}, [3, 2]),
        ]


def test_an_unknown_operator_is_kept_only_with_a_declared_shape(tmp_path):
    model = save_text(tmp_path, "(float[2] x) => (float[2] y) { t = local.Secret(x)  y = Neg(t) }")
    with pytest.raises(AssertionError, match='must declare the type and shape of "t"'):
        convert(model, tmp_path, "--keep_ops Secret")
