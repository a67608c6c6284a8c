"""Writes single nodes into a Circle file with Samsung's own bindings."""

import flatbuffers
import numpy as np
from circle_schema.v0_10 import circle

from harness.circle_file import DTYPES, Code
from harness.single_nodes import OPERATORS, Constant

TENSOR_TYPES = {dtype: code for code, dtype in DTYPES.items()}


def operator_code(name):
    code = circle.OperatorCode.OperatorCodeT()
    code.builtinCode = getattr(Code, name)
    code.deprecatedBuiltinCode = min(code.builtinCode, Code.PLACEHOLDER_FOR_GREATER_OP_CODES)
    return code


class SideBySide:
    """A Circle file of unconnected nodes. With `dynamic_batch` the first dimension of each input is dynamic."""

    def __init__(self, nodes, *, dynamic_batch):
        self.model, self.graph = circle.Model.ModelT(), circle.SubGraph.SubGraphT()
        self.model.operatorCodes, self.model.subgraphs = list(map(operator_code, OPERATORS)), [self.graph]
        self.model.buffers = [circle.Buffer.BufferT()]
        self.graph.tensors, self.graph.inputs, self.graph.outputs = [], [], []
        self.inputs, self.outputs, self.dynamic_batch = [], [], dynamic_batch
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
            self.graph.inputs.append(self.tensor(value, [0] if self.dynamic_batch and value.shape[:1] > (1,) else []))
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
        operator.outputs = [self.tensor(result, range(result.ndim * self.dynamic_batch)) for result in results]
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
