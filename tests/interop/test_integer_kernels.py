"""The interpreter's integer kernels, beside LiteRT's reference kernels."""

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

from harness.integer_graphs import IntegerGraph
from harness.runtimes import run_circlet

ALL, SIGNED, BYTES = ["int8", "uint8", "int16"], ["int8", "int16"], ["int8", "uint8"]
EXACT = {
    "CONV_2D": (IntegerGraph.layer, ALL),
    "DEPTHWISE_CONV_2D": (IntegerGraph.layer, ALL),
    "FULLY_CONNECTED": (IntegerGraph.layer, ALL),
    "TRANSPOSE_CONV": (IntegerGraph.layer, ALL),
    "BATCH_MATMUL": (IntegerGraph.batch_matmul, SIGNED),
    "ADD": (IntegerGraph.binary, ALL),
    "SUB": (IntegerGraph.binary, ALL),
    "MUL": (IntegerGraph.binary, ALL),
    "PRELU": (IntegerGraph.binary, BYTES),
    "SQUARED_DIFFERENCE": (IntegerGraph.binary, ["int8"]),
    "AVERAGE_POOL_2D": (IntegerGraph.pool, ALL),
    "MAX_POOL_2D": (IntegerGraph.pool, ALL),
    "MEAN": (IntegerGraph.reduction, ALL),
    "SUM": (IntegerGraph.reduction, ALL),
    "SOFTMAX": (IntegerGraph.bounded, ALL),
    "LOGISTIC": (IntegerGraph.bounded, BYTES),
    "TANH": (IntegerGraph.bounded, BYTES),
    "ABS": (IntegerGraph.unary, SIGNED),
    "ELU": (IntegerGraph.unary, ["int8"]),
    "EXP": (IntegerGraph.unary, SIGNED),
    "GELU": (IntegerGraph.unary, ALL),
    "HARD_SWISH": (IntegerGraph.unary, BYTES),
    "LEAKY_RELU": (IntegerGraph.unary, ALL),
    "LOG": (IntegerGraph.unary, SIGNED),
    "RELU": (IntegerGraph.unary, ALL),
    "RELU6": (IntegerGraph.unary, ALL),
    "RSQRT": (IntegerGraph.unary, SIGNED),
    "QUANTIZE": (IntegerGraph.requantization, ALL),
}
POSITIVE = {"LOG", "RSQRT"}


def differences(graph, folder):
    """The largest for each output, in steps, of the fast and the reference kernels."""
    path = folder / "model.tflite"
    path.write_bytes(graph.to_bytes())
    session = litert.Interpreter(str(path), experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF)
    session.allocate_tensors()
    for index, value in zip(graph.graph.inputs, graph.inputs, strict=True):
        session.set_tensor(index, value)
    session.invoke()
    expected = [session.get_tensor(index).astype(int) for index in graph.graph.outputs]
    runs = [run_circlet(path, graph.inputs, *flags) for flags in ([], ["--reference"])]
    return [max(int(np.abs(wanted - got).max()) for got in both) for wanted, *both in zip(expected, *runs, strict=True)]


@pytest.mark.parametrize(("name", "dtype"), [(name, dtype) for name, (_, dtypes) in EXACT.items() for dtype in dtypes])
def test_each_operator_is_exact(name, dtype, tmp_path):
    graph = IntegerGraph(dtype, list(name.encode()))
    for _ in range(12):
        EXACT[name][0](graph, name, graph.input(is_positive=name in POSITIVE))
    assert not any(found := differences(graph, tmp_path)), found


@pytest.mark.parametrize("dtype", ALL)
def test_random_graphs_are_exact(dtype, tmp_path):
    names = [name for name, (_, dtypes) in EXACT.items() if dtype in dtypes and name not in POSITIVE]
    graph = IntegerGraph(dtype, 0)
    for _ in range(30):
        x = graph.input()
        for name in graph.rng.choice(names, 4, replace=False):
            x = EXACT[name][0](graph, name, x)
    assert not any(found := differences(graph, tmp_path)), found


@pytest.mark.parametrize(("name", "steps"), [("LOGISTIC", 2), ("TANH", 4)])
def test_real_numbers_are_near_the_table_that_follows_from_no_formula(name, steps, tmp_path):
    graph = IntegerGraph("int16", 0)
    for _ in range(12):
        graph.bounded(name, graph.input())
    assert max(differences(graph, tmp_path)) <= steps
