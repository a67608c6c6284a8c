"""Makes small Circle files with Samsung's bindings, of any version of the schema."""

import importlib

import flatbuffers
import numpy as np
from flatbuffers import flexbuffers


class Maker:
    def __init__(self, version="v0_10"):
        self.package = importlib.import_module(f"circle_schema.{version}.circle")
        self.model = self.table("Model", buffers=[self.table("Buffer")], operatorCodes=[], subgraphs=[])
        self.start_graph()

    def table(self, kind, **fields):
        table = getattr(getattr(self.package, kind), f"{kind}T")()
        assert fields.keys() <= vars(table).keys()
        vars(table).update(fields)
        return table

    def enum(self, kind, member):
        return getattr(getattr(getattr(self.package, kind), kind), member)

    def start_graph(self):
        self.graph = self.table("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.model.subgraphs.append(self.graph)

    def buffer(self, data):
        self.model.buffers.append(self.table("Buffer", data=np.frombuffer(data, np.uint8)))
        return len(self.model.buffers) - 1

    def tensor(self, shape, dtype="float32", **fields):
        index = len(self.graph.tensors)
        fields = {"name": f"t{index}", "shape": list(shape), "type": self.enum("TensorType", dtype.upper()), **fields}
        self.graph.tensors.append(self.table("Tensor", **fields))
        return index

    def input(self, shape, dtype="float32", **fields):
        self.graph.inputs.append(self.tensor(shape, dtype, **fields))
        return self.graph.inputs[-1]

    def constant(self, values, dtype="float32", shape=None, **fields):
        array = np.array(values, dtype)
        return self.tensor(shape or array.shape, dtype, buffer=self.buffer(array.tobytes()), **fields)

    def operator(self, name, inputs, outputs, options=None, **fields):
        """A name in capitals is a builtin, with `fields` in its table `options`. Any other is a custom operator."""
        code = self.enum("BuiltinOperator", name if name.isupper() else "CUSTOM")
        entry = self.table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127))
        operator = self.table("Operator", opcodeIndex=len(self.model.operatorCodes), inputs=inputs, outputs=outputs)
        if not name.isupper():
            entry.customCode, operator.customOptions = name, list(flexbuffers.Dumps(fields))
        elif options:
            operator.builtinOptionsType = self.enum("BuiltinOptions", options)
            operator.builtinOptions = self.table(options, **fields)
        self.model.operatorCodes.append(entry)
        self.graph.operators.append(operator)

    def apply(self, name, inputs, shape, options=None, **fields):
        """The same for one float32 result, which it returns."""
        result = self.tensor(shape)
        self.operator(name, inputs, [result], options, **fields)
        return result

    def save(self, path):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"CIR0")
        path.write_bytes(builder.Output())
        return path
