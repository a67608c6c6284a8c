"""A Circle file as the circle-schema package reads it."""

import math
from collections import Counter

import flatbuffers
import numpy as np
from circle_schema.v0_10 import circle

Code = circle.BuiltinOperator.BuiltinOperator
TensorType = circle.TensorType.TensorType

OPERATOR_NAMES = {code: name for name, code in vars(Code).items() if isinstance(code, int)}
DTYPES = {
    getattr(TensorType, name.upper()): np.dtype(name)
    for name in ("bool", "float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8")
}


def shape_of(tensor):
    return [int(size) for size in tensor.shape]


def byte_size(tensor):
    return math.prod(shape_of(tensor)) * DTYPES[tensor.type].itemsize


class CircleFile:
    def __init__(self, path):
        content = path.read_bytes()
        assert content[4:8] == (b"TFL3" if path.suffix == ".tflite" else b"CIR0")
        self.model = circle.Model.ModelT.InitFromPackedBuf(content, 0)
        self.main = self.model.subgraphs[0]

    def to_bytes(self, identifier=b"CIR0"):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), identifier)
        return bytes(builder.Output())

    def name(self, operator):
        """Such as "ADD", or "CUSTOM LayerNorm"."""
        code = self.model.operatorCodes[operator.opcodeIndex]
        name = OPERATOR_NAMES[code.builtinCode]
        return f"CUSTOM {code.customCode.decode()}" if name == "CUSTOM" else name

    def operator_counts(self):
        return Counter(map(self.name, self.main.operators or []))

    def float_operators(self):
        floats = {index for index, tensor in enumerate(self.main.tensors) if tensor.type == TensorType.FLOAT32}
        return {self.name(op) for op in self.main.operators if floats.intersection((*op.inputs, *op.outputs))}

    def inputs_of(self, name):
        """The first operand of each such operator."""
        return [self.main.tensors[op.inputs[0]] for op in self.main.operators or [] if self.name(op) == name]

    def transposed_bytes(self):
        return sum(map(byte_size, self.inputs_of("TRANSPOSE")))

    def ranks_into(self, name):
        return {len(tensor.shape) for tensor in self.inputs_of(name)}

    def max_rank(self):
        return max(len(tensor.shape) for tensor in self.main.tensors)

    def port_names(self):
        """Of the inputs, then of the outputs."""
        return [self.main.tensors[index].name.decode() for index in (*self.main.inputs, *self.main.outputs)]

    def check_container(self):
        """What ONE's loaders take for granted, although the schema cannot say it."""
        assert self.model.buffers[0].data is None, "buffer 0 stands for no data"
        for code in self.model.operatorCodes or []:
            assert code.deprecatedBuiltinCode == min(code.builtinCode, Code.PLACEHOLDER_FOR_GREATER_OP_CODES)
        for graph in self.model.subgraphs:
            for tensor in graph.tensors:
                self._check_tensor(tensor)
            self._check_operators(graph)

    def _check_tensor(self, tensor):
        data = self.model.buffers[tensor.buffer].data
        assert tensor.name
        assert tensor.shape is not None, tensor.name
        assert tensor.shapeSignature is None or len(tensor.shapeSignature) == len(tensor.shape), tensor.name
        assert data is None or len(data) == byte_size(tensor), tensor.name

    def _check_operators(self, graph):
        pending = {index for operator in graph.operators or [] for index in operator.outputs}
        for operator in graph.operators or []:
            name, operands = self.name(operator), [graph.tensors[index] for index in operator.inputs if index >= 0]
            assert pending.isdisjoint(operator.inputs), f"{name} runs before its operand is computed"
            pending.difference_update(operator.outputs)
            if name in {"CONV_2D", "DEPTHWISE_CONV_2D"}:
                assert len(operands) == 3, f"{name} needs a bias"
            if name in {"MEAN", "RESHAPE", "SUM", "TRANSPOSE"}:
                assert operands[1].type == TensorType.INT32, f"{name} needs int32 axes or sizes"
