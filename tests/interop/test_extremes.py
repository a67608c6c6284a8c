"""Elementwise operators and reductions keep their relative accuracy on tiny, huge, negative and non-finite inputs.

The right values are NumPy's in float64, or Python's integers. Each family is one model with an output for each entry.
"""

import math

import numpy as np
import onnx
import pytest

from harness.circle_file import CircleFile, TensorType
from harness.runtimes import run_circlet, run_litert
from harness.tools import convert

LARGEST, SMALLEST = float(np.finfo(np.float32).max), float(np.finfo(np.float32).tiny)
INF, NAN = np.inf, np.nan
RUNTIMES = pytest.mark.parametrize("run", [run_circlet, run_litert])

SIZES = [1e-37, 1e-30, 1e-20, 1e-10, 1e-7, 1e-5, 1e-3, 0.1, 0.26, 0.49, 0.75, 0.9999, 1, 1.0001, 1.5, 2.5, 4, 7, 9.5]
SIZES += [14, 17, 20, 40, 80, 88, 89.2, 100, 200, 9e3, 2**24 - 1, 1e10, 1e19, 1e20, 1e30, 3e38, INF]
NUMBERS = np.float32([0, NAN, *SIZES, *np.negative(SIZES)])


def softplus(x):
    return np.logaddexp(0, x)


def sigmoid(x):
    return np.exp(-softplus(-x))


def elu(x, alpha):
    return np.where(x > 0, x, alpha * np.expm1(x))


def log_softmax(x):
    return x - x.max(1, keepdims=True) - np.logaddexp.reduce(x - x.max(1, keepdims=True), 1, keepdims=True)


FUNCTIONS = {
    "Abs(x)": np.abs,
    "Acos(x)": np.arccos,
    "Acosh(x)": np.arccosh,
    "Asin(x)": np.arcsin,
    "Asinh(x)": np.arcsinh,
    "Atan(x)": np.arctan,
    "Atanh(x)": np.arctanh,
    "Ceil(x)": np.ceil,
    "Celu<alpha=2.0>(x)": lambda x: 2 * elu(x / 2, 1),
    "Celu<alpha=-2.0>(x)": lambda x: np.maximum(x, 0) + np.minimum(0, -2 * np.expm1(x / -2)),
    "Celu<alpha=0.5>(x)": lambda x: elu(x * 2, 1) / 2,
    "Clip(x, low, high)": lambda x: np.clip(x, -2, 3),
    "Cos(x)": np.cos,
    "Cosh(x)": np.cosh,
    "Elu<alpha=0.5>(x)": lambda x: elu(x, 0.5),
    "Elu<alpha=-0.5>(x)": lambda x: elu(x, -0.5),
    "Erf(x)": np.vectorize(math.erf),
    "Exp(x)": np.exp,
    "Expm1(x)": np.expm1,
    "Floor(x)": np.floor,
    "Gelu(x)": lambda x: x / 2 * np.vectorize(math.erfc)(-x / 2**0.5),
    'Gelu<approximate="tanh">(x)': lambda x: x * sigmoid((8 / np.pi) ** 0.5 * (x + 0.044715 * x**3)),
    "HardSigmoid(x)": lambda x: np.clip(x * 0.2 + 0.5, 0, 1),
    "HardSwish(x)": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "LeakyRelu<alpha=3.0>(x)": lambda x: np.where(x < 0, 3 * x, x),
    "Log(x)": np.log,
    "Log1p(x)": np.log1p,
    "Mish(x)": lambda x: x * np.tanh(softplus(x)),
    "Neg(x)": np.negative,
    "Reciprocal(x)": np.reciprocal,
    "Relu(x)": lambda x: np.maximum(x, 0),
    "Round(x)": np.rint,
    "Selu(x)": lambda x: 1.05070102 * elu(x, 1.67326319),
    "Shrink<bias=0.25>(x)": lambda x: np.where(abs(x) > 0.5, x - np.sign(x) / 4, 0),
    "Sigmoid(x)": sigmoid,
    "Sign(x)": np.sign,
    "Sin(x)": np.sin,
    "Sinh(x)": np.sinh,
    "Softplus(x)": softplus,
    "Softsign(x)": lambda x: x / (1 + abs(x)),
    "Sqrt(x)": np.sqrt,
    "Swish(x)": lambda x: x * sigmoid(x),
    "Tan(x)": np.tan,
    "Tanh(x)": np.tanh,
    "ThresholdedRelu(x)": lambda x: np.where(x > 1, x, 0),
}

OPERATIONS = {
    "Add(x, z)": np.add,
    "Div(x, z)": np.divide,
    "Max(x, z)": np.maximum,
    "Mean(x, z)": lambda x, z: (x + z) / 2,
    "Min(x, z)": np.minimum,
    "Mod<fmod=1>(x, z)": np.fmod,
    "Mul(x, z)": np.multiply,
    "PRelu(x, z)": lambda x, z: np.where(x < 0, x * z, x),
    "Pow(x, z)": np.power,
    "Sub(x, z)": np.subtract,
}

ROWS = np.float32(
    [
        [1e-30, 2e-30, 3e-30],
        [1e-10, 2e-10, 3e-10],
        [0, 0, 0],
        [0, -20, -30],
        [-1e4, -1e4, -1.0001e4],
        [1e4, 200, -1e4],
        [1e10, 2e10, 3e10],
        [1e25, 2e25, 3e25],
        [-3e38, -INF, -INF],
        [-INF, -INF, -INF],
        [-INF, 1, 2],
        [INF, 1, 200],
        [INF, -INF, 1],
        [INF, INF, INF],
        [1, NAN, 2],
    ]
)
REDUCTIONS = {
    "CumProd(x, one)": lambda x: x.cumprod(1),
    "CumSum(x, one)": lambda x: x.cumsum(1),
    "LogCumSumExp<axis=1>(x)": lambda x: np.logaddexp.accumulate(x, 1),
    "LogSoftmax(x)": log_softmax,
    "LpNormalization<p=1>(x)": lambda x: x / np.maximum(abs(x).sum(1, keepdims=True), 1e-300),
    "LpNormalization<p=2>(x)": lambda x: x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-300),
    "ReduceL1(x, axes)": lambda x: abs(x).sum(1),
    "ReduceL2(x, axes)": lambda x: np.linalg.norm(x, axis=1),
    "ReduceLogSum(x, axes)": lambda x: np.log(x.sum(1)),
    "ReduceLogSumExp(x, axes)": lambda x: np.logaddexp.reduce(x, 1),
    "ReduceMax(x, axes)": lambda x: x.max(1),
    "ReduceMean(x, axes)": lambda x: x.mean(1),
    "ReduceMin(x, axes)": lambda x: x.min(1),
    "ReduceProd(x, axes)": lambda x: x.prod(1),
    "ReduceSum(x, axes)": lambda x: x.sum(1),
    "ReduceSumSquare(x, axes)": lambda x: (x * x).sum(1),
    "Softmax(x)": lambda x: np.exp(log_softmax(x)),
}


def results_of(nodes, inputs, run, folder, constants=None):
    """Runs each of the nodes, which are in ONNX's text syntax, on the named inputs."""
    body = "\n".join(f"y{i} = {node}" for i, node in enumerate(nodes))
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 29]> main () => () {{ {body} }}')
    for name, value in inputs.items():
        element_type = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, element_type, value.shape))
    model.graph.output.extend(onnx.helper.make_empty_tensor_value_info(f"y{i}") for i in range(len(nodes)))
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, name) for name, v in (constants or {}).items())
    onnx.save(model, folder / "model.onnx")
    return run(convert(folder / "model.onnx", folder), list(inputs.values()))


def check(formulas, inputs, run, folder, constants=None):
    """Every element must be within 2e-5 of its own right value, but for those that `is_excused` names."""
    wide = [value.astype(np.float64) for value in inputs.values()]
    for (node, formula), result in zip(
        formulas.items(), results_of(formulas, inputs, run, folder, constants), strict=True
    ):
        with np.errstate(all="ignore"):
            right = formula(*wide).astype(np.float32).reshape(result.shape)
            counts = ~np.broadcast_to(is_excused(node, run, *wide), result.shape)
        if run is run_litert and node.startswith(CLAMPED_BY_LITERT):
            result, right = result.clip(-LARGEST, LARGEST), right.clip(-LARGEST, LARGEST)
        np.testing.assert_allclose(result[counts], right[counts], rtol=2e-5, atol=2 * SMALLEST, err_msg=node)


# These end in an ADD, SUB, MUL or DIV, where LiteRT turns an infinity into the largest float.
CLAMPED_BY_LITERT = ("Add", "Celu", "CumProd", "Div", "Mish", "Mul", "Reciprocal", "ReduceSumSquare", "Selu", "Shrink")
CLAMPED_BY_LITERT += ("Softplus", "Sub", "Swish")


def is_excused(node, run, x, z=0.0):
    """The limits that docs/operators.md lists."""
    size = abs(x).max(1, keepdims=True) if x.ndim == 2 else np.maximum(abs(x), abs(z))
    everywhere = {
        "Sign": np.isnan(size),
        "Mean": size > LARGEST / 2,
        "ReduceL2": (size < 1e-19) | (size > 1e19),
        "LpNormalization<p=2>": (size < 1e-19) | (size > 1e19),
    }
    on_litert = {
        "Gelu<": x < -3,
        "LogSoftmax": x == x.max(-1, keepdims=True),
        "Softsign": np.isinf(size),
        **dict.fromkeys(["Max", "Min", "ReduceMax", "ReduceMin"], np.isnan(size)),
    }
    excuses = everywhere | on_litert if run is run_litert else everywhere
    return next((where for name, where in excuses.items() if node.startswith(name)), np.False_)


@RUNTIMES
def test_functions(run, tmp_path):
    check(FUNCTIONS, {"x": NUMBERS}, run, tmp_path, {"low": np.float32(-2), "high": np.float32(3)})


@RUNTIMES
def test_operations(run, tmp_path):
    sizes = [1e-30, 1e-3, 0.75, 1, 3, 1e10, 3e38, INF]
    x, z = np.meshgrid(*[np.float32([0, NAN, *sizes, *np.negative(sizes)])] * 2)
    check(OPERATIONS, {"x": x.ravel(), "z": z.ravel()}, run, tmp_path)


@RUNTIMES
def test_reductions(run, tmp_path):
    check(REDUCTIONS, {"x": ROWS}, run, tmp_path, {"one": np.array(1), "axes": np.array([1])})


@RUNTIMES
@pytest.mark.parametrize("exponent", [3, 100001, 2**24 + 1, -(2**24) - 1, 2**40 + 1, 2**40])
def test_whole_powers(run, exponent, tmp_path):
    x, n = np.float32([-1, 1, -1.0000001, 0.99999994, 1.0001, -1.00003, -0.5, 0.5]), np.array(exponent)
    with np.errstate(all="ignore"):
        right = (x.astype(np.float64) ** exponent).astype(np.float32)
    for result in results_of(["Pow(x, given)", "Pow(x, stored)"], {"x": x, "given": n}, run, tmp_path, {"stored": n}):
        np.testing.assert_allclose(result, right, rtol=2e-5, atol=SMALLEST)


@RUNTIMES
@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
def test_truncated_remainders(run, dtype, tmp_path):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    x, z = (grid.ravel() for grid in np.meshgrid(*[np.array([least, least + 1, -7, -1, 1, 5, most], dtype)] * 2))
    right = [abs(a) % abs(b) * (1 if a > 0 else -1) for a, b in zip(x.tolist(), z.tolist(), strict=True)]
    assert results_of(["Mod<fmod=1>(x, z)"], {"x": x, "z": z}, run, tmp_path)[0].tolist() == right


def test_lowerings_write_no_infinite_constant(tmp_path):
    """One would give ONE's quantizer an infinite scale."""
    layers = ["MaxPool<kernel_shape=[2, 2], pads=[1, 1, 0, 0]>(x)", "Attention<is_causal=1>(x, x, x, keep)"]
    inputs = {"x": np.ones((1, 1, 2, 2), np.float32), "keep": np.ones((2, 2), bool)}
    constants = {"low": np.float32(-2), "high": np.float32(3), "one": np.array(1), "axes": np.array([1])}
    file = results_of([*FUNCTIONS, *REDUCTIONS, *layers], inputs, lambda path, _: CircleFile(path), tmp_path, constants)
    stored = [file.model.buffers[t.buffer].data for t in file.main.tensors if t.type == TensorType.FLOAT32]
    assert np.isfinite(np.concatenate([data.view(np.float32) for data in stored if data is not None])).all()
