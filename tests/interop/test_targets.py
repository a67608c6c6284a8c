"""The targets' tables, judged from outside: single operators at every type and rank, with NumPy's answers.

The nodes stand side by side in one file, which circle2circle makes legal and a runtime runs.
"""

from dataclasses import dataclass, field

import flatbuffers
import numpy as np
import pytest
from circle_schema.v0_10 import circle

from harness.cases import Case, normal, text_case
from harness.circle_file import DTYPES, CircleFile, Code, TensorType
from harness.runtimes import run_litert, run_onert
from harness.tools import convert, run_tool

FLOATS = ("float32",)
NUMBERS = ("float32", "int32", "int64", "uint8", "int8", "int16")
ALL = (*NUMBERS, "bool")
ON_ONERT = {"float32", "int32", "int64", "bool"}
SIZES = (2, 3, 2, 3, 2, 2, 3)
TENSOR_TYPES = {dtype: code for code, dtype in DTYPES.items()}


@dataclass
class Node:
    """An operand that is an array becomes an input of the graph, and any other an int32 constant."""

    operands: list
    results: list
    table: str = ""
    options: dict = field(default_factory=dict)


class Constant:
    def __init__(self, array):
        self.array = array


def draw(dtype, shape, seed=0):
    """Integers of every magnitude, but no 0 or -1, so that they can divide."""
    random = np.random.default_rng(seed)
    if dtype == "float32":
        return np.asarray(2 * random.standard_normal(shape), dtype)
    if dtype == "bool":
        return np.asarray(random.random(shape) < 0.5)
    bits = np.iinfo(dtype).bits
    values = np.asarray(random.integers(-(2**63), 2**63, shape) >> random.integers(64 - bits, 63, shape)).astype(dtype)
    return np.where((values == 0) | (values == -1), 3, values).astype(dtype)


def like(x, seed=1):
    return draw(x.dtype.name, x.shape, seed)


def thinned(x, first):
    """With every other axis of size 1, which no merging of axes can undo."""
    return np.array(x[tuple(slice(1 if axis % 2 == first else None) for axis in range(x.ndim))])


def unary(function, table=""):
    return lambda x: Node([x], [np.asarray(function(x)).astype(x.dtype)], table)


def binary(function, table):
    def node(x):
        a, b = thinned(x, 1), thinned(like(x), 0)
        return Node([a, b], [function(a, b)], table)

    return node


def reduction(function, *, keep=False):
    def node(x):
        axes = tuple(range(0, x.ndim, 2))
        result = np.asarray(function(x, axes, keepdims=keep)).astype(x.dtype)
        return Node([x, axes], [result], "ReducerOptions", {"keepDims": keep})

    return node


def arg_extreme(function, table):
    return lambda x: Node([x, x.ndim // 2], [function(x, x.ndim // 2)], table, {"outputType": TensorType.INT64})


def truncated(a, b):
    if a.dtype.kind == "f":
        return a / b
    return (a - np.fmod(a, b)) // b


def log_softmax(x):
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def select(x):
    condition, other = thinned(draw("bool", x.shape), 0), thinned(like(x), 1)
    return Node([condition, x, other], [np.where(condition, x, other)], "SelectV2Options")


def pads_for(x):
    return [[axis % 2, 1] for axis in range(x.ndim)]


def pad_with_value(x):
    value = draw(x.dtype.name, ())
    return Node([x, pads_for(x), Constant(value)], [np.pad(x, pads_for(x), constant_values=value)], "PadV2Options")


def mirror_pad(x):
    mode = x.ndim % 2
    return Node(
        [x, pads_for(x)], [np.pad(x, pads_for(x), ["reflect", "symmetric"][mode])], "MirrorPadOptions", {"mode": mode}
    )


def strided_slice(x):
    steps, whole = [(-1, 1, 2)[axis % 3] for axis in range(x.ndim)], 2**x.ndim - 1
    result = x[tuple(slice(None, None, step) for step in steps)]
    return Node(
        [x, [0] * x.ndim, [0] * x.ndim, steps], [result], "StridedSliceOptions", {"beginMask": whole, "endMask": whole}
    )


def rows_into(x):
    return np.int64([[1] * min(x.ndim, 3), [0] * min(x.ndim, 3), [1] * min(x.ndim, 3)])


def scatter_nd(x):
    rows, result = rows_into(x), np.zeros_like(x)
    updates = like(x[tuple(rows.T)])
    np.add.at(result, tuple(rows.T), updates)
    return Node([rows if x.ndim % 2 else rows.tolist(), updates, x.shape], [result], "ScatterNdOptions")


def batch_matmul(x):
    lhs = draw(x.dtype.name, (*thinned(x, 0).shape[1:], 2, 3))
    rhs = draw(x.dtype.name, (*thinned(x, 1).shape[1:], 3, 2), 1)
    return Node([Constant(lhs) if x.ndim % 2 else lhs, rhs], [lhs @ rhs], "BatchMatMulOptions")


def fully_connected(x):
    weights = draw(x.dtype.name, (4, x.shape[-1]))
    return Node([x, Constant(weights)], [x @ weights.T], "FullyConnectedOptions", {"keepNumDims": True})


def transpose_conv(x):
    """The rank picks the strides and the size of the filter."""
    down, across, size = 1 + x.ndim % 3, 1 + x.ndim // 3, 1 + x.ndim % 4
    image, weights = draw("float32", (2, 3, 4, 2)), draw("float32", (3, size, size, 2), 1)
    result = np.zeros((2, 2 * down + size, 3 * across + size, 3), np.float32)
    for i, j in np.ndindex(3, 4):
        result[:, i * down :, j * across :][:, :size, :size] += np.einsum("nc,ohwc->nhwo", image[:, i, j], weights)
    options = {"padding": circle.Padding.Padding.VALID, "strideH": down, "strideW": across}
    return Node([result.shape, Constant(weights), image], [result], "TransposeConvOptions", options)


def depth_to_space(x):
    image = draw(x.dtype.name, (2, x.ndim, 3, 8))
    result = image.reshape(2, -1, 3, 2, 2, 2).swapaxes(2, 3).reshape(2, -1, 6, 2)
    return Node([image], [result], "DepthToSpaceOptions", {"blockSize": 2})


def space_to_depth(x):
    node = depth_to_space(x)
    return Node(node.results, node.operands, "SpaceToDepthOptions", node.options)


def resize_nearest(x):
    image = draw(x.dtype.name, (2, 2, 4, 3))
    return Node([image, [2 * x.ndim, 2]], [image.repeat(x.ndim, 1)[:, :, ::2]], "ResizeNearestNeighborOptions")


def rotated(x):
    return [*range(1, x.ndim, 2), *range(0, x.ndim, 2)][::-1]


# By operator: the types, the least rank, and how to make a node from a tensor.
OPERATORS = {
    "ABS": (NUMBERS, 0, unary(np.abs, "AbsOptions")),
    "CEIL": (FLOATS, 0, unary(np.ceil)),
    "HARD_SWISH": (FLOATS, 0, unary(lambda x: x * np.clip(x + 3, 0, 6) / 6)),
    "NEG": (NUMBERS, 0, unary(np.negative, "NegOptions")),
    "RELU": (NUMBERS, 0, unary(lambda x: np.maximum(x, 0))),
    "RELU_0_TO_1": (FLOATS, 0, unary(lambda x: np.clip(x, 0, 1))),
    "RELU_N1_TO_1": (FLOATS, 0, unary(lambda x: np.clip(x, -1, 1))),
    "SIGN": (NUMBERS, 0, unary(np.sign, "SignOptions")),
    "SQUARE": (NUMBERS, 0, unary(np.square, "SquareOptions")),
    "ADD": (NUMBERS, 0, binary(np.add, "AddOptions")),
    "SUB": (NUMBERS, 0, binary(np.subtract, "SubOptions")),
    "MUL": (NUMBERS, 0, binary(np.multiply, "MulOptions")),
    "DIV": (NUMBERS, 0, binary(truncated, "DivOptions")),
    "FLOOR_DIV": (NUMBERS, 0, binary(np.floor_divide, "FloorDivOptions")),
    "FLOOR_MOD": (NUMBERS, 0, binary(np.mod, "FloorModOptions")),
    "MAXIMUM": (NUMBERS, 0, binary(np.maximum, "MaximumMinimumOptions")),
    "MINIMUM": (NUMBERS, 0, binary(np.minimum, "MaximumMinimumOptions")),
    "PRELU": (FLOATS, 0, binary(lambda x, slope: np.where(x < 0, x * slope, x), "")),
    "SQUARED_DIFFERENCE": (NUMBERS, 0, binary(lambda a, b: np.square(a - b), "SquaredDifferenceOptions")),
    "EQUAL": (ALL, 0, binary(np.equal, "EqualOptions")),
    "LESS": (NUMBERS, 0, binary(np.less, "LessOptions")),
    "GREATER_EQUAL": (NUMBERS, 0, binary(np.greater_equal, "GreaterEqualOptions")),
    "LOGICAL_OR": (("bool",), 0, binary(np.logical_or, "LogicalOrOptions")),
    "SELECT_V2": (ALL, 0, select),
    "MEAN": (FLOATS, 1, reduction(np.mean)),
    "SUM": (NUMBERS, 1, reduction(np.sum)),
    "REDUCE_MAX": (ALL, 1, reduction(np.max, keep=True)),
    "REDUCE_MIN": (ALL, 1, reduction(np.min)),
    "REDUCE_PROD": (NUMBERS, 1, reduction(np.prod)),
    "REDUCE_ANY": (("bool",), 1, reduction(np.any)),
    "ARG_MAX": (NUMBERS, 1, arg_extreme(np.argmax, "ArgMaxOptions")),
    "ARG_MIN": (NUMBERS, 1, arg_extreme(np.argmin, "ArgMinOptions")),
    "CUMSUM": (NUMBERS, 1, lambda x: Node([x, 0], [np.cumsum(x, 0, x.dtype)], "CumsumOptions")),
    "LOG_SOFTMAX": (FLOATS, 1, unary(log_softmax, "LogSoftmaxOptions")),
    "SOFTMAX": (FLOATS, 1, lambda x: Node([x], [np.exp(log_softmax(x))], "SoftmaxOptions", {"beta": 1})),
    "TRANSPOSE": (ALL, 1, lambda x: Node([x, rotated(x)], [x.transpose(rotated(x))], "TransposeOptions")),
    "CONCATENATION": (ALL, 1, lambda x: Node([x, like(x)], [np.concatenate([x, like(x)])], "ConcatenationOptions")),
    "PACK": (ALL, 0, lambda x: Node([x, like(x)], [np.stack([x, like(x)])], "PackOptions", {"valuesCount": 2})),
    "SPLIT": (ALL, 3, lambda x: Node([2, x], np.split(x, 2, 2), "SplitOptions", {"numSplits": 2})),
    "SPLIT_V": (ALL, 2, lambda x: Node([x, [1, 2], 1], np.split(x, [1], 1), "SplitVOptions", {"numSplits": 2})),
    "SLICE": (
        ALL,
        1,
        lambda x: Node([x, [1] * x.ndim, [-1] * x.ndim], [x[(slice(1, None),) * x.ndim]], "SliceOptions"),
    ),
    "STRIDED_SLICE": (ALL, 1, strided_slice),
    "GATHER": (ALL, 1, lambda x: Node([x, np.int64([[1, 0, 1]])], [x[np.int64([[1, 0, 1]])]], "GatherOptions")),
    "GATHER_ND": (ALL, 1, lambda x: Node([x, rows_into(x)], [x[tuple(rows_into(x).T)]], "GatherNdOptions")),
    "SCATTER_ND": (NUMBERS, 1, scatter_nd),
    "BROADCAST_TO": (
        ALL,
        1,
        lambda x: Node([thinned(x, 0), x.shape], [np.broadcast_to(thinned(x, 0), x.shape)], "BroadcastToOptions"),
    ),
    "TILE": (ALL, 1, lambda x: Node([x, [2] * x.ndim], [np.tile(x, [2] * x.ndim)], "TileOptions")),
    "REVERSE_V2": (ALL, 1, lambda x: Node([x, rotated(x)[:2]], [np.flip(x, rotated(x)[:2])], "ReverseV2Options")),
    "PAD": (ALL, 1, lambda x: Node([x, pads_for(x)], [np.pad(x, pads_for(x))], "PadOptions")),
    "PADV2": (ALL, 1, pad_with_value),
    "MIRROR_PAD": (ALL, 1, mirror_pad),
    "DEPTH_TO_SPACE": (ALL, 5, depth_to_space),
    "SPACE_TO_DEPTH": (ALL, 5, space_to_depth),
    "RESIZE_NEAREST_NEIGHBOR": (ALL, 3, resize_nearest),
    "BATCH_MATMUL": (("float32", "int32", "int64"), 1, batch_matmul),
    "FULLY_CONNECTED": (("float32", "int32"), 1, fully_connected),
    "TRANSPOSE_CONV": (FLOATS, 0, transpose_conv),
}


def operator_code(name):
    code = circle.OperatorCode.OperatorCodeT()
    code.builtinCode = getattr(Code, name)
    code.deprecatedBuiltinCode = min(code.builtinCode, Code.PLACEHOLDER_FOR_GREATER_OP_CODES)
    return code


class SideBySide:
    """A Circle file of unconnected nodes. With `open_batch` the first size of each input is left open."""

    def __init__(self, nodes, *, open_batch):
        self.model, self.graph = circle.Model.ModelT(), circle.SubGraph.SubGraphT()
        self.model.operatorCodes, self.model.subgraphs = list(map(operator_code, OPERATORS)), [self.graph]
        self.model.buffers = [circle.Buffer.BufferT()]
        self.graph.tensors, self.graph.inputs, self.graph.outputs = [], [], []
        self.inputs, self.outputs, self.open_batch = [], [], open_batch
        self.graph.operators = [self.operator(name, node) for name, node in nodes]

    def tensor(self, array, open_axes=()):
        tensor = circle.Tensor.TensorT()
        tensor.name, tensor.type = f"t{len(self.graph.tensors)}", TENSOR_TYPES[array.dtype]
        tensor.shape = [1 if axis in open_axes else size for axis, size in enumerate(array.shape)]
        if open_axes:
            tensor.shapeSignature = [-1 if axis in open_axes else size for axis, size in enumerate(array.shape)]
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def operand(self, value):
        if isinstance(value, np.ndarray):
            self.inputs.append(value.copy())
            self.graph.inputs.append(self.tensor(value, [0] if self.open_batch and value.shape[:1] > (1,) else []))
            return self.graph.inputs[-1]
        array = value.array if isinstance(value, Constant) else np.int32(value)
        index, buffer = self.tensor(array), circle.Buffer.BufferT()
        buffer.data = np.frombuffer(array.tobytes(), np.uint8)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(buffer)
        return index

    def operator(self, name, node):
        operator, results = circle.Operator.OperatorT(), list(map(np.asarray, node.results))
        operator.opcodeIndex = list(OPERATORS).index(name)
        operator.inputs = list(map(self.operand, node.operands))
        operator.outputs = [self.tensor(result, range(result.ndim * self.open_batch)) for result in results]
        self.outputs += [(name, result) for result in results]
        self.graph.outputs += operator.outputs
        if node.table:
            operator.builtinOptionsType = getattr(circle.BuiltinOptions.BuiltinOptions, node.table)
            operator.builtinOptions = getattr(getattr(circle, node.table), f"{node.table}T")()
            vars(operator.builtinOptions).update(node.options)
        return operator

    def write(self, path):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"CIR0")
        path.write_bytes(builder.Output())


def fits_onert(node):
    ports = [value for value in (*node.operands, *node.results) if isinstance(value, np.ndarray | np.generic)]
    return all(port.dtype.name in ON_ONERT and port.ndim <= 6 for port in ports)


def nodes_of(name, ranks):
    """The first type at each of `ranks`, and the others at a low and a high one."""
    (first, *others), least_rank, make = OPERATORS[name]
    kinds = [(first, rank) for rank in ranks] + [(dtype, rank) for dtype in others for rank in (2, 5) if rank in ranks]
    with np.errstate(over="ignore"):
        return [(name, make(draw(dtype, SIZES[:rank]))) for dtype, rank in kinds if rank >= least_rank]


def check_on_runtime(nodes, target, folder, *, open_batch=False):
    nodes = [(name, node) for name, node in nodes if target != "onert" or fits_onert(node)]
    source, legal = SideBySide(nodes, open_batch=open_batch), folder / "legal.circle"
    source.write(folder / "source.circle")
    run_tool("circle2circle", "--target", target, folder / "source.circle", legal)
    results = (run_onert if target == "onert" else run_litert)(legal, source.inputs)
    faults = []
    for result, (name, right) in zip(results, source.outputs, strict=True):
        try:
            Case(legal, [], [right]).check([result])
        except AssertionError:
            faults.append(f"{name} with a result {right.dtype}{list(right.shape)}")
    assert not faults


@pytest.mark.parametrize(("target", "ranks"), [("one", range(8)), ("onert", range(7)), ("npu", (5, 6))])
def test_operators_at_every_type_and_rank(target, ranks, tmp_path):
    check_on_runtime([node for name in OPERATORS for node in nodes_of(name, ranks)], target, tmp_path)


def test_open_batch_on_litert(tmp_path):
    """Three unrelated open sizes that broadcast leave SELECT_V2 no axes to merge."""
    nodes = [node for name in OPERATORS for node in nodes_of(name, (3,) if name == "SELECT_V2" else (3, 6))]
    check_on_runtime(nodes, "one", tmp_path, open_batch=True)


def test_open_batch_on_onert(tmp_path):
    """Without the operators whose form needs a shape that is computed in the graph."""
    names = [name for name in OPERATORS if name not in {"CUMSUM", "GATHER_ND", "SCATTER_ND"}]
    check_on_runtime([node for name in names for node in nodes_of(name, (3,))], "onert", tmp_path, open_batch=True)


def test_onert_keeps_an_output_that_is_read_again(tmp_path):
    graph = "(float[64] x) => (float[64] a, float[64] y) { a = Exp(x)  b = Sin(a)  c = Cos(b)  d = Sin(c)  y = Neg(d) }"
    case = text_case(tmp_path, graph, [draw("float32", 64) / 2])
    case.check(run_onert(convert(case.model, tmp_path, "--target onert"), case.inputs))


# Large enough for onert's fast forms. The odd sizes leave tensors unaligned in its arena.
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
