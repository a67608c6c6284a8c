"""The cheaper forms for the Ethos-U and the estimate of cycles, as Vela judges them."""

import csv
import json

import numpy as np
import onnxruntime
import pytest

from harness.cases import normal, sqnr, text_case
from harness.circle_file import DTYPES, CircleFile
from harness.runtimes import run_tflite
from harness.tools import ROOT, convert, run_tool
from harness.vela import WHOLE, compiled_by_vela


def weights(*shape, seed=0):
    return np.float32(normal(*shape, seed=seed) / np.sqrt(np.prod(shape[1:]) if len(shape) == 4 else shape[0]))


def feed_forward(rows, loud=1.0):
    gains = np.float32(np.where(np.arange(1024) < 3, loud, 1))
    return (
        f"""(float[1,{rows},256] x) => (float[1,{rows},256] y) {{
            n = LayerNormalization(x, ones)  h = MatMul(n, up)  g = Gelu(h)  y = MatMul(g, down) }}""",
        [1, rows, 256],
        {
            "ones": np.ones(256, np.float32),
            "up": weights(256, 1024) * gains,
            "down": weights(1024, 256) / gains[:, None],
        },
    )


def attention(rows):
    heads = " ".join(f"{n}0 = MatMul(x, w{n})  {n}1 = Reshape({n}0, apart)" for n in "qkv")
    mask = np.float32(np.where(np.arange(rows) < rows - 7, 0, -3e38))
    return (
        f"""(float[1,{rows},128] x) => (float[1,4,{rows},32] y) {{ {heads}
            q = Transpose<perm=[0,2,1,3]>(q1)  k = Transpose<perm=[0,2,3,1]>(k1)  v = Transpose<perm=[0,2,1,3]>(v1)
            s = MatMul(q, k)  m = Add(s, mask)  p = Softmax(m)  y = MatMul(p, v) }}""",
        [1, rows, 128],
        {f"w{n}": weights(128, 128, seed=ord(n)) for n in "qkv"} | {"apart": np.int64([1, rows, 4, 32]), "mask": mask},
    )


def convolution(size, kernel, stride, pad):
    side = (size + 2 * pad - kernel) // stride + 1
    return (
        f"""(float[1,3,{size},{size}] x) => (float[1,32,{side},{side}] y) {{
            a = Conv<strides=[{stride},{stride}], pads={[pad] * 4}>(x, first)  b = Relu(a)
            c = Conv<pads=[1,1,1,1], group=32>(b, taps)  y = Conv<pads=[1,1,1,1]>(c, last) }}""",
        [1, 3, size, size],
        {"first": weights(32, 3, kernel, kernel), "taps": weights(32, 1, 3, 3), "last": weights(32, 32, 3, 3)},
    )


def quantized(network, flags, folder):
    """The file, its SQNR on LiteRT, and Vela's cycles."""
    graph, shape, constants = network
    folder.mkdir()
    samples = normal(11, *shape)
    case = text_case(folder, graph, [samples[0]], constants=constants, opset=20)
    np.save(folder / "samples.npy", samples[1:])
    flags += f" --calibration {folder / 'samples.npy'}"
    path = convert(case.model, folder, flags, name="q.tflite")
    file = CircleFile(path)
    x, y = (file.main.tensors[ports[0]] for ports in (file.main.inputs, file.main.outputs))
    dtype = DTYPES[x.type]
    given = samples[0] if list(x.shape) == shape else np.moveaxis(samples[0], 1, -1)
    codes = np.round(given / x.quantization.scale[0]) + x.quantization.zeroPoint[0]
    (result,) = run_tflite(path, [np.clip(codes, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)])
    real = (np.float64(result) - y.quantization.zeroPoint[0]) * y.quantization.scale[0]
    (right,) = onnxruntime.InferenceSession(case.model).run(None, {"x": samples[0]})
    real = real if real.shape == right.shape else np.moveaxis(real, -1, 1)
    assert compiled_by_vela(path, "ethos-u85") == WHOLE
    summary = next(csv.DictReader(next(folder.glob("*summary*.csv")).read_text().splitlines()))
    return path, sqnr(real, right), float(summary["cycles_total"])


@pytest.fixture
def without_costs(tmp_path):
    for name in ("ethos-u55", "ethos-u85"):
        text = (ROOT / "target" / "builtin" / f"{name}.toml").read_text().partition("[costs]")[0]
        (tmp_path / f"{name}.toml").write_text(text.replace('extends = "ethos-u55"', 'extends = "ethos-u55.toml"'))
    return tmp_path / "ethos-u85.toml"


@pytest.mark.parametrize(
    ("network", "flags", "share"),
    [
        pytest.param(feed_forward(96), "--quantize int16", 0.85, id="hidden units in tiles"),
        pytest.param(attention(160), "--quantize int16", 0.75, id="softmax in tiles of heads"),
        pytest.param(attention(45), "--quantize int16", 0.8, id="softmax of an odd length"),
        pytest.param(convolution(112, 14, 14, 0), "--quantize int8", 0.5, id="patches of planes"),
        pytest.param(convolution(66, 7, 4, 2), "--quantize int8", 0.8, id="overlapping patches of planes"),
        pytest.param(convolution(66, 7, 4, 2), "--quantize int8 --nchw_to_nhwc_input_shape", 0.8, id="of pixels"),
        pytest.param(convolution(128, 7, 2, 3), "--quantize int8 --nchw_to_nhwc_input_shape", 0.8, id="first layer"),
    ],
)
def test_a_form_saves_cycles_and_keeps_the_values(network, flags, share, without_costs, tmp_path):
    _, plain_sqnr, plain_cycles = quantized(network, f"--target {without_costs} {flags}", tmp_path / "plain")
    _, chosen_sqnr, cycles = quantized(network, f"--target ethos-u85 {flags}", tmp_path / "chosen")
    assert chosen_sqnr > max(plain_sqnr - 1, 25)
    assert cycles < share * plain_cycles


def test_a_few_loud_units_leave_the_others_in_8_bits(tmp_path):
    path, found, _ = quantized(feed_forward(32, loud=40), "--target ethos-u85 --quantize int8", tmp_path / "q")
    assert found > 25
    assert 1008 in [x.shape[-1] for x in CircleFile(path).inputs_of("GELU")]


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("network", [feed_forward(48), convolution(128, 3, 2, 1)], ids=["block", "convolutions"])
def test_the_estimate_is_near_that_of_vela(network, dtype, tmp_path):
    flags = f"--target ethos-u85 --quantize {dtype} --nchw_to_nhwc_input_shape --nchw_to_nhwc_output_shape"
    path, _, cycles = quantized(network, flags, tmp_path / "q")
    estimate = json.loads(run_tool("circle-inspect", "--json", "--target", "ethos-u85", path))["cycles"]
    assert estimate["total"] == pytest.approx(cycles, rel=0.2)
    assert sum(estimate["operators"].values()) == pytest.approx(estimate["total"], abs=20)
