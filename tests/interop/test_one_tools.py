"""Quantized files beside what ONE 1.31.0's programs and onert take. The answers are ONNX Runtime's."""

import numpy as np
import pytest

from harness.cases import answered_case, normal, sqnr, text_case
from harness.circle_file import CircleFile, shape_of
from harness.runtimes import run_circlet, run_litert, run_onert, run_tflite
from harness.tools import ROOT, call_tool, convert, run_tool

FLOAT_OUTPUT = "--output_type float32"
FLOAT_PORTS = f"--input_type float32 {FLOAT_OUTPUT}"
# The operators of the cases below that `circle-quantizer --fake_quantize` knows.
FAKE_QUANTIZED = {
    *("ADD", "BATCH_MATMUL", "CAST", "CONCATENATION", "DEQUANTIZE", "DIV", "EXP", "FULLY_CONNECTED", "GATHER", "GELU"),
    *("INSTANCE_NORM", "MAXIMUM", "MAX_POOL_2D", "MINIMUM", "MUL", "PAD", "QUANTIZE", "RELU", "RESHAPE", "RMS_NORM"),
    *("SOFTMAX", "STRIDED_SLICE", "SUB", "TANH", "TRANSPOSE"),
}


def calibrated_on(case, folder):
    (folder / "samples").mkdir()
    np.savez(folder / "samples/0.npz", *case.inputs)
    return f"--calibration {folder / 'samples'}"


FORMS = {
    "negative_indices": "y = Gather<axis=1>(x, ids)",
    "mask_of_constants": "a = Cast<to=9>(ids)  b = And(a, triangle)  c = Where(b, two, low)  y = Add(x, c)",
    "masked_fill": "a = Equal(ids, zero)  y = Where(a, low, x)",
    "constant_condition": "y = Where(triangle, x, low)",
    "two_choices": "a = Equal(ids, zero)  b = Not(a)  c = Or(b, triangle)  d = Tanh(x)  y = Where(c, x, d)",
    "broadcast_choice": "a = Greater(ids, zero)  y = Where(a, x, ramp)",
    "ordered_integers": "a = LessOrEqual(ids, zero)  b = Cast<to=1>(a)  y = Mul(x, b)",
    "integers_as_floats": "a = Cast<to=1>(ids)  y = Mul(x, a)",
    "expand": "a = Unsqueeze(x, first)  y = Expand(a, many)",
    "tile": "y = Tile(x, repeats)",
    "reflect": 'y = Pad<mode="reflect">(x, pads)',
    "constant_pad": "y = Pad(x, pads, two)",
    "padded_pool": "y = MaxPool<kernel_shape=[3], strides=[2], pads=[1,1]>(x)",
    "square": "y = Pow(x, two)",
    "cube": "y = Pow(x, three)",
    "elu": "y = Elu(x)",
    "hard_swish": "y = HardSwish(x)",
    "hard_sigmoid": "y = HardSigmoid(x)",
    "cumsum": "y = CumSum(x, axis)",
    "computed_slope": "a = Tanh(x)  y = PRelu(x, a)",
}


def form_case(folder, form):
    constants = {
        **{name: np.float32(value) for name, value in {"two": 2, "three": 3, "low": -3}.items()},
        **{name: np.int64(value) for name, value in {"zero": 0, "axis": 2, "first": [0], "repeats": [1, 3, 2]}.items()},
        "many": np.int64([21, 1, 1, 1]),
        "pads": np.int64([0, 1, 2, 0, 2, 1]),
        "triangle": np.tri(4, dtype=bool),
        "ramp": normal(4, 1),
    }
    graph = f"(float[2,4,4] x, int64[4] ids) => (y) {{ {FORMS[form]} }}"
    return text_case(folder, graph, [normal(2, 4, 4), np.int64([-4, 0, 3, -1])], constants=constants)


@pytest.mark.parametrize("form", sorted(FORMS.keys() - {"computed_slope"}))
def test_the_forms_for_fake_quantization_are_exact(form, tmp_path):
    case = form_case(tmp_path, form)
    path = convert(case.model, tmp_path, "--target npu --weights int8")
    assert CircleFile(path).operator_counts().keys() <= FAKE_QUANTIZED
    case.check(run_litert(path, case.inputs))


@pytest.mark.parametrize(("dtype", "least"), [("uint8", 28), ("int16", 60)])
@pytest.mark.parametrize("form", FORMS)
def test_fake_quantization_knows_all_operators(form, dtype, least, tmp_path):
    case = form_case(tmp_path, form)
    path = convert(
        case.model, tmp_path, f"--target npu --quantize {dtype} {calibrated_on(case, tmp_path)} {FLOAT_PORTS}"
    )
    file = CircleFile(path)
    assert file.operator_counts().keys() <= FAKE_QUANTIZED
    assert file.float_operators() <= {"QUANTIZE", "DEQUANTIZE"}
    casts = [op for op in file.main.operators if file.name(op) == "CAST"]
    assert not any(file.main.tensors[op.outputs[0]].quantization for op in casts)
    assert sqnr(run_circlet(path, case.inputs)[0], case.outputs[0]) > least


def test_an_encoder_gets_one_note_that_points_to_fake_quantization(tmp_path):
    inputs = [np.arange(16)[None], (np.arange(16) < 9).astype(np.int64)[None]]
    case, path = answered_case(ROOT / "res/encoder/model.onnx", inputs), tmp_path / "q.circle"
    flags = f"--target npu --quantize uint8 {calibrated_on(case, tmp_path)}"
    notes = call_tool("onnx2circle", *flags.split(), case.model, path).stderr.splitlines()
    (note,) = [line for line in notes if b"ONE's" in line]
    assert b"BATCH_MATMUL" in note
    assert b"--fake_quantize" in note
    assert CircleFile(path).operator_counts().keys() <= FAKE_QUANTIZED
    listed = call_tool("circle-inspect", "--check", "--target", "npu", path)
    assert listed.returncode == 1
    assert b"(FULLY_CONNECTED): ONE's interpreter does not take it on quantized u8 and quantized u8 by" in listed.stdout


def test_what_has_no_other_form_gets_a_note(tmp_path):
    graph = "(float[8] x, int32[8] n) => (y, z) { y = Floor(x)  z = Div(n, n) }"
    case = text_case(tmp_path, graph, [normal(8) * 40, np.arange(1, 9, dtype=np.int32)])
    flags = f"--target npu --quantize int16 {calibrated_on(case, tmp_path)}"
    notes = call_tool("onnx2circle", *flags.split(), case.model, tmp_path / "q.circle").stderr
    assert b"ONE's fake quantization does not take these operators of the quantized model: 1 FLOOR" in notes
    assert b"ONE's verifier does not take these operators of the quantized model: 1 DIV" in notes


def test_integers_are_not_rounded_for_the_sake_of_the_interpreter(tmp_path):
    graph = """(float[4] x, int64[4] n) => (y, z) {
        y = Tanh(x)  a = Mod(n, thousand)  b = Mod(n, seven)  c = Mul(b, seven)  z = Max(a, c)
    }"""
    constants = {"thousand": np.int64(1000), "seven": np.int64(7)}
    case = text_case(tmp_path, graph, [normal(4), np.int64([999, 13, 501, 2])], constants=constants)
    path = convert(case.model, tmp_path, f"--target npu --quantize uint8 {calibrated_on(case, tmp_path)} {FLOAT_PORTS}")
    np.testing.assert_array_equal(run_circlet(path, case.inputs)[1], case.outputs[1])


def test_a_computed_scale_of_a_norm_is_a_mul(tmp_path):
    graph = "(float[1,4,8] x, float[8] g) => (y) { y = RMSNormalization(x, g) }"
    case = text_case(tmp_path, graph, [normal(1, 4, 8), normal(8)], opset=23)
    path = convert(case.model, tmp_path, f"--target npu --quantize int16 {calibrated_on(case, tmp_path)} {FLOAT_PORTS}")
    file = CircleFile(path)
    (norm,) = [op for op in file.main.operators if file.name(op) == "RMS_NORM"]
    assert file.model.buffers[file.main.tensors[norm.inputs[1]].buffer].data is not None
    assert sqnr(run_circlet(path, case.inputs)[0], case.outputs[0]) > 60


def test_a_remainder_keeps_its_fractions(tmp_path):
    graph = "(float[64] x) => (y) { y = Mod<fmod=1>(x, step) }"
    x = (np.arange(64) * 0.4 + np.linspace(0.05, 0.35, 64)).astype(np.float32)
    case = text_case(tmp_path, graph, [x], constants={"step": np.float32(0.4)})
    path = convert(case.model, tmp_path, f"--target npu --quantize int16 {calibrated_on(case, tmp_path)} {FLOAT_PORTS}")
    assert sqnr(run_circlet(path, case.inputs)[0], case.outputs[0]) > 40


def test_the_maximum_of_minus_infinity_does_not_depend_on_the_kernel(tmp_path):
    graph = "(float[3,2] x) => (y) { a = ReduceMax<axes=[1]>(x)  y = Equal(a, minus) }"
    x = np.float32([[-np.inf, -np.inf], [np.finfo(np.float32).min, -np.inf], [1, -np.inf]])
    case = text_case(tmp_path, graph, [x], constants={"minus": np.float32(-np.inf)})
    path = convert(case.model, tmp_path, "--target npu", two_steps=True)
    assert CircleFile(path).operator_counts()["REDUCE_MAX"] == 2
    np.testing.assert_array_equal(run_litert(path, case.inputs)[0].ravel(), [True, False, False])


def test_recorded_ranges_survive_a_target(tmp_path):
    from circle_schema.v0_10 import circle

    graph = (
        "(float[1,4,8] x) => (y) { a = LayerNormalization(x, g, g)  b = MatMul(a, w)  y = LayerNormalization(b, g) }"
    )
    case = text_case(tmp_path, graph, [normal(1, 4, 8)], constants={"g": normal(8) / 2, "w": normal(8, 8) / 2})
    file = CircleFile(convert(case.model, tmp_path, "--target npu"))
    for index in {*file.main.inputs, *(op.outputs[0] for op in file.main.operators)}:
        recorded = file.main.tensors[index].quantization = circle.QuantizationParameters.QuantizationParametersT()
        recorded.min, recorded.max = [-8], [8]
    (tmp_path / "recorded.circle").write_bytes(file.to_bytes())
    flags = f"--target npu --quantize int16 {FLOAT_PORTS}"
    run_tool("circle2circle", *flags.split(), tmp_path / "recorded.circle", tmp_path / "q.circle")
    assert sqnr(run_circlet(tmp_path / "q.circle", case.inputs)[0], case.outputs[0]) > 50


@pytest.mark.parametrize(
    ("target", "dtype", "loads"), [("npu", "uint8", False), ("npu", "int16", False), ("onert", "uint8", True)]
)
def test_a_tflite_file_runs_or_is_refused(target, dtype, loads, tmp_path):
    graph = "(float[4,8] x) => (y) { y = MatMul(x, w) }"
    case, path = text_case(tmp_path, graph, [normal(4, 8)], constants={"w": normal(8, 8)}), tmp_path / "q.tflite"
    flags = f"--target {target} --quantize {dtype} {calibrated_on(case, tmp_path)} {FLOAT_PORTS}"
    done = call_tool("onnx2circle", *flags.split(), case.model, path)
    assert (done.returncode, path.exists()) == (int(not loads), loads)
    if loads:
        assert sqnr(run_tflite(path, case.inputs)[0], case.outputs[0]) > 30
    else:
        assert b"--target litert" in done.stderr


@pytest.mark.parametrize(
    ("dims", "shape"),
    [
        ("", ()),
        ("5", (5,)),
        ("1,5", (1, 5)),
        ("2,5", (2, 5)),
        ("2,1,2,5", (2, 1, 2, 5)),
        ("n,5", (3, 5)),
        ("n,m", (3, 2)),
    ],
)
def test_onert_looks_up_every_row_of_indices(dims, shape, tmp_path):
    graph = f"(int64{f'[{dims}]' if dims else ''} ids) => (y) {{ y = Gather(table, ids) }}"
    ids = np.array(np.random.default_rng(0).integers(0, 100, shape))
    case = text_case(tmp_path, graph, [ids], constants={"table": normal(100, 64)})
    path = convert(case.model, tmp_path, "--target onert --weights int4")
    assert sqnr(run_onert(path, case.inputs)[0].reshape(case.outputs[0].shape), case.outputs[0]) > 18


@pytest.mark.parametrize(("weights", "least"), [("int4", 18), ("int8", 38)])
@pytest.mark.parametrize("dims", [(2, 3, 2), (2, 3, 2, 2), (2, 1, 3, 2, 2)])
def test_onert_multiplies_by_blocks_at_any_rank(dims, weights, least, tmp_path):
    graph = f"(float[{','.join(map(str, dims))},64] x) => (y) {{ y = MatMul(x, w) }}"
    case = text_case(tmp_path, graph, [normal(*dims, 64)], constants={"w": normal(64, 32)})
    path = convert(case.model, tmp_path, f"--target onert --weights {weights}")
    assert sqnr(run_onert(path, case.inputs)[0], case.outputs[0]) > least


def test_the_check_rejects_what_onert_gets_wrong(tmp_path):
    lax = tmp_path / "lax.toml"
    lax.write_text('extends = "onert"\nwithout = ["flat_ggml_indices", "four_ggml_axes"]')
    graph = "(int64[2,1,2,5] ids) => (y) { a = Gather(table, ids)  y = MatMul(a, w) }"
    constants = {"table": normal(100, 64), "w": normal(64, 32)}
    case = text_case(tmp_path, graph, [np.zeros((2, 1, 2, 5), np.int64)], constants=constants)
    path = convert(case.model, tmp_path, f"--target {lax} --weights int4")
    listed = call_tool("circle-inspect", "--check", "--target", "onert", path).stdout
    assert b"(GATHER): the target does not take indices that are not one row" in listed
    assert b"(FULLY_CONNECTED): the target does not take GGML weights above rank 4" in listed


@pytest.mark.parametrize(("target", "dtype"), [("litert", "int8"), ("npu", "uint8")])
@pytest.mark.parametrize(("cell", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_an_unrolled_layer_stores_its_weights_once(cell, gates, target, dtype, tmp_path):
    graph = f"(float[12,8,16] x) => (y) {{ y = {cell}<hidden_size=32>(x, w, r, b) }}"
    constants = {"w": normal(1, gates * 32, 16) / 4, "r": normal(1, gates * 32, 32) / 8, "b": normal(1, gates * 64) / 4}
    case = text_case(tmp_path, graph, [normal(12, 8, 16)], constants=constants)
    flags = f"--target {target} --quantize {dtype} {calibrated_on(case, tmp_path)} {FLOAT_PORTS}"
    path = convert(case.model, tmp_path, flags, name="q.tflite" if target == "litert" else "q.circle")
    file = CircleFile(path)
    weights = {op.inputs[1] for op in file.main.operators if file.name(op) == "FULLY_CONNECTED"}
    biases = {op.inputs[2] for op in file.main.operators if file.name(op) == "FULLY_CONNECTED"}
    assert len(biases) == len(weights)
    assert sum(np.prod(shape_of(file.main.tensors[index])) for index in weights) == gates * 32 * (16 + 32)
    assert sqnr((run_tflite if target == "litert" else run_circlet)(path, case.inputs)[0], case.outputs[0]) > 26
