"""The Python module, beside the command lines and ONNX Runtime."""

import json
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

import circlet
from harness.tools import ROOT

ENCODER = ROOT / "res/encoder/model.onnx"
DATA = ENCODER.with_name("test_data_set_0")
OPEN = "g (float[n,3] x) => (float[n,3] y) { h = Relu(x) y = Softmax(h) }"
IMAGE = "g (float[1,2,3,4] a, float[1,2,3,4] b) => (float[1,2,3,4] y) { y = Sub(a, b) }"


def parsed(graph):
    return onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + graph)


def saved(graph, folder):
    onnx.save(parsed(graph), folder / "in.onnx")
    return folder / "in.onnx"


def stored(name):
    return onnx.numpy_helper.to_array(onnx.load_tensor(DATA / f"{name}.pb"))


@pytest.fixture
def tool(clean_bin):
    return lambda name, *arguments: subprocess.run([clean_bin / name, *arguments], capture_output=True, text=True)


@pytest.fixture(scope="module")
def encoder():
    return circlet.convert(ENCODER, target="npu")


@pytest.fixture(scope="module")
def feed(encoder):
    return {port.name: stored(f"input_{i}") for i, port in enumerate(encoder.inputs)}


@pytest.mark.parametrize(
    ("graph", "options", "flags"),
    [
        (None, {}, ""),
        (None, {"target": "npu", "verify": True}, "--target npu"),
        (None, {"O0": True, "O1": False, "target": None}, "--O0"),
        (None, {"fuse_layernorm": np.True_, "generate_profile_data": True}, "--fuse_layernorm --generate_profile_data"),
        (None, {"shuffle_weight_to_16x1float32": True}, "--shuffle_weight_to_16x1float32"),
        (None, {"O0": True, "remove_redundant_reshape": True}, "--O0 --remove_redundant_reshape"),
        (OPEN, {"dim": {"n": 2}}, "--dim n=2"),
        (OPEN, {"input_shapes": {"x": (np.int64(5), 3)}, "outputs": ["h"]}, "--input_shapes x[5,3] --outputs h"),
        (OPEN, {"input_shapes": "x[5,3]", "inputs": []}, "--input_shapes x[5,3]"),
        (IMAGE, {"nchw_to_nhwc_input_shape": True}, "--nchw_to_nhwc_input_shape"),
        (IMAGE, {"nchw_to_nhwc_input_shape": ["b"]}, "--nchw_to_nhwc_input_shape=b"),
        (IMAGE, {"nchw_to_nhwc_input_shape": []}, ""),
    ],
)
def test_convert_gives_the_bytes_of_onnx2circle(graph, options, flags, tool, tmp_path):
    source = saved(graph, tmp_path) if graph else ENCODER
    assert tool("onnx2circle", *flags.split(), source, tmp_path / "tool.circle").returncode == 0
    circlet.convert(source, **options).save(tmp_path / "api.circle")
    assert (tmp_path / "api.circle").read_bytes() == (tmp_path / "tool.circle").read_bytes()


def test_optimize_gives_the_bytes_of_circle2circle_and_leaves_its_model_alone(samples, tool, tmp_path):
    model = circlet.load(samples / "model.circle")
    printed = tool("circle2circle", "--ln_to_instnorm", "--explain", samples / "model.circle", tmp_path / "out").stdout
    rewritten = model.optimize(ln_to_instnorm=True, explain=True)
    assert bytes(rewritten) == (tmp_path / "out").read_bytes()
    assert re.sub("time .*", "", rewritten.log) == re.sub("time .*", "", printed)
    assert bytes(model) == (samples / "model.circle").read_bytes()


def test_save_ops_lists_the_operators(tmp_path):
    circlet.convert(parsed(IMAGE), save_ops=True).save(tmp_path / "out")
    assert (tmp_path / "out.ops").read_text() == "Circle.sub\n"


def test_every_kind_of_source_gives_the_same_model():
    data = ENCODER.read_bytes()
    sources = [ENCODER, str(ENCODER), data, bytearray(data), memoryview(data), onnx.load(ENCODER)]
    (result,) = {bytes(circlet.convert(source)) for source in sources}
    assert bytes(pickle.loads(pickle.dumps(circlet.load(result)))) == result


def test_external_data_needs_a_path(tmp_path, feed):
    path = tmp_path / "model.onnx"
    onnx.save(onnx.load(ENCODER), path, save_as_external_data=True, location="weights")
    assert circlet.value_test(circlet.convert(path), data=DATA)
    with pytest.raises(circlet.Error, match=r'^<bytes>: .*"weights": .* give the path of the model'):
        circlet.convert(path.read_bytes())


def test_a_model_outlives_its_files(tmp_path, samples):
    shutil.copytree(samples, tmp_path, dirs_exist_ok=True)
    converted, loaded = circlet.convert(tmp_path / "model.onnx"), circlet.load(tmp_path / "model.circle")
    loaded.optimize(target="npu").save(tmp_path / "model.circle")
    assert circlet.value_test(tmp_path / "model.circle", data=DATA)
    for name in ("model.onnx", "model.circle"):
        (tmp_path / name).write_bytes(b"")
    assert circlet.value_test(converted, data=DATA)
    assert circlet.value_test(loaded, data=DATA)


def test_save_does_not_overwrite_an_onnx_model(encoder, tmp_path):
    with pytest.raises(circlet.Error, match="it is an ONNX model"):
        encoder.save(saved(OPEN, tmp_path))


@pytest.mark.parametrize(
    ("source", "options", "flags"),
    [
        ("absent.onnx", {}, ""),
        (ROOT / "README.md", {}, ""),
        (ENCODER, {"target": "gpu"}, "--target gpu"),
        (ENCODER, {"ln_to_instnrom": False}, "--ln_to_instnrom"),
        (ENCODER, {"O0": True, "O1": True}, "--O0 --O1"),
        (ENCODER, {"dim": {"n": -1}}, "--dim n=-1"),
        (ENCODER, {"outputs": ["none"]}, "--outputs none"),
        (ENCODER, {"target": True, "verify": True}, "--target"),
    ],
)
def test_an_error_has_the_message_of_the_command_line(source, options, flags, tool, tmp_path):
    with pytest.raises(circlet.Error) as raised:
        circlet.convert(source, **options)
    printed = tool("onnx2circle", source, tmp_path / "out", *flags.split()).stderr
    assert printed.splitlines()[0] == f"onnx2circle: {raised.value}"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: circlet.convert(b""), circlet.Error, "<bytes>: the file is empty"),
        (lambda: circlet.convert(7), TypeError, "not int"),
        (lambda: circlet.convert(f"{ENCODER}\0"), circlet.Error, "null character"),
        (lambda: circlet.convert(ENCODER, help=True), circlet.Error, "--help is for the command line only"),
        (lambda: circlet.load(ENCODER), circlet.Error, "it looks like an ONNX model, not a Circle model"),
        (lambda: circlet.load("\udcff"), circlet.Error, "\udcff: cannot open it"),
        (lambda: circlet.value_test(ENCODER), circlet.Error, "give a second model, or --data"),
        (lambda: circlet.value_test(ENCODER, ENCODER, runs="many"), circlet.Error, "--runs"),
    ],
)
def test_a_wrong_call_says_why(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_note_is_a_warning_at_the_caller():
    model = parsed("g (double[2] x) => (double[2] y) { y = Neg(x) }")
    with pytest.warns(circlet.Notice) as caught:
        circlet.convert(model)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("options", [{}, {"threads": 2}, {"reference": True}, {"no_fuse": True}])
def test_run_gives_what_pytorch_stored(encoder, feed, options):
    (output,) = encoder.run(feed, **options).values()
    np.testing.assert_allclose(output, stored("output_0"), atol=1e-4)


X = np.arange(-5, 7, dtype=np.float32).reshape(4, 3)
UNALIGNED = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(4, 3)


@pytest.mark.parametrize(
    "x",
    [
        X,
        X[::-2],
        X.T.copy().T,
        X.astype(">f4"),
        UNALIGNED,
        np.broadcast_to(X[0], (2, 3)),
        X[:0],
        X.tolist(),
        [[1, 2, 3]],
    ],
)
def test_run_takes_any_layout(x):
    session = onnxruntime.InferenceSession(parsed(OPEN).SerializeToString())
    (expected,) = session.run(None, {"x": np.array(x, np.float32, order="C")})
    np.testing.assert_allclose(circlet.convert(parsed(OPEN)).run({"x": x})["y"], expected, rtol=1e-5, strict=True)


def test_run_takes_scalars_and_other_types():
    graph = "g (bool c, float16[2] h, int64 i) => (float16[2] z, int64 a) { n = Neg(h) z = Where(c, h, n) a = Neg(i) }"
    model = circlet.convert(parsed(graph))
    assert model.inputs == [("c", "bool", ()), ("h", "float16", (2,)), ("i", "int64", ())]
    outputs = model.run({"i": 2**53 + 1, "c": False, "h": [1.5, -2]})
    assert list(outputs) == ["z", "a"]
    np.testing.assert_array_equal(outputs["z"], np.float16([-1.5, 2]), strict=True)
    np.testing.assert_array_equal(outputs["a"], np.array(-(2**53) - 1), strict=True)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, 'input "x" is missing: its inputs are "x"'),
        ({"y": [1, 2]}, 'it has no input "y": its inputs are "x"'),
        ({"x": np.int64([1, 2])}, 'input "x" must be i32[2], but is i64[2]'),
        ({"x": [1, 2, 3]}, 'input "x" must be i32[2], but is i32[3]'),
        ({"x": [1, 2.5]}, 'input "x" is int32, which cannot hold 2.5'),
        ({"x": [1, 2**40]}, f'input "x" is int32, which cannot hold {2**40}'),
        ({"x": [1, [2]]}, 'input "x" is no array'),
        ({"x": None}, 'input "x" is no array of numbers'),
        ({"x": np.complex64([1, 2])}, 'input "x": arrays of "complex64" are not supported'),
    ],
)
def test_run_says_what_is_wrong_with_an_input(inputs, message):
    with pytest.raises(circlet.Error, match=re.escape(message)):
        circlet.convert(parsed("g (int32[2] x) => (int32[2] y) { y = Neg(x) }")).run(inputs)


def test_an_output_is_the_callers_own():
    model = circlet.convert(
        parsed("g (float[2] x) => (float[2] y, float[2] w) <float[2] w = {3, 4}> { y = Identity(x) }")
    )
    x = np.float32([1, 2])
    for output in model.run({"x": x}).values():
        output[:] = 0
    assert [output.tolist() for output in model.run({"x": x}).values()] == [[1, 2], [3, 4]]


def test_names_may_be_alike_and_need_not_be_utf8():
    data = bytes(circlet.convert(parsed("g (float[1] aaaa, float[1] bbbb) => (float[1] y) { y = Sub(aaaa, bbbb) }")))
    model = circlet.load(data.replace(b"aaaa", b"\xffaaa").replace(b"bbbb", b"\xffaaa"))
    assert model.run({"\udcffaaa": [5], "\udcffaaa#1": [2]})["y"] == 3


def test_threads_may_share_a_model(encoder, feed):
    first, *_ = feed
    feeds = [feed | {first: np.roll(feed[first], i)} for i in range(8)]
    expected = [encoder.run(inputs) for inputs in feeds]

    def work(i):
        np.testing.assert_equal(encoder.run(feeds[i % 8], threads=1 + i % 2), expected[i % 8])
        return bytes(encoder.optimize(O1=True))

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(work, range(32)))) == 1


@pytest.mark.parametrize("step", ["convert", "optimize", "run", "summary", "value_test"])
def test_the_gil_is_released(step, encoder):
    """With no forced switches, the second thread can only count while the first is inside the library."""
    norm = circlet.convert(ROOT / "res/layernorm_16384x128_opset17/model.onnx")._core
    ((name, dtype, shape),) = norm.inputs("")
    inputs = {name: (dtype, shape, np.zeros(4 * np.prod(shape), np.uint8))}
    core, model = circlet._core, encoder._core
    work = {
        "convert": lambda: core.convert(str(ENCODER), {}, None),
        "optimize": lambda: model.optimize({"O1": True}, None),
        "run": lambda: norm.run(inputs, 1, False, False, ""),
        "summary": model.summary,
        "value_test": lambda: core.value_test(model, model, {}),
    }[step]
    may_start, has_run, interval = threading.Event(), [], sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        threading.Thread(target=lambda: has_run.append(may_start.wait())).start()
        may_start.set()
        assert any(work() and has_run for _ in range(200))
    finally:
        sys.setswitchinterval(interval)


def test_summary_is_what_circle_inspect_prints(samples, tool):
    summary = circlet.load(samples / "npu.circle").summary()
    assert summary == json.loads(tool("circle-inspect", "--json", samples / "npu.circle").stdout)
    assert f"{summary}\n" == tool("circle-inspect", samples / "npu.circle").stdout


def test_value_test_is_true_with_the_metrics(encoder, samples, tool):
    result = circlet.value_test(ENCODER, encoder, seed=3, rtol=2e-4, print_mae=True)
    arguments = [ENCODER, samples / "npu.circle", "--seed=3", "--rtol=2e-4", "--print_mae"]
    assert result
    assert result == json.loads(tool("value-test", *arguments, "--json").stdout)
    assert f"{result}\n" == tool("value-test", *arguments).stdout


def test_value_test_is_false_for_a_difference(tmp_path):
    result = circlet.value_test(parsed(IMAGE), circlet.convert(parsed(IMAGE.replace("Sub", "Add"))), save=tmp_path)
    assert not result
    assert result["outcome"] == "different"
    assert result["outputs"][0]["absolute"] > 1
    assert not circlet.value_test(tmp_path / "a.circle", tmp_path / "b.circle", data=tmp_path)


def test_compile_file_writes_what_the_tool_writes(encoder, tmp_path):
    assert "norms found" in circlet.compile_file(ENCODER, tmp_path / "m.circle", target="npu")
    assert (tmp_path / "m.circle").read_bytes() == bytes(encoder)


def test_an_error_has_a_kind():
    with pytest.raises(circlet.Error) as raised:
        circlet.convert(parsed(OPEN), target="npu")
    assert raised.value.kind == "unsupported"


def test_hdf5_is_read_by_a_program_that_the_wheel_carries():
    with pytest.raises(circlet.Error, match="links are not followed"):
        circlet.value_test(ENCODER, ENCODER, data=ROOT / "tests/tools/hdf5/linked.h5")


def test_calibration_takes_any_iterable():
    def sentences():
        for seed in range(4):
            ids = np.random.default_rng(seed).integers(0, 100, (1, 16))
            yield {"attention_mask": np.ones_like(ids), "input_ids": ids} if seed % 2 else (ids, np.ones_like(ids))

    model = circlet.convert(ENCODER, target="litert", quantize="int16", calibration=sentences())
    assert model.outputs[0].dtype == "int16"
    assert circlet.value_test(ENCODER, model, data=DATA, min_sqnr=30)
    with pytest.raises(circlet.Error, match=r"sample 1: .* holds NaN"):
        circlet.convert(parsed(OPEN), quantize="uint8", calibration=np.float32([[[1, 2, 3]], [[0, np.nan, 0]]]))
    with pytest.raises(circlet.Error, match="no sample"):
        circlet.convert(ENCODER, quantize="uint8", calibration=[])


ROWS = np.random.default_rng(0).standard_normal((12, 1, 3), np.float32) * np.arange(1, 13, dtype="f")[:, None, None]


class DataSet:
    """As PyTorch's, it has a length and items, but no __iter__."""

    def __init__(self, read):
        self.read = read

    def __len__(self):
        return len(ROWS)

    def __getitem__(self, index):
        return self.read(index)


def in_one_buffer():
    buffer = np.empty_like(ROWS[0])
    for row in ROWS:
        buffer[...] = row
        yield buffer


@pytest.mark.parametrize(
    "samples",
    [
        lambda: ROWS,
        lambda: [{"x": row.tolist(), "text": "unused", "label": None} for row in ROWS],
        lambda: [(row.astype(">f4"), 7) for row in ROWS],
        lambda: DataSet(ROWS.__getitem__),
        in_one_buffer,
        lambda: ROWS[:, 0],
        lambda: {"x": ROWS},
        lambda: [ROWS[:5, 0], ROWS[5:]],
    ],
    ids=["array", "dicts", "tuples", "data set", "generator", "no batch axis", "stack", "batches"],
)
def test_samples_in_memory_calibrate_as_their_files_do(samples, tmp_path, monkeypatch):
    (tmp_path / "rows").mkdir()
    for index, row in enumerate(ROWS):
        np.save(tmp_path / f"rows/{index}.npy", row)
    source, options = parsed(OPEN), {"quantize": "uint8", "dim": {"n": 1}}
    from_files = bytes(circlet.convert(source, **options, calibration=tmp_path / "rows"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert bytes(circlet.convert(source, **options, calibration=samples())) == from_files
    circlet.compile_file(source, tmp_path / "q.circle", **options, calibration=samples())
    assert (tmp_path / "q.circle").read_bytes() == from_files
    plain = circlet.convert(source, dim={"n": 1})
    from_files = bytes(plain.optimize(quantize="uint8", calibration=tmp_path / "rows"))
    assert bytes(plain.optimize(quantize="uint8", calibration=samples())) == from_files


@pytest.mark.parametrize("error", [KeyError("lost"), KeyboardInterrupt()])
def test_a_data_set_is_read_on_demand_and_its_exception_comes_through(error):
    def read(index):
        if index == 3:
            raise error
        return ROWS[index]

    with pytest.raises(type(error)) as raised:
        circlet.convert(parsed(OPEN), quantize="uint8", calibration=DataSet(read))
    assert raised.value is error
    with pytest.raises(circlet.Error, match="<bytes>"):
        circlet.convert(b"no model", quantize="uint8", calibration=DataSet(read))


def test_a_bad_sample_is_named():
    image = np.zeros((1, 2, 3, 4), np.float32)
    for sample, message in [((image,), 'it has no array "b"'), ({"a": image, "b": None}, 'array "b": .*"object"')]:
        with pytest.raises(circlet.Error, match=f"sample 1: {message}"):
            circlet.convert(parsed(IMAGE), quantize="uint8", calibration=[(image, image), sample])


@pytest.mark.parametrize("tokens", [1, 3, "1,4"])
def test_a_decoder_holds_its_cache(tokens):
    sample = ROOT / "res/decoder"
    ids, logits = (
        onnx.numpy_helper.to_array(onnx.load_tensor(sample / f"test_data_set_0/{name}_0.pb"))[0]
        for name in ("input", "output")
    )
    decoder = circlet.Decoder(circlet.convert(sample / "model.onnx", target="onert", kv_cache=20, tokens=tokens))
    np.testing.assert_allclose(np.concatenate([decoder.feed(ids[:5]), decoder.feed(ids[5:])]), logits, atol=1e-4)
    with pytest.raises(circlet.Error, match="cannot feed 5 tokens at position 16"):
        decoder.feed(ids[:5])
    decoder.position = 2
    np.testing.assert_allclose(decoder.feed(ids[2:4]), logits[2:4], atol=1e-4)


def test_an_integer_decoder_gives_real_logits_and_any_signature_runs():
    sample = ROOT / "res/decoder"
    ids, logits = (
        onnx.numpy_helper.to_array(onnx.load_tensor(sample / f"test_data_set_0/{name}_0.pb"))
        for name in ("input", "output")
    )
    options = {"kv_cache": 16, "tokens": "1,6", "quantize": "int16", "calibration": sample}
    model = circlet.convert(sample / "model.onnx", target="litert", **options)
    np.testing.assert_allclose(circlet.Decoder(model).feed(ids[0]), logits[0], atol=0.03 * np.abs(logits).max())
    zeros = {port.name: np.zeros(port.shape, port.dtype) for port in model.signatures["tokens_6"].inputs}
    assert model.run(zeros, signature="tokens_6")["logits"].shape == (1, 6, 64)
    with pytest.raises(circlet.Error, match='no signature "tokens_2"'):
        model.run(zeros, signature="tokens_2")


def test_a_model_may_be_onnx(encoder, feed, tmp_path):
    model = pickle.loads(pickle.dumps(circlet.convert(ENCODER, target="onnx")))
    model.save(tmp_path / "direct.onnx")
    encoder.save(tmp_path / "from_circle.onnx")
    results = [onnxruntime.InferenceSession(path).run(None, feed)[0] for path in tmp_path.glob("*.onnx")]
    assert len(results) == 2
    for result in (*results, *model.run(feed).values()):
        np.testing.assert_allclose(result, stored("output_0"), atol=1e-4)


def test_a_goal_may_be_a_function_of_the_model(feed):
    def error_of(model):
        return np.abs(model.run(feed)["output"] - stored("output_0")).max()

    options = {"target": "ethos-u85", "quantize": "int8", "calibration": ENCODER.parent, "output_type": "float32"}
    feed = {name: value.astype(np.int32) for name, value in feed.items()}
    cheapest = error_of(circlet.convert(ENCODER, goal=lambda _: True, **options))
    assert (
        error_of(circlet.convert(ENCODER, goal=lambda model: error_of(model) < cheapest / 2, **options)) < cheapest / 2
    )
    with pytest.raises(circlet.Error, match="no plan holds the goal"):
        circlet.convert(ENCODER, goal=lambda _: False, **options)
    with pytest.raises(ZeroDivisionError):
        circlet.convert(ENCODER, goal=lambda _: 1 / 0, **options)
