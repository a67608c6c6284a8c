"""Seeded random ONNX graphs, put together from the motifs that rewrites look for."""

import math
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto, TensorProto, helper

from harness.graph_builder import GraphBuilder, model_of, session_of

MAX_ELEMENTS, MAX_RANK, MAX_MAGNITUDE = 600, 5, 1e5
NUMBERS = (0.1, 0.25, 0.5, 1.0, 1.0, 2.0, 3.0, 7.0, 10.0, 41.0, 255.0, -1.0, -3.0)
PENALTIES = (-1e4, -1e9, float(np.finfo(np.float32).min), -math.inf)


@dataclass
class RandomGraph:
    model: ModelProto
    inputs: list[np.ndarray]
    outputs: list[np.ndarray]
    steps: list[float]
    """For each output, the quantization step by which it may be off."""
    dims: dict[str, int]


def has_spread(x, axes):
    """Without it, ONNX Runtime's own norm kernels lose their digits to cancellation."""
    return (x.array.std(axes) > 0.05 * np.abs(x.array).max(axes)).all()


class Motifs(GraphBuilder):
    """Each motif takes a float value, and returns its result, or None if it does not suit that value."""

    def __init__(self, rng):
        super().__init__(rng)
        self.pool, self.steps = [], {}

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability=0.5):
        return self.rng.random() < probability

    def axis(self, x):
        return int(self.rng.integers(x.array.ndim))

    def weights(self, *shape):
        return self.rng.standard_normal(shape)

    def coefficient(self, x):
        """One number, or one for each index along an axis."""
        if self.chance(0.6):
            return self.pick(*NUMBERS)
        axis = self.axis(x)
        return self.rng.choice(NUMBERS, (x.shape[axis],) + (1,) * (x.array.ndim - axis - 1))

    def peer(self, x):
        """An earlier value of the same shape, which may be x itself."""
        return self.pick(x, *(y for y in self.pool if y.shape == x.shape))

    def dim(self, x, axis):
        return self("Gather", self("Shape", x), [axis])

    def arithmetic(self, x):
        for _ in range(self.pick(1, 2, 2, 3)):
            op, operands = self.pick("Add", "Sub", "Mul", "Mul", "Div"), (x, self.coefficient(x))
            x = self(op, *(operands[::-1] if op != "Div" and self.chance(0.3) else operands))
        return x

    def activation(self, x):
        op = self.pick("Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Softplus", "LeakyRelu", "HardSwish", "Elu", "Clip")
        return self(op, x, *(self.pick((0.0, 6.0), (-1.0, 1.0), (-0.5, 2.0)) if op == "Clip" else ()))

    def binary(self, x):
        return self(self.pick("Add", "Sub", "Mul", "Max", "Min"), x, self.peer(x))

    def step(self, x):
        y = self.arithmetic(x)
        op = self.pick("Floor", "Ceil", "Round", "Cast", "Cast", "Greater", "GreaterOrEqual", "Less", "ArgMax")
        if op in {"Floor", "Ceil", "Round"}:
            return self(op, y)
        if op == "Cast":
            y = self(op, y, to=self.pick(TensorProto.INT32, TensorProto.INT64))
        elif op == "ArgMax":
            y = self(op, y, axis=self.axis(y))
        else:
            y = self(op, y, float(np.round(self.rng.choice(y.array.ravel()))))
            if self.chance():
                return self("Where", y, x, self.peer(x))
        return y if self.chance() else self("Cast", y, to=TensorProto.FLOAT)

    def reshape(self, x):
        shape, left = [], x.array.size
        for _ in range(self.rng.integers(MAX_RANK)):
            shape.append(self.pick(*(size for size in range(1, 7) if left % size == 0)))
            left //= shape[-1]
        return self("Reshape", x, [*shape, self.pick(left, -1)])

    def transpose(self, x):
        return self("Transpose", x, perm=self.rng.permutation(x.array.ndim).tolist())

    def unit_axis(self, x):
        if 1 in x.shape and x.array.ndim > 1 and self.chance():
            return self("Squeeze", x, [x.shape.index(1)])
        return self("Unsqueeze", x, [self.axis(x)])

    def slice(self, x):
        axis = self.axis(x)
        start, end, stride = self.pick((0, -1, 1), (1, 2**62, 1), (0, 99, 2), (-1, -(2**62), -1), (-2, 99, 1))
        return self("Slice", x, [start], [end], [axis], [stride])

    def concat(self, x):
        return self("Concat", x, *(self.peer(x) for _ in range(self.pick(1, 2))), axis=self.axis(x))

    def pad(self, x):
        return self("Pad", x, self.rng.choice([0, 0, 0, 1, 2], 2 * x.array.ndim), self.pick(0.0, 0.0, -1.5))

    def reread(self, x):
        """A runtime that computes in place must not overwrite what a chain of views still shares."""
        y = source = self.activation(x)
        for _ in range(self.pick(1, 2, 3)):
            y = self.pick(self.reshape, self.reshape, self.unit_axis, self.transpose)(y)
        y = self("Reshape", self.pick(self.arithmetic, self.activation)(y), list(x.shape))
        return self(self.pick("Add", "Mul"), y, source)

    def reduce(self, x):
        op = self.pick("ReduceMean", "ReduceMax", "ReduceMin", "ReduceSum", "ReduceL2", "ReduceLogSumExp")
        axes = sorted({self.axis(x), self.axis(x)})
        keep = int(len(axes) == x.array.ndim or self.chance())
        y = self(op, x, axes, keepdims=keep) if op == "ReduceSum" else self(op, x, axes=axes, keepdims=keep)
        return self("Sub", x, y) if keep and self.chance() else y

    def linear(self, x):
        y = self("MatMul", self.arithmetic(x) if self.chance() else x, self.weights(x.shape[-1], self.pick(1, 3, 4)))
        return self.arithmetic(y) if self.chance() else y

    def convolution(self, x):
        if x.array.ndim not in (3, 4):
            return None
        spatial, size, groups = x.array.ndim - 2, self.pick(1, 3), self.pick(1, x.shape[1])
        window = {"kernel_shape": [size] * spatial, "pads": [size // 2] * 2 * spatial}
        window["strides"] = [self.pick(1, 2)] * spatial
        if self.chance(0.3):
            return self(self.pick("MaxPool", "AveragePool"), x, **window)
        channels = groups * self.pick(1, 2, 3)
        filters = self.weights(channels, x.shape[1] // groups, *[size] * spatial)
        y = self(
            "Conv", self.arithmetic(x) if self.chance() else x, filters, self.weights(channels), group=groups, **window
        )
        return self.pick(self.arithmetic, self.activation, self.norm)(y)

    def norm(self, x):
        epsilon = self.pick(1e-5, 1e-3, 1e-12)
        if x.array.ndim > 2 and has_spread(x, tuple(range(2, x.array.ndim))) and self.chance(0.3):
            return self("InstanceNormalization", x, self.weights(x.shape[1]), self.weights(x.shape[1]), epsilon=epsilon)
        if has_spread(x, -1) and self.chance(0.3):
            return self("LayerNormalization", x, self.weights(x.shape[-1]), self.weights(x.shape[-1]), epsilon=epsilon)
        axes = self.pick([-1], [self.axis(x)])
        d = self("Sub", x, self("ReduceMean", x, axes=axes)) if self.chance(0.7) else x
        variance = self("ReduceMean", self("Pow", d, 2.0) if self.chance() else self("Mul", d, d), axes=axes)
        y = self("Div", d, self("Sqrt", self("Add", variance, epsilon)))
        return self.arithmetic(y) if self.chance() else y

    def attention(self, x):
        rank = x.array.ndim
        if rank < 2 or x.shape[-2] > 12:
            return None
        keys = self("Transpose", self.peer(x), perm=[*range(rank - 2), rank - 1, rank - 2])
        scores = self("Mul", self("MatMul", x, keys), 0.25)
        hidden, penalty = self.rng.random(scores.shape[-2:]) < 0.4, self.pick(*PENALTIES)
        # As PyTorch has it, a row that is masked whole gives zeros.
        is_guarded = penalty == -math.inf and self.chance()
        hidden[:, 0] &= is_guarded
        if self.chance():
            scores = self("Where", hidden, penalty, scores)
        else:
            scores = self("Add", scores, np.where(hidden, penalty, 0.0), rounds=False)
        shares = self("Softmax", scores)
        if is_guarded:
            shares = self("Where", self("IsNaN", shares), 0.0, shares)
        return self("MatMul", shares, self.peer(x))

    def dimensions(self, x):
        axis, use = self.axis(x), self.pick("scale", "slice", "flatten", "positions")
        size = self.dim(x, axis)
        if use == "flatten":
            return self("Reshape", x, self("Concat", size, [-1], axis=0))
        if use == "positions":
            positions = self("Range", 0, self("Squeeze", self.dim(x, -1)), 1)
            return self("Add", x, self("Cast", positions, to=TensorProto.FLOAT))
        for _ in range(self.pick(1, 2)):
            size = self(self.pick("Add", "Sub", "Mul", "Div", "Mod"), size, [self.pick(1, 2, 3, -2)])
        if use == "slice":
            return self("Slice", x, [0], size, [axis])
        return self("Mul", x, self("Cast", size, to=TensorProto.FLOAT))

    def branch(self, x):
        other, branches = self.peer(x), {}
        for key in ("then_branch", "else_branch"):
            inner, result = self.name(), self.value(x.array)
            first = helper.make_node(self.pick("Neg", "Tanh", "Relu"), [x.name], [inner])
            second = helper.make_node(self.pick("Add", "Mul", "Sub"), [inner, other.name], [result.name])
            branches[key] = helper.make_graph([first, second], key, [], [result.port()])
        condition = self("Greater", self("ReduceSum", self.pick(*self.pool), keepdims=0), 0.5)
        return self("If", condition, captures=(x, other), **branches) if condition.is_well_conditioned() else None

    def quantized(self, x):
        """An integer kernel may be one step off, so nothing reads the result."""

        def snapped(y):
            scale = max(y.magnitude, 0.1) / self.pick(60, 127, 200)
            zero = self.pick(np.int8(0), np.uint8(128), np.int8(-5))
            return self("DequantizeLinear", self("QuantizeLinear", y, scale, zero), scale, zero, rounds=False), scale

        y, _ = snapped(self.blurred(x))  # ONNX and Circle break even an exact tie differently.
        if not y.is_well_conditioned():
            return None
        y = self.pick(self.transpose, self.reshape, lambda y: self("Relu", y), lambda y: self("Add", y, y))(y)
        y, scale = snapped(y)
        self.steps[y] = scale
        return y


MOTIFS = (
    *(Motifs.arithmetic, Motifs.activation, Motifs.binary, Motifs.step, Motifs.step, Motifs.reduce),
    *(Motifs.reshape, Motifs.transpose, Motifs.unit_axis, Motifs.slice, Motifs.concat, Motifs.pad, Motifs.reread),
    *(Motifs.linear, Motifs.convolution, Motifs.convolution, Motifs.norm, Motifs.attention, Motifs.dimensions),
)
RARE_MOTIFS = (Motifs.branch, Motifs.quantized)


def is_usable(y):
    fits = y is not None and 0 < y.array.size <= MAX_ELEMENTS and 0 < y.array.ndim <= MAX_RANK
    return fits and y.magnitude <= MAX_MAGNITUDE and y.is_well_conditioned()


def add_inputs(build):
    """One or two of the same shape. Whole numbers are multiples of the constants, so that they land on steps."""
    shape, inputs = [build.pick(1, 2, 3, 4, 5) for _ in range(build.pick(1, 2, 3, 3, 4, 4))], []
    for _ in range(build.pick(1, 2)):
        if build.chance(0.3):
            inputs.append(build.value(build.rng.integers(-12, 13, shape) * build.pick(1, 3, 7, 10, 41)))
            build.pool.append(build("Cast", inputs[-1], to=TensorProto.FLOAT))
        else:
            inputs.append(build.value(build.weights(*shape).astype(np.float32), is_exact=False))
            build.pool.append(inputs[-1])
    return inputs


def random_graph(seed):
    build = Motifs(np.random.default_rng(seed))
    inputs, results, length = add_inputs(build), [], build.pick(2, 4, 6, 9)
    motifs = MOTIFS + tuple(motif for motif in RARE_MOTIFS if build.chance(0.4))
    while len(results) < length:
        nodes, constants = len(build.nodes), len(build.constants)
        y = build.pick(*motifs)(build, build.pool[-1] if build.chance(0.7) else build.pick(*build.pool))
        if not is_usable(y):
            del build.nodes[nodes:], build.constants[constants:]
            continue
        results.append(y)
        if y.array.dtype == np.float32 and y not in build.steps:
            build.pool.append(y)

    read = {name for node in build.nodes for name in node.input}
    outputs = [y for y in results if y.name not in read or build.chance(0.15)]
    shape, is_dynamic = inputs[0].shape, build.chance(0.35)
    dims = {f"d{axis}": size for axis, size in enumerate(shape) if is_dynamic and build.chance()}
    declared = [f"d{axis}" if f"d{axis}" in dims else size for axis, size in enumerate(shape)]
    model = model_of(build.nodes, [x.port(declared) for x in inputs], [y.port() for y in outputs], build.constants)
    answers = session_of(model).run(None, {x.name: x.array for x in inputs})
    return RandomGraph(model, [x.array for x in inputs], answers, [build.steps.get(y, 0) for y in outputs], dims)
