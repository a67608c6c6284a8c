"""Decoders in integers, stepped on LiteRT's kernels as a device does it: rows go into the cache as they come."""

import json
import re
from functools import cache

import numpy as np
import onnx
import pytest
import torch
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from harness.cases import answered_case, normal, sqnr, stored_case, text_case
from harness.circle_file import CircleFile, TensorType
from harness.runtimes import run_tflite
from harness.tools import call_tool, convert, run_tool
from harness.vela import WHOLE, compiled_by_vela
from res.make_decoder import export_decoder, seeded_decoder

VOCABULARY, WIDTH, LENGTH = 256, 64, 20
SMALL = {"vocab_size": VOCABULARY, "hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 4}
SMALL |= {"initializer_range": 0.1, "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 1}
ARCHITECTURES = {
    "llama": {"intermediate_size": 64, "num_key_value_heads": 2},
    "gpt2": {},
    "mpt": {"max_seq_len": 32},
}
INT16 = "--target ethos-u85 --kv_cache 24 --quantize int16"


def export_with_texts(body, folder):
    """The stored case has a text that is not among those in `texts`, and begins with the token 1 as they do."""
    ids = torch.randint(2, VOCABULARY, (11, 1, LENGTH), generator=torch.Generator().manual_seed(1))
    ids[..., 0] = 1
    export_decoder(body, ids[0], folder)
    case = stored_case(folder)
    # MPT does not read its position_ids, so the export has no such input.
    names = ["input_ids", "attention_mask", "position_ids"]
    names += [port.name for port in onnx.load(case.model).graph.input if port.name not in names]
    for n, text in enumerate(ids[1:]):
        (data := folder / f"texts/test_data_set_{n}").mkdir(parents=True)
        for k, (name, value) in enumerate(zip(names, [text.numpy(), *case.inputs[1:]], strict=True)):
            onnx.save_tensor(onnx.numpy_helper.from_array(value, name), data / f"input_{k}.pb")
    return case


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @cache
    def export(name):
        return export_with_texts(seeded_decoder(name, **SMALL, **ARCHITECTURES[name]), tmp_path_factory.mktemp(name))

    return export


def quantized(case, folder, flags, name="model.tflite"):
    return convert(case.model, folder, f"{flags} --calibration {case.model.parent / 'texts'}", name=name)


def decoded(path, ids, lengths, junk=100):
    """The logits of steps of these lengths. The caches start out with `junk` for each code."""
    session = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    steps = {length: session.get_signature_runner(f"tokens_{length}") for length in set(lengths)}
    ports = steps[lengths[0]].get_input_details()
    caches = {name: np.full(port["shape"], junk, port["dtype"]) for name, port in ports.items() if "past" in name}
    logits, position = [], 0
    for length in lengths:
        tokens = ids[:, position : position + length].astype(ports["input_ids"]["dtype"])
        results = steps[length](input_ids=tokens, position=np.int32([position]), **caches)
        scale, zero = steps[length].get_output_details()["logits"]["quantization"]
        logits.append((results.pop("logits").astype(np.float32) - zero) * (scale or 1))
        for name, rows in results.items():
            caches[name.replace("present", "past_key_values")][:, :, position : position + length] = rows
        position += length
    return np.concatenate(logits, 1)


def divergence(logits, case):
    p, q = (torch.log_softmax(torch.from_numpy(x).double(), -1) for x in (case.outputs[0], logits))
    return float((p.exp() * (p - q)).sum(-1).mean())


def cache_types(path):
    """The types, scales and zero points that each cache has at its ports, in all graphs."""
    types = {}
    for graph in CircleFile(path).model.subgraphs:
        for tensor in (graph.tensors[index] for index in (*graph.inputs, *graph.outputs)):
            if found := re.fullmatch(r"(past_key_values|present)\.(.*)", tensor.name.decode()):
                parameters = tensor.quantization.scale[0], tensor.quantization.zeroPoint[0]
                types.setdefault(found[2], set()).add((tensor.type, *parameters))
    return list(types.values())


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_all_steps_are_integers_on_the_npu_and_share_one_cache(name, exported, tmp_path):
    case = exported(name)
    path = quantized(case, tmp_path, f"{INT16} --tokens 1,8")
    for lengths in ([1] * LENGTH, [8, 1, 1, 8, 1, 1]):
        assert divergence(decoded(path, case.inputs[0], lengths), case) < 1e-3
    assert [len(types) for types in cache_types(path)] == [1] * 4
    graphs = CircleFile(path).model.subgraphs
    assert TensorType.FLOAT32 not in {tensor.type for graph in graphs for tensor in graph.tensors}
    assert compiled_by_vela(path, "ethos-u85") == WHOLE


@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_each_weight_is_stored_once_in_one_byte(name, exported, tmp_path):
    """Llama has a table of its own for the tokens, and GPT-2 reads its output layer's."""
    file = CircleFile(quantized(exported(name), tmp_path, f"{INT16} --tokens 1,8"))
    tensors = [tensor for graph in file.model.subgraphs for tensor in graph.tensors]
    tables = {(tensor.buffer, tensor.type) for tensor in tensors if list(tensor.shape[:1]) == [VOCABULARY]
              and np.prod(tensor.shape) == VOCABULARY * WIDTH}  # fmt: skip
    stored = sum(
        len(file.model.buffers[buffer].data)
        for buffer in {t.buffer for t in tensors if t.type == TensorType.INT8}
        if buffer
    )
    body = seeded_decoder(name, **SMALL, **ARCHITECTURES[name])
    matrices = [weight for key, weight in body.named_parameters() if weight.ndim == 2 and "wpe" not in key]
    assert {dtype for _, dtype in tables} == {TensorType.INT8}
    assert stored == sum(weight.numel() for weight in matrices)


def test_the_unused_rows_change_no_bit(exported, tmp_path):
    case = exported("llama")
    path = quantized(case, tmp_path, "--target litert --kv_cache 24 --quantize int16 --tokens 4")
    np.testing.assert_array_equal(*(decoded(path, case.inputs[0], [4] * 5, junk) for junk in (32767, -32768)))


def test_texts_that_are_shorter_than_a_step_serve_the_whole_cache(exported, tmp_path):
    case, ids = exported("llama"), np.random.default_rng(0).integers(2, VOCABULARY, (1, 128))
    path = quantized(case, tmp_path, "--target ethos-u85 --kv_cache 128 --quantize int16 --tokens 32")
    long = answered_case(case.model, [ids, np.ones_like(ids), np.arange(128)[None], *case.inputs[3:]])
    assert divergence(decoded(path, ids, [32] * 4), long) < 1e-3


@pytest.mark.parametrize("name", ["llama", "mpt"])
def test_scores_that_would_fill_the_fast_memory_come_in_tiles(name, tmp_path):
    settings = SMALL | ARCHITECTURES[name] | {"num_hidden_layers": 1, "max_seq_len": 800}
    case = export_with_texts(seeded_decoder(name, **settings), tmp_path)
    path = quantized(case, tmp_path, "--target ethos-u85 --kv_cache 800 --quantize int16 --tokens 20")
    assert CircleFile(path).operator_counts()["BATCH_MATMUL"] == 2 * 4
    assert divergence(decoded(path, case.inputs[0], [LENGTH]), case) < 1e-3
    assert compiled_by_vela(path, "ethos-u85") == WHOLE


def test_a_cache_of_8_bits(exported, tmp_path):
    case = exported("llama")
    path = quantized(case, tmp_path, f"{INT16} --tokens 1,8 --cache_type int8")
    assert [[dtype for dtype, *_ in types] for types in cache_types(path)] == [[TensorType.INT8]] * 4
    assert divergence(decoded(path, case.inputs[0], [8, 8, 1, 1, 1, 1]), case) < 2e-3
    assert compiled_by_vela(path, "ethos-u85") == WHOLE


@pytest.mark.parametrize(
    ("flags", "dtype", "allowed"),
    [
        ("--target ethos-u55 --quantize int16", TensorType.INT8, 0.01),
        ("--target ethos-u85 --quantize int8", TensorType.INT8, 0.01),
        ("--target litert --quantize int8 --weights int4 --max_int16_share 0 --min_sqnr 5", TensorType.INT4, 0.1),
    ],
)
def test_other_targets_and_widths(flags, dtype, allowed, exported, tmp_path):
    case = exported("llama")
    path = quantized(case, tmp_path, f"{flags} --kv_cache 24 --tokens 1,8")
    file = CircleFile(path)
    layers = [op for op in file.main.operators if file.name(op) == "FULLY_CONNECTED"]
    assert {file.main.tensors[op.inputs[1]].type for op in layers} == {dtype}
    assert [len(types) for types in cache_types(path)] == [1] * 4
    assert divergence(decoded(path, case.inputs[0], [8, 8, 1, 1, 1, 1]), case) < allowed


def test_value_test_gives_the_divergence_that_litert_has(exported, tmp_path):
    case = exported("gpt2")
    path = quantized(case, tmp_path, f"{INT16} --cache_type int8")
    flags = ["--data", case.model.parent, "--min_sqnr", "20", "--json"]
    ours = json.loads(run_tool("value-test", case.model, path, *flags))["quantization"]["predictions"]
    logits = decoded(path, case.inputs[0], [1] * LENGTH)
    assert ours["tokens"] == LENGTH
    assert ours["divergence"] == pytest.approx(divergence(logits, case), rel=0.2)
    assert ours["agreement"] == np.mean(logits.argmax(-1) == case.outputs[0].argmax(-1))


def test_a_rotation_rescues_the_tokens_behind_a_loud_first_one(tmp_path):
    """One channel of the first token is 5,000 times as large as the others."""
    body = seeded_decoder("llama", **SMALL | {"hidden_size": 256, "initializer_range": 0.02}, **ARCHITECTURES["llama"])
    with torch.no_grad():
        body.model.layers[0].input_layernorm.weight.uniform_(0.5, 1.5)
        body.model.embed_tokens.weight[1, 5] = 100
    case = export_with_texts(body, tmp_path)
    plain, rotated = (
        divergence(
            decoded(quantized(case, tmp_path, f"{INT16} --min_sqnr -9 {flag}"), case.inputs[0], [1] * LENGTH), case
        )
        for flag in ("--rotate never", "")
    )
    assert rotated < plain / 4


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_rotation_is_exact(name, exported, tmp_path):
    case = exported(name)
    flags = [*INT16.split(), "--rotate", "always", "--verify", "--calibration", case.model.parent / "texts"]
    done = call_tool("onnx2circle", *flags, case.model, tmp_path / "model.tflite")
    assert b"the residual stream of 5 norms is rotated" in done.stderr
    assert b"verify: equal" in done.stdout
    assert divergence(decoded(tmp_path / "model.tflite", case.inputs[0], [1] * LENGTH), case) < 1e-3


def test_an_encoder_is_rotated_between_its_ports(tmp_path):
    """A second norm stands between two sums, as in BERT."""
    graph = """(float[8,32] x) => (float[8,32] y, float[8,32] sum) {
        first = LayerNormalization(x, scale, shift)  hidden = MatMul(first, up)  active = Tanh(hidden)
        update = MatMul(active, down)  sum = Add(x, update)  second = LayerNormalization(sum, shift, scale)
        more = MatMul(second, side)  last = Add(second, more)  y = LayerNormalization(last, scale, shift)
    }"""
    constants = {name: normal(32, 32, seed=n) / 6 for n, name in enumerate(("up", "down", "side"))}
    constants |= {"scale": normal(32, seed=4), "shift": normal(32, seed=5)}
    case = text_case(tmp_path, graph, [normal(8, 32, seed=6)], constants=constants)
    np.save(tmp_path / "x.npy", normal(20, 8, 32, seed=7))
    flags = f"--quantize int16 --input_type float32 --output_type float32 --calibration {tmp_path / 'x.npy'}"
    path = convert(case.model, tmp_path, f"{flags} --rotate always --verify", name="model.tflite")
    assert min(map(sqnr, run_tflite(path, case.inputs), case.outputs)) > 30


def test_alibi_becomes_a_table_as_long_as_the_model_has_one(exported, tmp_path):
    case = exported("mpt")
    path = convert(case.model, tmp_path, "--kv_cache 32 --tokens 1,3", name="model.tflite")
    np.testing.assert_allclose(decoded(path, case.inputs[0], [3, 1] * 5), case.outputs[0], atol=1e-4)
    assert b"knows only 32 positions" in call_tool("onnx2circle", "--kv_cache", "33", case.model, path).stderr


def test_a_long_step_stores_its_tables_in_pieces(exported, tmp_path):
    """Whole, its mask would have 8 MB."""
    case = exported("llama")
    path = convert(case.model, tmp_path, "--target ethos-u85 --kv_cache 500 --tokens 10", name="model.tflite")
    assert path.stat().st_size < 1e6
    assert not {"COS", "SIN"} & set(CircleFile(path).operator_counts())
    np.testing.assert_allclose(decoded(path, case.inputs[0], [10, 10]), case.outputs[0], atol=1e-4)


def test_buckets_of_distances_become_a_table(tmp_path):
    """As in T5, the logarithm of the distance 0 is computed and then not used."""
    graph = """<ir_version: 10, opset_import: ["" : 17]>
    main (int64[1,T] input_ids, float[1,1,P,16] past_key_values) => (float[1,T,16] logits, float[1,1,N,16] present) {
        rows = Gather(table, input_ids)  new = Unsqueeze(rows, ones)  present = Concat<axis = 2>(past_key_values, new)
        all_sizes = Shape(present)  total = Gather(all_sizes, two)  old_sizes = Shape(past_key_values)
        past = Gather(old_sizes, two)  keys = Range(zero, total, one)  queries = Range(past, total, one)
        column = Unsqueeze(queries, ones)  distance = Sub(column, keys)  size = Abs(distance)  real = Cast<to = 1>(size)
        logarithm = Log(real)  whole = Cast<to = 7>(logarithm)  far = Add(whole, two)  is_near = Less(size, two)
        bucket = Where(is_near, size, far)  bias = Gather(biases, bucket)  is_ahead = Less(distance, zero)
        mask = Where(is_ahead, lowest, bias)  turned = Transpose<perm = [0,1,3,2]>(present)
        scores = MatMul(new, turned)  masked = Add(scores, mask)  weights = Softmax(masked)
        mixed = MatMul(weights, present)  logits = Squeeze(mixed, ones)
    }"""
    constants = {"table": normal(32, 16) / 2, "biases": normal(8, seed=1), "lowest": np.float32(-np.inf)}
    constants |= {"zero": np.int64(0), "one": np.int64(1), "two": np.int64(2), "ones": np.int64([1])}
    model = onnx.parser.parse_model(graph)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.array(v), name) for name, v in constants.items())
    onnx.save(model, tmp_path / "model.onnx")
    texts, empty = np.random.default_rng(0).integers(0, 32, (7, 1, LENGTH)), np.zeros((1, 1, 0, 16), np.float32)
    (tmp_path / "texts").mkdir()
    for n, ids in enumerate(texts[1:]):
        np.savez(tmp_path / f"texts/{n}.npz", input_ids=ids, past_key_values=empty)
    case = answered_case(tmp_path / "model.onnx", [texts[0], empty])
    path = quantized(case, tmp_path, f"{INT16} --tokens 1,4")
    assert sqnr(decoded(path, texts[0], [4, 1] * 4), case.outputs[0]) > 35
    assert compiled_by_vela(path, "ethos-u85") == WHOLE
