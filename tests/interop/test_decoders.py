"""Decoders with a fixed-size cache, stepped on LiteRT and onert beside PyTorch's logits for the whole sequence."""

import numpy as np
import onnx
import pytest
import torch
from ai_edge_litert.interpreter import Interpreter

from harness.cases import answered_case, normal, stored_case
from harness.circle_file import CircleFile, TensorType, shape_of
from harness.runtimes import run_circlet, run_litert, run_tflite
from harness.tools import ROOT, convert, run_tool
from res.make_decoder import export_decoder, seeded_decoder

SAMPLE = ROOT / "res/decoder"
SMALL = {"vocab_size": 64, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
SMALL |= {"initializer_range": 0.2, "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 1}
ARCHITECTURES = {
    "gpt2": {},
    "gpt_neox": {"intermediate_size": 32},
    "opt": {"ffn_dim": 32, "word_embed_proj_dim": 32, "init_std": 0.2},
    "qwen3": {"intermediate_size": 32, "num_key_value_heads": 1, "head_dim": 8, "attention": "sdpa"},
}


def on_onert(path):
    import onert

    return onert.infer.session(str(path)).infer


def logits_in_steps(step, path, ids):
    """The unused rows of the cache hold large numbers."""
    graph = CircleFile(path).main
    tokens, _, *shapes = [shape_of(graph.tensors[index]) for index in graph.inputs]
    caches, logits = [normal(*shape) * 1e6 for shape in shapes], []
    for start in range(0, ids.shape[1], count := tokens[1]):
        first, *rows = step([ids[:, start : start + count].copy(), np.int32([start]), *caches])
        logits.append(np.array(first))
        for cache, new in zip(caches, rows, strict=True):
            cache[:, :, start : start + count] = new
    return np.concatenate(logits, 1)


def error_of(logits, case):
    return np.abs(logits - case.outputs[0]).max() / np.abs(case.outputs[0]).max()


@pytest.mark.parametrize("tokens", [1, 4])
@pytest.mark.parametrize("target", ["onert", "npu"])
def test_a_step_reads_its_cache_in_place(target, tokens, tmp_path):
    case = stored_case(SAMPLE)
    path = convert(case.model, tmp_path, f"--target {target} --kv_cache 16 --tokens {tokens}")
    step = on_onert(path) if target == "onert" else lambda inputs: run_litert(path, inputs)
    assert error_of(logits_in_steps(step, path, case.inputs[0]), case) < 1e-5
    file = CircleFile(path)
    assert {file.name(op) for op in file.main.operators if set(op.inputs) & set(file.main.inputs[2:])} == {
        "BATCH_MATMUL"
    }
    assert file.operator_counts()["ROPE"] == (2 if (target, tokens) == ("onert", 1) else 0)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_other_architectures(name, tmp_path):
    export_decoder(seeded_decoder(name, **SMALL, **ARCHITECTURES[name]), torch.randint(2, 64, (1, 12)), tmp_path)
    case = stored_case(tmp_path)
    path = convert(case.model, tmp_path, "--target onert --kv_cache 20 --tokens 3")
    assert error_of(logits_in_steps(on_onert(path), path, case.inputs[0]), case) < 1e-5


def test_each_number_of_tokens_has_a_signature_and_all_share_the_weights(tmp_path):
    case = stored_case(SAMPLE)
    single = convert(case.model, tmp_path, "--kv_cache 16", name="single.tflite")
    both = convert(case.model, tmp_path, "--kv_cache 16 --tokens 1,16", name="both.tflite")
    assert both.stat().st_size < 1.25 * single.stat().st_size
    session = Interpreter(str(both))
    assert set(session.get_signature_list()) == {"tokens_1", "tokens_16"}
    caches = {f"past_key_values.0.{kind}": normal(1, 2, 16, 16) for kind in ("key", "value")}
    results = session.get_signature_runner("tokens_16")(input_ids=case.inputs[0], position=np.int32([0]), **caches)
    case.check([results[name] for name in ("logits", "present.0.key", "present.0.value")])


@pytest.mark.parametrize(
    ("target", "weights", "dtype", "allowed"),
    [
        ("onert", "int4", TensorType.GGML_Q4_0, 0.3),
        ("onert", "int8", TensorType.GGML_Q8_0, 0.05),
        ("litert", "int4", TensorType.INT4, 0.3),
        ("litert", "int8", TensorType.INT8, 0.08),
        ("litert", "float16", TensorType.FLOAT16, 0.003),
    ],
)
def test_weights_of_few_bits_run_on_the_target_as_in_the_interpreter(target, weights, dtype, allowed, tmp_path):
    case, name = stored_case(SAMPLE), "model.tflite" if target == "litert" else "model.circle"
    path = convert(case.model, tmp_path, f"--target {target} --kv_cache 16 --tokens 16 --weights {weights}", name=name)
    assert dtype in {tensor.type for tensor in CircleFile(path).main.tensors}
    step = on_onert(path) if target == "onert" else lambda inputs: run_tflite(path, inputs)
    theirs = logits_in_steps(step, path, case.inputs[0])
    ours = logits_in_steps(lambda inputs: run_circlet(path, inputs), path, case.inputs[0])
    assert 0 < error_of(theirs, case) < allowed
    # The runtimes also round each layer's input to 8 bits.
    assert np.abs(ours - theirs).max() < 0.06 * np.abs(theirs).max()


@pytest.mark.parametrize(("target", "dtype"), [("onert", TensorType.GGML_Q4_0), ("litert", TensorType.INT4)])
def test_weights_that_fit_4_bits_lose_nothing(target, dtype, tmp_path):
    """The error of rounding to 4 bits could hide a wrong code or scale. These weights need no rounding."""
    model, rng = onnx.load(SAMPLE / "model.onnx"), np.random.default_rng(0)
    transposed = {node.input[1] for node in model.graph.node if node.op_type == "MatMul"}
    for tensor in (tensor for tensor in model.graph.initializer if len(tensor.dims) == 2):
        rows, columns = tensor.dims[::-1] if tensor.name in transposed else tensor.dims
        codes = rng.permuted(np.resize(np.arange(-8, 8), (rows, columns // 32, 32)), axis=2)
        weights = np.float32(codes / rng.choice([32, 64], (rows, columns // 32, 1))).reshape(rows, columns)
        tensor.CopyFrom(onnx.numpy_helper.from_array(weights.T if tensor.name in transposed else weights, tensor.name))
    onnx.save(model, tmp_path / "model.onnx")
    case = answered_case(tmp_path / "model.onnx", stored_case(SAMPLE).inputs)
    name = "model.tflite" if target == "litert" else "model.circle"
    path = convert(case.model, tmp_path, f"--target {target} --kv_cache 16 --tokens 16 --weights int4", name=name)
    assert dtype in {tensor.type for tensor in CircleFile(path).main.tensors}
    step = on_onert(path) if target == "onert" else lambda inputs: run_tflite(path, inputs)
    # What is left comes from rounding each layer's input to 8 bits.
    assert error_of(logits_in_steps(step, path, case.inputs[0]), case) < 0.02


def test_group_query_attention_with_rotary_embedding(tmp_path):
    graph = """<ir_version: 10, opset_import: ["" : 17, "com.microsoft" : 1]>
    main (int64[1,T] input_ids, int64[1,N] attention_mask, float[1,1,P,16] keys, float[1,1,P,16] values)
        => (float[1,T,32] logits, float[1,1,N,16] all_keys, float[1,1,N,16] all_values) {
        packed = Gather(table, input_ids)
        last = Constant<value_ints = [1]>()
        one = Constant<value = int32 {1}>()
        counts = ReduceSum<keepdims = 0>(attention_mask, last)
        narrow = Cast<to = 6>(counts)
        lengths = Sub(narrow, one)
        total = Squeeze(narrow)
        logits, all_keys, all_values = com.microsoft.GroupQueryAttention
            <num_heads = 2, kv_num_heads = 1, do_rotary = 1>(packed, , , keys, values, lengths, total, cosines, sines)
    }"""
    model, angles = onnx.parser.parse_model(graph), np.outer(np.arange(16), np.linspace(0.1, 1, 8)).astype(np.float32)
    constants = {"table": normal(20, 64), "cosines": np.cos(angles), "sines": np.sin(angles)}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in constants.items())
    onnx.save(model, tmp_path / "model.onnx")
    ids, empty = np.arange(8)[None] * 7 % 20, np.zeros((1, 1, 0, 16), np.float32)
    case = answered_case(tmp_path / "model.onnx", [ids, np.ones_like(ids), empty, empty])
    path = convert(case.model, tmp_path, "--target onert --kv_cache 12 --tokens 2")
    assert error_of(logits_in_steps(on_onert(path), path, ids), case) < 1e-5
    run_tool("circle-inspect", "--check", "--target", "onert", path)
    # The file records its caches, so their names do not matter.
    assert "equal on 6 of 6" in run_tool("value-test", case.model, path)
