"""For each Circle operator, a node on a given array, with NumPy's answer."""

from dataclasses import dataclass, field

import numpy as np
from circle_schema.v0_10 import circle

from harness.circle_file import TensorType

FLOATS = ("float32",)
NUMBERS = ("float32", "int32", "int64", "uint8", "int8", "int16")
ALL = (*NUMBERS, "bool")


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


def update_slice(x):
    """The first start lies beyond the end."""
    result, place = x.copy(), (slice(1, None), *[slice(None)] * (x.ndim - 2), slice(0, -1))[: x.ndim]
    result[place] = update = like(x[place])
    return Node([x, update, np.int32([9] + [0] * (x.ndim - 1))], [result], "DynamicUpdateSliceOptions")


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
    "DYNAMIC_UPDATE_SLICE": (("float32", "int32"), 1, update_slice),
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
