"""float16 models, and the files that ONNX Runtime's quantizers write."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.transformers.float16 import convert_float_to_float16

from harness.cases import answered_case, normal, text_case
from harness.circle_file import CircleFile, TensorType
from harness.exports import ARCHITECTURES, exported_case
from harness.runtimes import run_circlet, run_litert, run_onert
from harness.tools import convert, run_tool

LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
SCHEMES = {
    "int8": (QuantType.QInt8, QuantType.QInt8, False),
    "int8_channels": (QuantType.QInt8, QuantType.QInt8, True),
    "uint8": (QuantType.QUInt8, QuantType.QUInt8, False),
    "mixed_channels": (QuantType.QUInt8, QuantType.QInt8, True),
}


@pytest.mark.parametrize("name", ["vit", "gpt2"])
def test_float16_is_computed_in_float32(name, tmp_path):
    case = exported_case(name, "script14")
    onnx.save(convert_float_to_float16(onnx.load(case.model)), tmp_path / "half.onnx")
    path = convert(tmp_path / "half.onnx", tmp_path, "--fuse_layernorm --ln_to_instnorm")
    counts = CircleFile(path).operator_counts()
    assert (counts["INSTANCE_NORM"], counts["GELU"]) == (ARCHITECTURES[name].norms, 2)
    inputs = [x.astype(np.float16) if x.dtype == np.float32 else x for x in case.inputs]
    for run in (run_litert, run_circlet):
        (result,), (right,) = run(path, inputs), case.outputs
        assert result.dtype == np.float16
        # The answer is that of the weights before they were rounded to 11 bits.
        np.testing.assert_allclose(result, right, rtol=0, atol=1e-2 * np.abs(right).max())


@pytest.fixture
def small_net(tmp_path):
    graph = """(float[1,3,8,8] x) => (float[1,5] y) {
        a = Conv<pads=[1,1,1,1]>(x, w1, b1)  b = Relu(a)  c = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)
        d = Conv<group=8, pads=[1,1,1,1]>(c, w2)  e = Add(c, d)  f = Mul(e, c)
        g = GlobalAveragePool(f)  h = Flatten(g)  y = Gemm<transB=1>(h, w3, b3)
    }"""
    shapes = {"w1": (8, 3, 3, 3), "b1": (8,), "w2": (8, 1, 3, 3), "w3": (5, 8), "b3": (5,)}
    constants = {name: normal(*shape, seed=seed) / 3 for seed, (name, shape) in enumerate(shapes.items())}
    return text_case(tmp_path, graph, [normal(1, 3, 8, 8)], constants=constants)


class OneSample(quantization.CalibrationDataReader):
    def __init__(self, case):
        self.feeds = iter([{"x": case.inputs[0]}])

    def get_next(self):
        return next(self.feeds, None)


def quantized_case(case, form, scheme):
    path, (activations, weights, per_channel) = case.model.with_name("quantized.onnx"), SCHEMES[scheme]
    quantization.quantize_static(
        case.model,
        path,
        OneSample(case),
        form,
        per_channel=per_channel,
        activation_type=activations,
        weight_type=weights,
    )
    return path


def check_steps(results, case, file):
    """One rounding that tips the other way may move a result by a step, and the last rounding by another."""
    step = file.inputs_of("DEQUANTIZE")[-1].quantization.scale[0]
    np.testing.assert_allclose(results[0], case.outputs[0], rtol=0, atol=2.01 * step)


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator], ids=str)
@pytest.mark.parametrize("scheme", SCHEMES)
def test_operators_become_quantized(small_net, form, scheme, tmp_path):
    # The answer comes from the QDQ form: ONNX Runtime's kernels for mixed signs saturate on some processors.
    case = answered_case(quantized_case(small_net, QuantFormat.QDQ, scheme), small_net.inputs)
    model = quantized_case(small_net, form, scheme)
    path = convert(model, tmp_path)
    file = CircleFile(path)
    file.check_container()
    for name in (*LAYERS, "ADD", "MUL", "MAX_POOL_2D", "MEAN"):
        assert {x.type for x in file.inputs_of(name)} == {TensorType.UINT8 if scheme == "uint8" else TensorType.INT8}
    assert file.operator_counts()["QUANTIZE"] == file.operator_counts()["DEQUANTIZE"] == 1
    check_steps(run_litert(path, case.inputs), case, file)
    check_steps(run_circlet(path, case.inputs), case, file)
    run_tool("value-test", model, path)


@pytest.mark.parametrize("scheme", ["int8_channels", "uint8"])
def test_quantized_on_onert(small_net, scheme, tmp_path):
    case = answered_case(quantized_case(small_net, QuantFormat.QDQ, scheme), small_net.inputs)
    path = convert(case.model, tmp_path, "--target onert")
    file = CircleFile(path)
    assert file.inputs_of("CONV_2D")[0].type != TensorType.FLOAT32
    check_steps(run_onert(path, case.inputs), case, file)


def test_a_quantized_group_norm_needs_no_transpose(tmp_path):
    graph = """(float[1,3,4,4] x) => (float[1,2,4,4] y) {
        a = Conv(x, w1, b1)  g = Reshape(a, grouped)  n = InstanceNormalization(g, ones, zeros)
        r = Reshape(n, plain)  s = Mul(r, gamma)  y = Conv(s, w2)
    }"""
    shapes = {"w1": (6, 3, 1, 1), "b1": (6,), "gamma": (6, 1, 1), "w2": (2, 6, 1, 1)}
    constants = {name: normal(*shape, seed=seed) for seed, (name, shape) in enumerate(shapes.items())}
    constants |= {"grouped": np.int64([1, 2, -1]), "plain": np.int64([1, 6, 4, 4])}
    constants |= {"ones": np.float32([1, 1]), "zeros": np.float32([0, 0])}
    plain = text_case(tmp_path, graph, [normal(1, 3, 4, 4)], constants=constants)
    case = answered_case(quantized_case(plain, QuantFormat.QDQ, "int8_channels"), plain.inputs)
    path = convert(case.model, tmp_path, "--target npu --nchw_to_nhwc_input_shape --nchw_to_nhwc_output_shape")
    file = CircleFile(path)
    assert (file.operator_counts()["INSTANCE_NORM"], file.operator_counts()["TRANSPOSE"]) == (1, 0)
    (result,) = run_litert(path, [np.moveaxis(case.inputs[0], 1, -1).copy()])
    check_steps([np.moveaxis(result, -1, 1)], case, file)


def test_dynamic_quantization_keeps_its_weights_small(tmp_path):
    weights = normal(600, 64)
    graph = "(float[3,600] x) => (float[3,64] y) { y = MatMul(x, w) }"
    plain = text_case(tmp_path, graph, [normal(3, 600, seed=1)], constants={"w": weights})
    quantization.quantize_dynamic(plain.model, tmp_path / "dynamic.onnx", weight_type=QuantType.QUInt8)
    case = answered_case(tmp_path / "dynamic.onnx", plain.inputs)
    path = convert(case.model, tmp_path)
    assert path.stat().st_size < weights.nbytes / 3
    case.check(run_litert(path, case.inputs))
    case.check(run_circlet(path, case.inputs))


def test_long_integer_sums_are_exact(tmp_path):
    a, b = (np.random.default_rng(seed).integers(200, 256, (5000, 2), np.uint8) for seed in (0, 1))
    graph = "(uint8[2,5000] a, uint8[5000,2] b) => (int32[2,2] y) { y = MatMulInteger(a, b) }"
    case = text_case(tmp_path, graph, [a.T.copy(), b])
    case.check(run_litert(convert(case.model, tmp_path), case.inputs))
