"""ONNX's own tests of its operators, as the installed onnx package generates them."""

import warnings

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

from harness.cases import Case

PORT_TYPES = {"bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32"}
# Their expected values are those of one random generator.
RANDOM = ("Bernoulli", "Multinomial", "Random")
# In a real model all their inputs but the first are weights or settings.
PARAMETRIZED = (
    *("BatchNormalization", "Clip", "Conv", "CumProd", "CumSum", "DequantizeLinear", "Dropout", "GRU"),
    *("GroupNormalization", "InstanceNormalization", "LSTM", "OneHot", "Pad", "QLinear", "QuantizeLinear", "RNN"),
    *("Resize", "Upsample"),
)


def _array(value):
    """None unless a Circle file can have it as an input or output."""
    if isinstance(value, onnx.TensorProto):
        value = onnx.numpy_helper.to_array(value)
    if isinstance(value, np.ndarray | np.generic) and value.size and value.dtype.name in PORT_TYPES:
        return np.array(value, order="C")
    return None


def _is_testable(test, values):
    nodes = test.model.graph.node
    is_random = "training" in test.name or any(node.op_type.startswith(RANDOM) for node in nodes)
    return not is_random and not any(node.domain for node in nodes) and all(value is not None for value in values)


def _freeze_settings(graph, inputs):
    """Turns the inputs that exporters write as constants into initializers, and returns the others."""
    parametrized = all(node.op_type.startswith(PARAMETRIZED) for node in graph.node)
    fed = inputs[:1]
    for port, value in list(zip(graph.input, inputs, strict=True))[1:]:
        if parametrized or (value.dtype == np.int64 and value.ndim < 2):
            graph.initializer.append(onnx.numpy_helper.from_array(value, port.name))
            graph.input.remove(port)
        else:
            fed.append(value)
    return fed


def node_tests(folder):
    """Writes each model to `folder`, under the name of its test."""
    with warnings.catch_warnings(action="ignore"):
        tests = collect_testcases(None)
    cases = []
    for test in tests:
        inputs, outputs = (list(map(_array, side)) for side in test.data_sets[0])
        if _is_testable(test, inputs + outputs):
            case = Case(folder / f"{test.name}.onnx", _freeze_settings(test.model.graph, inputs), outputs)
            onnx.save(test.model, case.model)
            cases.append(case)
    return cases
