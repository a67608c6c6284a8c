"""What the search for precisions gains, on LiteRT's kernels beside ONNX Runtime's floats."""

import json

import numpy as np

from harness.cases import answered_case, normal, sqnr, text_case
from harness.circle_file import CircleFile
from harness.runtimes import run_tflite
from harness.tools import convert
from test_quantize import FLOAT_PORTS, with_samples


def quantized(case, folder, flags):
    path = convert(case.model, folder, f"--target ethos-u85 {flags}", name="q.tflite")
    return CircleFile(path), sqnr(run_tflite(path, case.inputs)[0], case.outputs[0])


def test_a_layer_whose_weights_hold_the_noise_gets_a_residual_one(tmp_path):
    """One large weight, on an input that is nearly silent, leaves the others of its row few codes."""
    first = normal(16, 16)
    first[0] = 60
    loudness = np.float32([0.01] + [1] * 15)
    graph = "(float[8,16] x) => (float[8,16] y) { a = Tanh(x)  b = MatMul(a, first)  y = Tanh(b) }"
    case = text_case(tmp_path, graph, [normal(8, 16) * loudness], constants={"first": first / 8})
    _, samples = with_samples(case, tmp_path, lambda seed: [normal(8, 16, seed=seed) * loudness])
    flags = f"--quantize int16 {samples} {FLOAT_PORTS}"
    layers = {"layers": [{"name": "b", "dtype": "int16"}]}
    (tmp_path / "plain.json").write_text(json.dumps(layers))
    layers["layers"][0]["residual"] = True
    (tmp_path / "residual.json").write_text(json.dumps(layers))
    _, plain = quantized(case, tmp_path, f"{flags} --config {tmp_path / 'plain.json'}")
    for way in (f"--config {tmp_path / 'residual.json'}", f"--min_sqnr {plain + 6}"):
        _, better = quantized(case, tmp_path, f"{flags} {way} --save_config {tmp_path / 'saved.json'}")
        assert better > plain + 5
        assert any(layer.get("residual") for layer in json.loads((tmp_path / "saved.json").read_text())["layers"])


def test_a_trailing_argmax_changes_no_precision(tmp_path):
    constants = {"first": normal(32, 64) / 4, "second": normal(64, 10)}
    body, types = "a = MatMul(x, first)  b = Relu(a)  scores = MatMul(b, second)", []
    for port, last in (("float[4,10] scores", ""), ("int64[4] y", "y = ArgMax<axis=1, keepdims=0>(scores)")):
        folder = tmp_path / port[:3]
        folder.mkdir()
        case = text_case(
            folder, f"(float[4,32] x) => ({port}) {{ {body}  {last} }}", [normal(4, 32)], constants=constants
        )
        _, samples = with_samples(case, folder, lambda seed: [normal(4, 32, seed=seed)])
        file = CircleFile(convert(case.model, folder, f"--target ethos-u85 --quantize int8 {samples}"))
        layers = [op for op in file.main.operators if file.name(op) in {"FULLY_CONNECTED", "CONV_2D"}]
        types.append([file.main.tensors[op.inputs[0]].type for op in layers])
    assert len(types[0]) == 2
    assert types[0] == types[1]


def test_the_weights_of_a_transposed_convolution_make_up_for_each_other(tmp_path):
    def alike_channels(seed):
        return [normal(1, 1, 8, 8, seed=seed) + normal(1, 32, 8, 8, seed=seed + 100) / 20]

    weights = normal(32, 4, 4, 4)
    graph = "(float[1,32,8,8] x) => (float[1,4,16,16] y) { y = ConvTranspose<strides=[2,2], pads=[1,1,1,1]>(x, w) }"
    scales = np.abs(weights).max((0, 2, 3), keepdims=True) / 127
    nearest = text_case(tmp_path, graph, alike_channels(0), constants={"w": np.round(weights / scales) * scales})
    case = text_case(tmp_path, graph, alike_channels(0), constants={"w": weights})
    _, samples = with_samples(case, tmp_path, alike_channels)
    file, decibels = quantized(case, tmp_path, f"--quantize int16 {samples} {FLOAT_PORTS}")
    assert file.operator_counts()["TRANSPOSE_CONV"] == 1
    assert decibels > sqnr(nearest.outputs[0], case.outputs[0]) + 6


def test_nothing_is_clipped_on_its_way_to_a_global_maximum(tmp_path):
    graph = """(float[1,4,48,48] x) => (float[1,4] y) {
        a = Conv(x, w)  b = Mul(a, x)  c = Conv(b, w)  d = ReduceMax<axes=[2,3], keepdims=0>(c)  y = MatMul(d, head)
    }"""
    case = text_case(tmp_path, graph, [normal(1, 4, 48, 48)], constants={"w": normal(4, 4, 1, 1), "head": normal(4, 4)})
    _, samples = with_samples(case, tmp_path, lambda seed: [normal(1, 4, 48, 48, seed=seed)])
    path = convert(
        case.model,
        tmp_path,
        f"--target litert --quantize int8 --max_int16_share 0 {samples} {FLOAT_PORTS}",
        name="q.tflite",
    )
    cases = [answered_case(case.model, [normal(1, 4, 48, 48, seed=seed)]) for seed in range(100, 130)]
    results = np.stack([run_tflite(path, each.inputs)[0] for each in cases])
    assert sqnr(results, np.stack([each.outputs[0] for each in cases])) > 33
