"""ONNX files, in float and in QDQ, on ONNX Runtime and on Qualcomm's emulator of the HTP."""

import numpy as np
import onnx
import pytest

from harness.cases import answered_case, normal, sqnr, text_case
from harness.exports import ARCHITECTURES, exported_case
from harness.onnx_files import CONVERSIONS, operator_counts, run_htp, run_onnx
from harness.runtimes import run_circlet
from harness.tools import call_tool, convert, run_tool
from test_quantize import cnn, encoder, spiky, with_samples

IMAGE = normal(1, 4, 6, 6)
CONSTANTS = {
    "w": normal(4, 4, 3, 3) / 6,
    "grouped": normal(8, 2, 3, 3) / 4,
    "depthwise": normal(8, 1, 3, 3) / 3,
    "head": normal(64, 5) / 8,
    "square": normal(6, 6),
    "scale": normal(4, seed=1) + 2,
    "shift": normal(4, seed=2),
    "slope": normal(4, 1, 1, seed=3),
    "twice": np.float32([1, 1, 2, 2]),
    "sizes": np.int64([1, 4, 10, 5]),
    "border": np.int64([0, 0, 1, 1, 0, 0, 1, 1]),
    "zero": np.float32(0),
    "six": np.float32(6),
}
# From x to y, with all operators that the file is to have.
FORMS = {
    "pads": ("y = Conv<pads=[2,0,1,3], strides=[2,1], dilations=[1,2]>(x, w, shift)", "Conv"),
    "groups": ("y = Conv<group=2>(x, grouped)", "Conv"),
    "depthwise": ("a = Conv<group=4, pads=[1,1,1,1]>(x, depthwise) y = Clip(a, zero, six)", "Conv Clip"),
    "transposed": ("y = ConvTranspose<strides=[2,2], pads=[0,0,1,1]>(x, w, shift)", "ConvTranspose"),
    "extended": ("y = ConvTranspose<strides=[2,2], output_padding=[1,0]>(x, w)", "ConvTranspose"),
    "max_pool": ("a = Relu(x) y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(a)", "Relu MaxPool"),
    "average": ("y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)", "AveragePool"),
    "padded_average": ("y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(x)", "AveragePool"),
    "flatten": ("a = Conv(x, w) b = Tanh(a) c = Flatten(b) y = MatMul(c, head)", "Conv Tanh Reshape Gemm"),
    "softmax": ("a = Conv(x, w) y = Softmax<axis=1>(a)", "Conv Softmax"),
    "prelu": ("a = Conv(x, w) y = PRelu(a, slope)", "Conv PRelu"),
    "nearest": ('y = Resize<mode="nearest">(x, , twice)', "Resize"),
    "uneven_nearest": (
        'y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , , sizes)',
        "Gather Gather",
    ),
    "linear": ('y = Resize<mode="linear">(x, , , sizes)', "Resize"),
    "shuffle": ("y = DepthToSpace<blocksize=2>(x)", "DepthToSpace"),
    "instance_norm": ("y = InstanceNormalization(x, scale, shift)", "Reshape InstanceNormalization Reshape"),
    "group_norm": ("a = Conv(x, w) y = GroupNormalization<num_groups=2>(a, scale, shift)", "Conv GroupNormalization"),
    "plane_norm": ("y = LayerNormalization<axis=2>(x, square)", "Reshape LayerNormalization Reshape"),
    "gelu": ("y = Gelu(x)", "Gelu"),
}


def form_case(name, folder):
    graph = f"(float[1,4,6,6] x) => (y) {{ {FORMS[name][0]} }}"
    return text_case(folder, graph, [IMAGE], constants=CONSTANTS, opset=21)


def ports_of(path):
    graph = onnx.load(path).graph
    return [(port.name, port.type.tensor_type.elem_type) for port in (*graph.input, *graph.output)]


def unquantized_operators(path):
    """Those with a float operand that no DequantizeLinear gives, or a float result that is not only quantized."""
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    values = (*graph.input, *graph.value_info, *graph.output)
    floats = {value.name for value in values if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT}
    dequantized = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    quantized = {node.input[0] for node in graph.node if node.op_type == "QuantizeLinear"}
    return [
        node.op_type
        for node in graph.node
        if node.op_type not in CONVERSIONS
        and (floats & set(node.input) - dequantized or floats & set(node.output) - quantized)
    ]


def activation_types(path):
    graph = onnx.load(path).graph
    types = {tensor.name: onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).name for tensor in graph.initializer}
    return {types[node.input[2]] for node in graph.node if node.op_type == "QuantizeLinear"}


@pytest.mark.parametrize("name", FORMS)
def test_operators_keep_their_own_forms(name, tmp_path):
    case = form_case(name, tmp_path)
    path = convert(case.model, tmp_path, name="out.onnx")
    case.check(run_onnx(path, case.inputs))
    assert sorted(operator_counts(path).elements()) == sorted(FORMS[name][1].split())


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_float_transformers_get_whole_norms_and_no_further_transpose(name, tmp_path):
    case = exported_case(name, "script14")
    path = convert(case.model, tmp_path, name="out.onnx")
    case.check(run_onnx(path, case.inputs))
    counts = operator_counts(path)
    assert counts["LayerNormalization"] == ARCHITECTURES[name].norms
    assert counts["Transpose"] <= operator_counts(case.model)["Transpose"]
    assert ports_of(path) == ports_of(case.model)
    run_tool("value-test", case.model, path)


def test_dynamic_dimensions_keep_their_names(tmp_path):
    graph = """(float[n,4,h,6] x) => (y, b) {
        a = Conv<auto_pad="SAME_UPPER", strides=[2,1]>(x, w)
        b = Resize<mode="nearest">(a, , twice)
        y = MatMul(a, square)
    }"""
    case = text_case(tmp_path, graph, [IMAGE], constants=CONSTANTS)
    path = convert(case.model, tmp_path, name="out.onnx")
    (port,) = onnx.load(path).graph.input
    assert [dim.dim_param or dim.dim_value for dim in port.type.tensor_type.shape.dim] == ["n", 4, "h", 6]
    for x in (IMAGE, normal(3, 4, 7, 6)):
        answered_case(case.model, [x]).check(run_onnx(path, [x]))


def test_float16_stays_in_ports_and_weights(tmp_path):
    graph = "(float16[1,64] x) => (float16[1,64] y) { y = MatMul(x, w) }"
    case = text_case(tmp_path, graph, [normal(1, 64).astype("f2")], constants={"w": normal(64, 64).astype("f2")})
    path = convert(case.model, tmp_path, name="out.onnx")
    case.check(run_onnx(path, case.inputs), 2e-3)
    assert path.stat().st_size < 1.1 * case.model.stat().st_size


@pytest.mark.parametrize(("dtype", "least"), [("int8", 40), ("int4", 17)])
def test_weights_alone(dtype, least, tmp_path):
    graph = "(float[2,3,64] x) => (y) { y = MatMul(x, w) }"
    case = text_case(tmp_path, graph, [normal(2, 3, 64)], constants={"w": normal(64, 256, seed=1)})
    path = convert(case.model, tmp_path, f"--weights {dtype}", name="out.onnx")
    assert sqnr(run_onnx(path, case.inputs)[0], case.outputs[0]) > least
    assert path.stat().st_size < case.model.stat().st_size * (int(dtype[3:]) + 2) / 32


@pytest.mark.parametrize(("model", "least"), [(cnn, 30), (encoder, 20)])
def test_qdq_is_plain_int8(model, least, tmp_path):
    case, samples = model(tmp_path)
    path = convert(case.model, tmp_path, f"--target qdq --quantize int8 {samples}", name="q.onnx")
    assert activation_types(path) == {"int8"}
    assert unquantized_operators(path) == []
    assert ports_of(path) == ports_of(case.model)
    assert sqnr(run_onnx(path, case.inputs)[0], case.outputs[0]) > least


@pytest.mark.parametrize(
    ("model", "dtype", "least"),
    [(cnn, "int8", 30), (cnn, "int16", 42), (encoder, "int8", 24), (encoder, "int16", 40), (spiky, "int8", 24)],
)
def test_the_htp_runs_it_whole(model, dtype, least, tmp_path):
    case, samples = model(tmp_path)
    path = convert(case.model, tmp_path, f"--target htp --quantize {dtype} {samples}", name="q.onnx")
    assert f"u{dtype}" in activation_types(path)
    assert "int8" not in activation_types(path)
    assert unquantized_operators(path) == []
    for run in (run_onnx, run_htp, run_circlet):
        assert sqnr(run(path, case.inputs)[0], case.outputs[0]) > least
    run_tool("value-test", case.model, path, "--data", tmp_path / "samples", "--min_sqnr", "15")


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("name", FORMS)
def test_the_htp_runs_each_form(name, dtype, tmp_path):
    case, samples = with_samples(form_case(name, tmp_path), tmp_path, lambda seed: [normal(*IMAGE.shape, seed=seed)])
    path = convert(case.model, tmp_path, f"--target htp --quantize {dtype} {samples}", name="q.onnx")
    assert unquantized_operators(path) == []
    assert "Transpose" not in operator_counts(path)
    assert sqnr(run_htp(path, case.inputs)[0], case.outputs[0]) > {"int8": 25, "int16": 38}[dtype]


# Each is far off on the emulator if it is written in the plain way.
FAULTS = {
    "sigmoid": "a = Conv(x, w) b = Sigmoid(a) y = Conv(b, w, shift)",
    "logarithm": "a = Tanh(x) b = Exp(a) y = Log(b)",
    "padding": "a = Conv(x, w, shift) b = Pad(a, border) y = GlobalAveragePool(b)",
    "clip": "a = Add(x, x) b = Clip(a, zero, six) y = Conv(b, w)",
}


@pytest.mark.parametrize("name", FAULTS)
def test_faults_of_the_htp_in_16_bits_are_avoided(name, tmp_path):
    case = text_case(tmp_path, f"(float[1,4,6,6] x) => (y) {{ {FAULTS[name]} }}", [IMAGE], constants=CONSTANTS)
    case, samples = with_samples(case, tmp_path, lambda seed: [normal(*IMAGE.shape, seed=seed)])
    path = convert(case.model, tmp_path, f"--target htp --quantize int16 {samples}", name="q.onnx")
    assert sqnr(run_htp(path, case.inputs)[0], case.outputs[0]) > 38


def test_the_htp_keeps_16_bits_of_both_factors(tmp_path):
    def factors(seed):
        return [normal(4, 16, 32, seed=2 * seed), normal(4, 32, 16, seed=2 * seed + 1)]

    case = text_case(tmp_path, "(float[4,16,32] a, float[4,32,16] b) => (y) { y = MatMul(a, b) }", factors(0))
    case, samples = with_samples(case, tmp_path, factors)
    path = convert(case.model, tmp_path, f"--target htp --quantize int16 {samples}", name="q.onnx")
    # A factor of 8 bits would keep 35 dB.
    assert sqnr(run_htp(path, case.inputs)[0], case.outputs[0]) > 55


def test_the_htp_takes_any_number_but_0_for_true(tmp_path):
    case = text_case(tmp_path, "(int32[5] x) => (y) { y = Cast<to=9>(x) }", [np.int32([0, 1, 2, -3, 256])])
    case.check(run_htp(convert(case.model, tmp_path, "--target htp", name="out.onnx"), case.inputs))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_integer_ports_have_the_type_that_is_asked_for(dtype, tmp_path):
    case, samples = cnn(tmp_path)
    flags = f"--target htp --quantize int8 {samples} --input_type {dtype} --output_type {dtype}"
    path = convert(case.model, tmp_path, flags, name="q.onnx")
    graph = onnx.load(path).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    first = next(node for node in graph.node if node.input[0] == "x")
    last = next(node for node in graph.node if node.output[0] == "y")
    (scale, zero), (result_scale, result_zero) = ([constants[name] for name in end.input[1:]] for end in (first, last))
    codes = np.clip(np.rint(case.inputs[0] / scale) + zero, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    (result,) = run_onnx(path, [codes])
    assert result.dtype == dtype
    assert sqnr((result.astype(np.float32) - result_zero) * result_scale, case.outputs[0]) > 30


def test_a_file_that_another_tool_has_saved_since_is_not_overwritten(tmp_path):
    case = form_case("gelu", tmp_path)
    convert(case.model, tmp_path, name="out.onnx")
    path = convert(case.model, tmp_path, name="out.onnx")
    onnx.save(onnx.load(path), path)
    assert b"are the arguments swapped?" in call_tool("onnx2circle", case.model, path).stderr
