"""Random quantized TFLite graphs, written with Samsung's bindings. Each tensor is an image [1,H,W,C] and an output."""

import flatbuffers
import numpy as np
from circle_schema.v0_10 import circle

from harness.circle_file import DTYPES, Code

TYPE_CODES = {dtype: code for code, dtype in DTYPES.items()}
SAME, VALID = 0, 1


def options(table, **fields):
    made = getattr(getattr(circle, table), table + "T")()
    vars(made).update(fields)
    return getattr(circle.BuiltinOptions.BuiltinOptions, table), made


class IntegerGraph:
    def __init__(self, dtype, seed):
        self.dtype, self.rng = np.dtype(dtype), np.random.default_rng(seed)
        self.limits = np.iinfo(dtype)
        self.model, self.graph = circle.Model.ModelT(), circle.SubGraph.SubGraphT()
        self.model.version, self.model.subgraphs, self.model.operatorCodes = 3, [self.graph], []
        self.model.buffers = [circle.Buffer.BufferT()]
        self.graph.tensors, self.graph.operators, self.graph.inputs, self.graph.outputs = [], [], [], []
        self.inputs = []

    def to_bytes(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def tensor(self, shape, dtype, scale=None, zero=0, data=None, axis=0):
        tensor = circle.Tensor.TensorT()
        tensor.name, tensor.shape, tensor.type = f"t{len(self.graph.tensors)}", list(shape), TYPE_CODES[np.dtype(dtype)]
        if scale is not None:
            parameters = tensor.quantization = circle.QuantizationParameters.QuantizationParametersT()
            parameters.scale = np.ravel(scale).astype(np.float32)
            parameters.zeroPoint, parameters.quantizedDimension = [int(zero)] * np.size(scale), axis
        if data is not None:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(circle.Buffer.BufferT())
            self.model.buffers[-1].data = np.frombuffer(np.asarray(data, dtype).tobytes(), np.uint8)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def activation(self, shape, reach, *, dtype=None, is_positive=False, data=None):
        """It covers about -reach to reach."""
        limits = np.iinfo(dtype or self.dtype)
        middle = (limits.min + limits.max + 1) // 2
        zero = 0 if limits.bits == 16 else limits.min if is_positive else middle + self.rng.integers(-40, 40)
        return self.tensor(shape, limits.dtype, reach * self.rng.uniform(0.7, 1.5) / 2 ** (limits.bits - 1), zero, data)

    def codes(self, shape, low=None):
        return self.rng.integers(self.limits.min if low is None else low, self.limits.max + 1, shape).astype(self.dtype)

    def input(self, *, is_positive=False):
        shape = [1, *self.rng.integers(4, 8, 2), self.rng.integers(2, 40)]
        self.graph.inputs.append(self.activation(shape, self.rng.uniform(1, 8), is_positive=is_positive))
        self.inputs.append(
            self.codes(shape, max(self.zero(self.graph.inputs[-1]), self.limits.min) + 1 if is_positive else None)
        )
        return self.graph.inputs[-1]

    def shape(self, x):
        return list(self.graph.tensors[x].shape)

    def scale(self, x):
        return self.graph.tensors[x].quantization.scale[0]

    def zero(self, x):
        return self.graph.tensors[x].quantization.zeroPoint[0]

    def reach(self, x):
        return self.scale(x) * 2 ** (self.limits.bits - 1)

    def add(self, name, operands, result, settings=(0, None)):
        code, operator = circle.OperatorCode.OperatorCodeT(), circle.Operator.OperatorT()
        code.builtinCode = getattr(Code, name)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        operator.opcodeIndex, operator.inputs, operator.outputs = len(self.model.operatorCodes), operands, [result]
        operator.builtinOptionsType, operator.builtinOptions = settings
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        self.graph.outputs.append(result)
        return result

    def fused(self):
        return {"fusedActivationFunction": int(self.rng.choice([0, 0, 1, 3]))}

    def weights_and_bias(self, x, shape, axis):
        if self.dtype == np.uint8:
            scale = np.float32(self.rng.uniform(0.5, 1) / 128)
            weights = self.tensor(shape, np.uint8, scale, self.rng.integers(100, 150), self.codes(shape))
        else:
            scale = (self.rng.uniform(0.5, 1, shape[axis]) / 128).astype(np.float32)
            weights = self.tensor(shape, np.int8, scale, 0, self.rng.integers(-127, 128, shape), axis)
        shifts = self.rng.integers(-64, 64, shape[axis]) * self.limits.max
        wide = np.int64 if self.dtype == np.int16 else np.int32
        return [weights, self.tensor([shape[axis]], wide, scale * self.scale(x), 0, shifts)]

    def layer(self, name, x):
        _, height, width, channels = self.shape(x)
        units, stride = int(self.rng.integers(1, 40)), int(self.rng.integers(1, 3))
        window = {"padding": SAME, "strideH": stride, "strideW": stride}
        image = [1, -(-height // stride), -(-width // stride)]
        if name == "FULLY_CONNECTED":
            filters, result, terms = [units, channels], [1, height, width, units], channels
            settings = options("FullyConnectedOptions", keepNumDims=True, **self.fused())
        elif name == "DEPTHWISE_CONV_2D":
            filters, result, terms = [1, 3, 3, channels], [*image, channels], 9
            settings = options("DepthwiseConv2DOptions", depthMultiplier=1, **window, **self.fused())
        elif name == "CONV_2D":
            filters, result, terms = [units, 3, 2, channels], [*image, units], 6 * channels
            settings = options("Conv2DOptions", **window, **self.fused())
        else:
            filters, result, terms = [units, 3, 2, channels], [1, height * stride, width * stride, units], 6 * channels
            settings = options("TransposeConvOptions", **window)
        weights, bias = self.weights_and_bias(x, filters, 3 if name == "DEPTHWISE_CONV_2D" else 0)
        operands = (
            [self.tensor([4], np.int32, data=result), weights, x, bias]
            if name == "TRANSPOSE_CONV"
            else [x, weights, bias]
        )
        return self.add(name, operands, self.activation(result, self.reach(x) * terms**0.5 / 2), settings)

    def batch_matmul(self, name, x):
        _, height, width, channels = self.shape(x)
        result = self.activation([1, height, width, width], self.reach(x) ** 2 * channels**0.5)
        return self.add(name, [x, x], result, options("BatchMatMulOptions", adjointRhs=True))

    def binary(self, name, x):
        shape = self.shape(x)[-1 if self.rng.random() < 0.5 or name == "PRELU" else 0 :]
        other = self.activation(shape, self.rng.uniform(0.3, 3), data=self.codes(shape))
        a, b = self.reach(x), self.reach(other)
        reach = {"MUL": a * b, "PRELU": a * max(b, 1), "SQUARED_DIFFERENCE": (a + b) ** 2}.get(name, a + b)
        pot = {} if name == "MUL" else {"potScaleInt16": False}
        settings = options(name.title() + "Options", **self.fused(), **pot) if len(name) == 3 else (0, None)
        return self.add(name, [x, other], self.activation(self.shape(x), reach), settings)

    def pool(self, name, x):
        settings = options(
            "Pool2DOptions", padding=SAME, strideH=1, strideW=1, filterHeight=3, filterWidth=2, **self.fused()
        )
        return self.add(name, [x], self.tensor(self.shape(x), self.dtype, self.scale(x), self.zero(x)), settings)

    def reduction(self, name, x):
        axes = [[1, 2], [3], [1]][self.rng.integers(3)]
        shape = [1 if axis in axes else size for axis, size in enumerate(self.shape(x))]
        result = self.activation(shape, self.reach(x) * (4 if name == "SUM" else 0.7))
        return self.add(
            name, [x, self.tensor([len(axes)], np.int32, data=axes)], result, options("ReducerOptions", keepDims=True)
        )

    def bounded(self, name, x):
        scale, zero = (1 / 128, self.limits.min + 128) if name == "TANH" else (1 / 256, self.limits.min)
        result = self.tensor(self.shape(x), self.dtype, *((1 / 32768, 0) if self.dtype == np.int16 else (scale, zero)))
        return self.add(name, [x], result, options("SoftmaxOptions", beta=1.0) if name == "SOFTMAX" else (0, None))

    def unary(self, name, x):
        settings = {
            "LEAKY_RELU": options("LeakyReluOptions", alpha=0.2),
            "GELU": options("GeluOptions", approximate=self.rng.random() < 0.5),
        }
        return self.add(name, [x], self.activation(self.shape(x), self.reach(x)), settings.get(name, (0, None)))

    def requantization(self, name, x):
        """To another type and back."""
        other = (
            np.int16
            if self.dtype == np.int8 and self.rng.random() < 0.5
            else np.uint8
            if self.dtype == np.int8
            else np.int8
        )
        between = self.add(name, [x], self.activation(self.shape(x), self.reach(x), dtype=other))
        return self.add(name, [between], self.activation(self.shape(x), self.reach(x)))
