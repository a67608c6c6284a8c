"""What --weights learns from samples, and how it stores a tied table, judged on LiteRT and onert."""

import numpy as np
import pytest
import torch

from harness.cases import normal, sqnr, stored_case, text_case
from harness.circle_file import CircleFile, TensorType
from harness.runtimes import run_onert, run_tflite
from harness.tools import ROOT, call_tool, convert, run_tool
from res.make_decoder import export_decoder, seeded_decoder

FILES = {"onert": "model.circle", "litert": "model.tflite"}
RUNTIMES = {"onert": run_onert, "litert": run_tflite}
TIED = """(int64[2,4] ids, float[1,64] x) => (float[2,4,64] rows, float[1,2048] logits) {
    rows = Gather(table, ids)
    logits = MatMul(x, copy)
}"""


def with_samples(folder, target, stack, flags=""):
    np.savez(folder / "samples.npz", x=stack)
    flags = f"--target {target} --weights int4 --calibration {folder / 'samples.npz'} {flags}"
    return convert(folder / "model.onnx", folder, flags, name=FILES[target])


@pytest.mark.parametrize(
    ("target", "weights", "bytes_of_a_weight", "decibels"),
    [("onert", "int4", 18 / 32, 19), ("onert", "int8", 34 / 32, 38), ("litert", "int4", 1 + 16 / 64, 38)],
)
def test_a_tied_table_is_stored_once(target, weights, bytes_of_a_weight, decibels, tmp_path):
    table = normal(2048, 64)
    inputs = [np.arange(8).reshape(2, 4) * 250, normal(1, 64, seed=1)]
    case = text_case(tmp_path, TIED, inputs, constants={"table": table, "copy": table.T.copy()})
    path = convert(case.model, tmp_path, f"--target {target} --weights {weights}", name=FILES[target])
    assert path.stat().st_size < table.size * bytes_of_a_weight + 12_000
    assert min(map(sqnr, RUNTIMES[target](path, inputs), case.outputs)) > decibels
    run_tool("circle2circle", path, again := path.with_stem("again"))
    assert again.stat().st_size <= path.stat().st_size


def test_onert_looks_up_exactly_what_the_blocks_of_8_bits_hold(tmp_path):
    """Each block has another scale, down to float16's subnormal numbers, and needs no rounding."""
    rng = np.random.default_rng(0)
    codes = rng.integers(-127, 128, (2048, 2, 32))
    codes[:, :, 0] = 127
    scales = rng.integers(1, 0x4000, (2048, 2, 1), np.uint16)
    scales[0, :, 0] = 1, 0x3FF
    table = np.float32(codes * scales.view(np.float16)).reshape(2048, 64)
    inputs = [np.arange(8).reshape(2, 4) * 250, normal(1, 64)]
    case = text_case(tmp_path, TIED, inputs, constants={"table": table, "copy": table.T.copy()})
    path = convert(case.model, tmp_path, "--target onert --weights int8")
    np.testing.assert_array_equal(run_onert(path, inputs)[0], case.outputs[0])


@pytest.mark.parametrize("target", FILES)
def test_8_bits_go_to_the_layer_whose_noise_reaches_the_output(target, tmp_path):
    """All have the same size and the same error of their own, and the quiet ones come first and last."""
    graph = """(float[64,64] x) => (float[64,64] y) {
        a = MatMul(x, wa)  ta = Tanh(a)  qa = Mul(ta, faint)
        s = Sin(x)  b = MatMul(s, wb)  tb = Tanh(b)
        k = Cos(x)  c = MatMul(k, wc)  tc = Tanh(c)  qc = Mul(tc, faint)
        y = Sum(qa, tb, qc)
    }"""
    constants = {name: normal(64, 64, seed=seed) / 16 for seed, name in enumerate(["wa", "wb", "wc"])}
    case = text_case(tmp_path, graph, [normal(64, 64, seed=9)], constants=constants | {"faint": np.float32(0.05)})
    samples = normal(8, 64, 64, seed=5)
    path = with_samples(tmp_path, target, samples)
    types = [tensor.type for tensor in CircleFile(path).main.tensors]
    assert types.count(TensorType.GGML_Q4_0 if target == "onert" else TensorType.INT4) == 2
    assert sqnr(RUNTIMES[target](path, case.inputs)[0], case.outputs[0]) > 35
    path = with_samples(tmp_path, target, samples, "--max_int8_share 0")
    assert sqnr(RUNTIMES[target](path, case.inputs)[0], case.outputs[0]) < 25


@pytest.mark.parametrize("target", FILES)
def test_a_norms_scale_stays_out_of_weights_that_it_would_spread(target, tmp_path):
    """The scale is large where the input is small. Folded, it would leave the other weights no code but 0."""
    graph = """(float[1,64,64] x) => (float[1,64,32] y) {
        n = RMSNormalization(x, scale)
        y = MatMul(n, w)
    }"""
    scale = np.where(np.arange(64) % 32 == 0, 30, 1).astype(np.float32)
    constants = {"scale": scale, "w": normal(64, 32)}
    case = text_case(tmp_path, graph, [normal(1, 64, 64, seed=1) / scale], constants=constants, opset=23)
    path = convert(case.model, tmp_path, f"--target {target} --weights int4", name=FILES[target])
    assert sqnr(RUNTIMES[target](path, case.inputs)[0], case.outputs[0]) > 20


@pytest.mark.parametrize("target", FILES)
def test_samples_balance_the_columns_of_the_weights_with_the_input(target, tmp_path):
    """Even weights of 4 bits keep 21 dB, and these, rounded as they are, less than 14."""
    spread = np.where(np.arange(64) % 32 == 0, 8, 1).astype(np.float32)
    graph = "(float[64,64] x) => (float[64,32] y) { y = MatMul(x, w) }"
    constants = {"w": normal(64, 32) * spread[:, None]}
    case = text_case(tmp_path, graph, [normal(64, 64, seed=1) / spread], constants=constants)
    path = with_samples(tmp_path, target, normal(8, 64, 64, seed=2) / spread, "--max_int8_share 0")
    assert sqnr(RUNTIMES[target](path, case.inputs)[0], case.outputs[0]) > 19.5


def test_a_decoder_calibrates_itself(tmp_path):
    sizes = {"vocab_size": 256, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
    model = seeded_decoder("llama", **sizes, num_attention_heads=4, initializer_range=0.1, tie_word_embeddings=True)
    export_decoder(model, torch.randint(256, (1, 64)), tmp_path)
    case = stored_case(tmp_path)
    inputs = [case.inputs[0], np.int32([0]), *[np.zeros((1, 4, 64, 16), np.float32)] * 4]

    def decibels(flags):
        path = convert(case.model, tmp_path, f"--kv_cache 64 --tokens 64,1 --weights int4 {flags}", name="m.tflite")
        return sqnr(run_tflite(path, inputs)[0], case.outputs[0])

    assert decibels("") > decibels("--sampled_texts 0") + 2


def test_the_steps_of_a_decoder_share_the_scales_of_their_blocks(tmp_path):
    path = convert(
        ROOT / "res/decoder/model.onnx", tmp_path, "--kv_cache 8 --tokens 1,4 --weights int4", name="m.tflite"
    )
    graphs = CircleFile(path).model.subgraphs
    first, second = ({t.buffer for t in graph.tensors if t.type == TensorType.FLOAT16} for graph in graphs)
    assert first
    assert first == second


def test_a_decoder_without_logits_samples_no_texts(tmp_path):
    outputs = "--outputs=present.0.key,present.0.value"
    arguments = [outputs, "--target=onert", "--kv_cache=16", "--weights=int4", ROOT / "res/decoder/model.onnx"]
    assert b"samples itself" not in call_tool("onnx2circle", *arguments, tmp_path / "a.circle").stderr
    assert (tmp_path / "a.circle").exists()
    done = call_tool("onnx2circle", "--sampled_texts=4", *arguments, tmp_path / "b.circle")
    assert done.returncode != 0
    assert b"and give logits" in done.stderr
