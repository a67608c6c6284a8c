"""Builds an ONNX graph node by node, and has ONNX Runtime compute each node as it is added.

So a generator knows every shape and value. Each value also has two shadows, which are computed with opposite noise far
above rounding. If they stray from it, it is ill-conditioned: a tie or a cancellation has no one right answer.
"""

from dataclasses import dataclass, replace

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

NOISE, MAX_DRIFT = 1e-5, 1e-3
MOVES = {"Concat", "Expand", "Gather", "Identity", "Pad", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}
SELECTS = {"Abs", "Cast", "Ceil", "Floor", "Max", "Min", "Neg", "Relu", "Round", "Where"}
CORRECTLY_ROUNDED = {"Add", "Div", "Mul", "Sub"}
STEPS = {"ArgMax", "Cast", "Ceil", "Floor", "Greater", "GreaterOrEqual", "Less", "Round"}


@dataclass(eq=False)
class Value:
    name: str
    array: np.ndarray
    shadows: list[np.ndarray]
    is_exact: bool = True
    """It comes from whole numbers and constants by correctly rounded operators, so even a tie has one answer."""

    @property
    def shape(self):
        return self.array.shape

    @property
    def magnitude(self):
        return float(np.abs(self.array[np.isfinite(self.array)].astype(float)).max(initial=0))

    def is_well_conditioned(self):
        allowed = MAX_DRIFT * self.magnitude if self.array.dtype.kind == "f" else 0
        return np.isfinite(self.array).all() and all(
            shadow.shape == self.shape and np.allclose(shadow, self.array, rtol=0, atol=allowed)
            for shadow in self.shadows
        )

    def port(self, shape=None):
        kind = helper.np_dtype_to_tensor_dtype(self.array.dtype)
        return helper.make_tensor_value_info(self.name, kind, [None] * self.array.ndim if shape is None else shape)


def model_of(nodes, inputs, outputs, constants=()):
    graph = helper.make_graph(nodes, "main", inputs, outputs, constants)
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


class GraphBuilder:
    def __init__(self, rng):
        self.rng, self.count = rng, 0
        self.nodes, self.constants = [], []

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def value(self, array, *, is_exact=True):
        return Value(self.name(), array, [array, array], is_exact)

    def constant(self, elements):
        """Python's floats become float32."""
        array = np.asarray(elements)
        value = self.value(array.astype(np.float32) if array.dtype == np.float64 else array)
        self.constants.append(numpy_helper.from_array(value.array, value.name))
        return value

    def __call__(self, op, *operands, captures=(), rounds=True, **attributes):
        """An operand that is no Value becomes a constant. `captures` are the values that subgraphs read."""
        operands = [x if isinstance(x, Value) else self.constant(x) for x in operands]
        node = helper.make_node(op, [x.name for x in operands], [self.name()], **attributes)
        self.nodes.append(node)
        read = list(dict.fromkeys([*operands, *captures]))
        result = helper.make_empty_tensor_value_info(node.output[0])
        session = session_of(model_of([node], [x.port() for x in read], [result]))
        array = session.run(None, {x.name: x.array for x in read})[0]
        is_float = array.dtype.kind == "f"
        is_exact = all(x.is_exact for x in read) and (not is_float or op in MOVES | SELECTS | CORRECTLY_ROUNDED)
        value = Value(node.output[0], array, [array, array], is_exact)
        if not (is_exact and op in STEPS):
            value.shadows = [session.run(None, {x.name: x.shadows[side] for x in read})[0] for side in (0, 1)]
        return self.blurred(value) if is_float and rounds and op not in MOVES | SELECTS else value

    def blurred(self, value):
        """The same value, with more noise in its shadows."""
        noise = self.rng.standard_normal(value.shape) * NOISE * value.magnitude
        above, below = value.shadows
        return replace(value, shadows=[np.array(x, value.array.dtype) for x in (above + noise, below - noise)])
