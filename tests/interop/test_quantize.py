"""Quantized files on LiteRT's integer kernels, on onert and in Vela, beside ONNX Runtime's float results."""

import json

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from harness.cases import answered_case, normal, sqnr, text_case
from harness.circle_file import DTYPES, CircleFile, TensorType
from harness.runtimes import run_circlet, run_onert, run_tflite
from harness.tools import ROOT, convert, run_tool
from harness.vela import WHOLE, compiled_by_vela

FLOAT_PORTS = "--input_type float32 --output_type float32"
CNN = """(float[1,3,16,16] x) => (float[1,10] y) {
    a = Conv<strides=[2,2], pads=[2,2,2,2]>(x, stem, shift)
    b = Relu(a)
    c = Conv<group=8, pads=[1,1,1,1]>(b, depthwise)
    d = Add(b, c)
    e = MaxPool<kernel_shape=[2,2], strides=[2,2]>(d)
    f = Sigmoid(e)
    g = Concat<axis=1>(e, f)
    h = GlobalAveragePool(g)
    i = Flatten(h)
    y = MatMul(i, head)
}"""
# One token is a hundred times as large as the others, as [SEP] is in BERT.
SPIKY_BLOCK = """(float[1,16,64] x) => (float[1,16,64] y) {
    spiky = Mul(x, spikes)
    unit = LayerNormalization(spiky, gamma)
    y = MatMul(unit, w)
}"""


def with_samples(case, folder, draw):
    """The flag for 32 samples. The case's own input is none of them."""
    (folder / "samples").mkdir()
    for seed in range(1, 33):
        np.savez(folder / "samples" / f"{seed}.npz", *draw(seed))
    return case, f"--calibration {folder / 'samples'}"


def cnn(folder):
    constants = {"stem": normal(8, 3, 5, 5) / 8, "shift": normal(8), "depthwise": normal(8, 1, 3, 3) / 3}
    case = text_case(folder, CNN, [normal(1, 3, 16, 16)], constants=constants | {"head": normal(16, 10)})
    return with_samples(case, folder, lambda seed: [normal(1, 3, 16, 16, seed=seed)])


def encoder(folder):
    def sentence(seed):
        rng = np.random.default_rng(seed)
        return [rng.integers(0, 100, (1, 16)), (np.arange(16) < rng.integers(6, 17)).astype(np.int64)[None]]

    return with_samples(answered_case(ROOT / "res/encoder/model.onnx", sentence(0)), folder, sentence)


def spiky(folder):
    spikes = np.ones((16, 64), np.float32)
    spikes[5, 9] = 100
    constants = {"spikes": spikes, "gamma": np.abs(normal(64)) + 0.5, "w": normal(64, 64) / 8}
    case = text_case(folder, SPIKY_BLOCK, [normal(1, 16, 64)], constants=constants)
    return with_samples(case, folder, lambda seed: [normal(1, 16, 64, seed=seed)])


def as_inputs_of(path, case):
    graph = CircleFile(path).main
    return [x.astype(DTYPES[graph.tensors[index].type]) for x, index in zip(case.inputs, graph.inputs, strict=True)]


@pytest.mark.parametrize(
    ("model", "target", "dtype", "least"),
    [
        (cnn, "litert", "int8", 30),
        (cnn, "litert", "uint8", 30),
        (cnn, "ethos-u55", "int8", 30),
        (cnn, "ethos-u85", "int16", 42),
        (encoder, "litert", "int8", 24),
        (encoder, "litert", "uint8", 24),
        (encoder, "ethos-u85", "int8", 24),
        (encoder, "ethos-u85", "int16", 40),
        (spiky, "ethos-u85", "int16", 35),
    ],
)
def test_litert_keeps_the_values_in_integers(model, target, dtype, least, tmp_path):
    case, samples = model(tmp_path)
    path = convert(
        case.model, tmp_path, f"--target {target} --quantize {dtype} {samples} {FLOAT_PORTS}", name="q.tflite"
    )
    assert CircleFile(path).float_operators() <= {"QUANTIZE", "DEQUANTIZE"}
    inputs = as_inputs_of(path, case)
    for result in (run_tflite(path, inputs), run_tflite(path, inputs, delegates=False), run_circlet(path, inputs)):
        assert sqnr(result[0], case.outputs[0]) > least


def test_onert_runs_uint8(tmp_path):
    case, samples = cnn(tmp_path)
    path = convert(case.model, tmp_path, f"--target onert --quantize uint8 {samples} {FLOAT_PORTS}")
    assert CircleFile(path).float_operators() <= {"QUANTIZE", "DEQUANTIZE"}
    assert sqnr(run_onert(path, case.inputs)[0], case.outputs[0]) > 30


BOTH, UNSIGNED = ["int8", "uint8"], ["uint8"]
ONERT_KERNELS = {
    "AVERAGE_POOL_2D": ("y = AveragePool<kernel_shape=[2,2]>(a)", BOTH),
    "MAX_POOL_2D": ("y = MaxPool<kernel_shape=[2,2]>(a)", UNSIGNED),
    "MEAN": ("y = GlobalAveragePool(a)", UNSIGNED),
    "SOFTMAX": ("y = Softmax<axis=1>(a)", BOTH),
    "LOGISTIC": ("y = Sigmoid(a)", UNSIGNED),
    "CONCATENATION": ("b = Mul(a, a)  y = Concat<axis=1>(a, b)", BOTH),
    "SPLIT": ("b, c = Split<axis=1>(a)  y = Sub(b, c)", UNSIGNED),
    "GATHER": ("y = Gather<axis=1>(a, picks)", UNSIGNED),
    "TRANSPOSE": ("y = Transpose<perm=[0,3,1,2]>(a)", UNSIGNED),
}


@pytest.mark.parametrize("dtype", BOTH)
@pytest.mark.parametrize("operator", ONERT_KERNELS)
def test_onert_has_the_kernels_that_its_file_lists(operator, dtype, tmp_path):
    nodes, listed_types = ONERT_KERNELS[operator]
    graph = f"(float[1,3,4,4] x) => (float[n,c,h,w] y) {{ a = Conv(x, filters)  {nodes} }}"
    constants = {"filters": normal(8, 3, 1, 1) / 2, "picks": np.int64([5, 0, 2])}
    case = text_case(tmp_path, graph, [normal(1, 3, 4, 4)], constants=constants)
    _, samples = with_samples(case, tmp_path, lambda seed: [normal(1, 3, 4, 4, seed=seed)])
    path = convert(case.model, tmp_path, f"--target onert --quantize {dtype} {samples} {FLOAT_PORTS}")
    file = CircleFile(path)
    result_types = {
        DTYPES[file.main.tensors[op.outputs[0]].type].name for op in file.main.operators if file.name(op) == operator
    }
    if dtype in listed_types:
        assert result_types == {dtype}
    else:
        assert dtype not in result_types
    assert sqnr(run_onert(path, case.inputs)[0], case.outputs[0]) > 24


@pytest.mark.parametrize(
    ("model", "npu", "dtype"),
    [
        (cnn, "ethos-u55", "int8"),
        (encoder, "ethos-u85", "int8"),
        (encoder, "ethos-u85", "int16"),
        (spiky, "ethos-u55", "int16"),
    ],
)
def test_vela_makes_one_npu_part(model, npu, dtype, tmp_path):
    case, samples = model(tmp_path)
    path = convert(case.model, tmp_path, f"--target {npu} --quantize {dtype} {samples}", name="q.tflite")
    assert not CircleFile(path).float_operators()
    assert compiled_by_vela(path, npu) == WHOLE


@pytest.mark.parametrize(("dtype", "least"), [("uint8", 24), ("int16", 60)])
def test_the_npu_gets_the_scheme_of_one(dtype, least, tmp_path):
    case, samples = encoder(tmp_path)
    path = convert(case.model, tmp_path, f"--target npu --quantize {dtype} {samples} --output_type float32")
    file = CircleFile(path)
    assert file.operator_counts()["INSTANCE_NORM"] == 5
    for op in file.main.operators:
        *operands, result = [file.main.tensors[index] for index in (*op.inputs, *op.outputs)]
        is_wide = result.type == TensorType.INT16
        if file.name(op) == "FULLY_CONNECTED":
            x, weights, bias = operands
            assert (x.type, weights.type) == (result.type, result.type)
            assert bias.type == (TensorType.INT64 if is_wide else TensorType.INT32)
            np.testing.assert_array_equal(bias.quantization.scale, x.quantization.scale * weights.quantization.scale)
        if file.name(op) == "SOFTMAX":
            assert result.quantization.scale == np.float32(1 / (32767 if is_wide else 255))
        if file.name(op) in {"RESHAPE", "TRANSPOSE", "GATHER"} and result.quantization:
            assert result.quantization.scale == operands[0].quantization.scale
    assert sqnr(run_circlet(path, case.inputs)[0], case.outputs[0]) > least


@pytest.mark.parametrize(("dtype", "least"), [("int8", 24), ("int16", 40)])
def test_the_npu_of_the_manual_gets_its_own_signatures(dtype, least, tmp_path):
    page = (ROOT / "docs/target-files.md").read_text()
    (tmp_path / "my_npu.toml").write_text(page.split("<<'END'\n")[1].split("END\n")[0])
    case, samples = encoder(tmp_path)
    flags = f"--target {tmp_path / 'my_npu.toml'} --quantize {dtype} {samples} --output_type float32"
    path = convert(case.model, tmp_path, flags)
    assert CircleFile(path).float_operators() == {"DEQUANTIZE"}
    file = CircleFile(path)
    layers = [op for op in file.main.operators if file.name(op) == "FULLY_CONNECTED"]
    assert {file.main.tensors[op.inputs[1]].type for op in layers} == {TensorType.INT8}
    assert sqnr(run_circlet(path, case.inputs)[0], case.outputs[0]) > least


def test_recorded_ranges_need_no_samples(tmp_path):
    from circle_schema.v0_10 import circle

    case = text_case(
        tmp_path, "(float[4,8] x) => (float[4,8] y) { y = MatMul(x, w) }", [normal(4, 8)], constants={"w": normal(8, 8)}
    )
    file = CircleFile(convert(case.model, tmp_path))
    for index, bound in ((file.main.inputs[0], 3), (file.main.outputs[0], 12)):
        recorded = file.main.tensors[index].quantization = circle.QuantizationParameters.QuantizationParametersT()
        recorded.min, recorded.max = [-bound], [bound]
    (tmp_path / "recorded.circle").write_bytes(file.to_bytes())
    run_tool("circle2circle", "--quantize", "uint8", tmp_path / "recorded.circle", tmp_path / "q.circle")
    graph = CircleFile(tmp_path / "q.circle").main
    scales = [graph.tensors[index].quantization.scale[0] for index in (*graph.inputs, *graph.outputs)]
    assert scales == [np.float32(6 / 255), np.float32(24 / 255)]


def by_onnx_runtime(case, folder, activations, **options):
    class Reader(quantization.CalibrationDataReader):
        samples = ({"x": normal(*case.inputs[0].shape, seed=seed)} for seed in range(16))

        def get_next(self):
            return next(self.samples, None)

    path = folder / "qdq.onnx"
    quantization.quantize_static(
        case.model, path, Reader(), activation_type=activations, per_channel=True, extra_options=options
    )
    return path


@pytest.mark.parametrize("bits", [8, 16])
def test_a_qdq_model_comes_out_in_integers(bits, tmp_path):
    case, _ = cnn(tmp_path)
    activations = quantization.QuantType.QInt8 if bits == 8 else quantization.QuantType.QInt16
    source = by_onnx_runtime(case, tmp_path, activations, ActivationSymmetric=bits == 16, UseQDQContribOps=bits == 16)
    path = convert(source, tmp_path, name="q.tflite")
    assert CircleFile(path).float_operators() <= {"QUANTIZE", "DEQUANTIZE"}
    theirs = sqnr(answered_case(source, case.inputs).outputs[0], case.outputs[0])
    assert sqnr(run_tflite(path, case.inputs)[0], case.outputs[0]) > theirs - 3


@pytest.mark.parametrize(
    "keys", ["kt = Transpose<perm=[0,2,3,1]>(k4)", "k3 = Transpose<perm=[0,2,1]>(k)  kt = Reshape(k3, wide)"]
)
def test_a_qdq_decoder_block_transposes_only_its_ports(keys, tmp_path):
    graph = f"""(float[1,4,4,4] x) => (float[1,1,16,16] y) {{
        a = Conv(x, filters)  b = Reshape(a, groups)  c = InstanceNormalization(b, ones, zeros)  d = Reshape(c, image)
        e = Conv(d, more)  f = Reshape(e, flat)  g = Transpose<perm=[0,2,1]>(f)
        q = MatMul(g, wq)  k = MatMul(g, wk)  q4 = Reshape(q, tall)  k4 = Reshape(k, heads)  {keys}
        scaled = Mul(kt, factor)  y = MatMul(q4, scaled)
    }}"""
    shapes = {"groups": [1, 2, -1], "image": [1, 8, 4, 4], "flat": [1, 8, 16], "tall": [1, 1, 16, 8]}
    shapes |= {"heads": [1, 16, 1, 8], "wide": [1, 1, 8, 16]}
    constants = {name: np.int64(shape) for name, shape in shapes.items()}
    constants |= {
        "filters": normal(8, 4, 1, 1),
        "more": normal(8, 8, 1, 1),
        "wq": normal(8, 8),
        "wk": normal(8, 8, seed=1),
    }
    constants |= {"ones": np.ones(2, np.float32), "zeros": np.zeros(2, np.float32), "factor": np.float32([0.3])}
    case = text_case(tmp_path, graph, [normal(1, 4, 4, 4)], constants=constants)
    source = by_onnx_runtime(case, tmp_path, quantization.QuantType.QInt8)
    path = convert(source, tmp_path, "--target npu")
    assert CircleFile(path).operator_counts()["TRANSPOSE"] == 1
    assert CircleFile(path).float_operators() <= {"QUANTIZE", "DEQUANTIZE"}
    theirs = sqnr(answered_case(source, case.inputs).outputs[0], case.outputs[0])
    assert sqnr(run_circlet(path, case.inputs)[0], case.outputs[0]) > theirs - 3


@pytest.mark.parametrize("planted", ["c_scale", "depthwise_scale"])
def test_value_test_names_a_coarse_scale_first(planted, tmp_path):
    case, _ = cnn(tmp_path)
    model = onnx.load(by_onnx_runtime(case, tmp_path, quantization.QuantType.QInt8))
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    changes = {planted: lambda scale: scale * 32}
    if planted == "depthwise_scale":
        changes["depthwise_quantized"] = lambda codes: np.round(codes / 32).astype(np.int8)
    for name, change in changes.items():
        constants[name].CopyFrom(
            onnx.numpy_helper.from_array(change(onnx.numpy_helper.to_array(constants[name])), name)
        )
    onnx.save(model, tmp_path / "planted.onnx")
    path = convert(tmp_path / "planted.onnx", tmp_path, name="q.tflite")
    report = json.loads(
        run_tool("value-test", case.model, path, "--data", tmp_path / "samples", "--min_sqnr=0", "--json")
    )
    assert min(report["quantization"]["layers"], key=lambda layer: layer["local_db"])["operator"] == "DEPTHWISE_CONV_2D"
