"""Decomposes the norms of a Circle file, as ONE defines them, for runtimes that have no kernel for them."""

import numpy as np
from circle_schema.v0_10 import circle

from harness.circle_file import DTYPES, OPERATOR_NAMES, Code, shape_of

TENSOR_TYPES = {dtype: code for code, dtype in DTYPES.items()}
OPTIONS = {"ADD": "AddOptions", "SUB": "SubOptions", "MUL": "MulOptions", "MEAN": "ReducerOptions"}


class Writer:
    """Appends float32 operators to a graph. A value is the index of its tensor."""

    def __init__(self, model, graph):
        self.model, self.graph = model, graph

    def shape(self, value):
        return shape_of(self.graph.tensors[value])

    def tensor(self, shape):
        tensor = circle.Tensor.TensorT()
        tensor.name, tensor.shape = f"decomposed/{len(self.graph.tensors)}", list(shape)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(self, array):
        value, buffer = self.tensor(array.shape), circle.Buffer.BufferT()
        buffer.data = array.view(np.uint8)
        self.graph.tensors[value].type = TENSOR_TYPES[array.dtype]
        self.graph.tensors[value].buffer = len(self.model.buffers)
        self.model.buffers.append(buffer)
        return value

    def apply(self, name, *operands, shape=None, **options):
        code, operator = circle.OperatorCode.OperatorCodeT(), circle.Operator.OperatorT()
        code.builtinCode = code.deprecatedBuiltinCode = getattr(Code, name)
        operator.opcodeIndex, operator.inputs = len(self.model.operatorCodes), list(operands)
        operator.outputs = [self.tensor(shape or np.broadcast_shapes(*map(self.shape, operands)))]
        if table := OPTIONS.get(name):
            operator.builtinOptionsType = getattr(circle.BuiltinOptions.BuiltinOptions, table)
            operator.builtinOptions = getattr(getattr(circle, table), f"{table}T")()
            for field, setting in options.items():
                setattr(operator.builtinOptions, field, setting)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return operator.outputs[0]

    def in_float(self, x):
        tensor = self.graph.tensors[x]
        if tensor.type == TENSOR_TYPES[np.dtype(np.float32)]:
            return x
        data, steps = self.model.buffers[tensor.buffer].data, tensor.quantization
        if data is None:
            return self.apply("DEQUANTIZE", x)
        return self.constant(np.float32((data.view(DTYPES[tensor.type]) - steps.zeroPoint) * steps.scale))

    def mean(self, x, axes):
        for axis in axes:  # onert is reliable along a single axis only
            shape = self.shape(x)
            shape[axis] = 1
            x = self.apply("MEAN", x, self.constant(np.int32([axis])), shape=shape, keepDims=True)
        return x

    def rms_scaled(self, x, axes, epsilon, gamma):
        power = self.apply("ADD", self.mean(self.apply("MUL", x, x), axes), self.constant(np.float32([epsilon])))
        return self.apply("MUL", self.apply("MUL", x, self.apply("RSQRT", power)), gamma)

    def instance_norm(self, options, x, gamma, beta):
        assert len(self.shape(x)) == 4, "only the channels-last INSTANCE_NORM of rank 4 suits an NPU"
        assert all(self.shape(parameter) in ([1], self.shape(x)[3:]) for parameter in (gamma, beta))
        scaled = self.rms_scaled(self.apply("SUB", x, self.mean(x, (1, 2))), (1, 2), options.epsilon, gamma)
        return self.apply("ADD", scaled, beta, fusedActivationFunction=options.fusedActivationFunction)

    def rms_norm(self, options, x, gamma):
        assert len(self.shape(x)) in (3, 4), "no runtime of ONE takes an RMS_NORM of another rank"
        assert self.shape(gamma) in ([1], self.shape(x)[-1:])
        return self.rms_scaled(x, (len(self.shape(x)) - 1,), options.epsilon, gamma)


def decompose(file, names):
    """Edits a CircleFile. `names` holds INSTANCE_NORM, RMS_NORM or both."""
    for graph in file.model.subgraphs:
        writer, originals, graph.operators = Writer(file.model, graph), graph.operators or [], []
        for operator in originals:
            if file.name(operator) in names:
                operands = [writer.in_float(x) for x in operator.inputs]
                result = getattr(writer, file.name(operator).lower())(operator.builtinOptions, *operands)
                if operands[0] != operator.inputs[0]:
                    writer.apply("QUANTIZE", result)
                del graph.tensors[-1]
                graph.operators[-1].outputs = operator.outputs
            else:
                graph.operators.append(operator)
    # A runtime looks up every listed code, even one that no operator has.
    for code in file.model.operatorCodes or []:
        if OPERATOR_NAMES[code.builtinCode] in names:
            code.builtinCode = code.deprecatedBuiltinCode = Code.MUL
    return file
