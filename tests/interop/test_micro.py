"""Files for TFLite Micro on its own runtime, alone and as the host of an Ethos-U."""

import numpy as np
import pytest

from harness.cases import Case, normal, sqnr, text_case
from harness.circle_file import CircleFile, TensorType
from harness.integer_graphs import IntegerGraph, options
from harness.runtimes import run_micro, run_tflite
from harness.side_by_side import SideBySide
from harness.single_nodes import OPERATORS, Node, draw
from harness.tools import call_tool, convert, run_tool
from harness.vela import WHOLE, compiled_by_vela
from test_integer_kernels import EXACT
from test_quantize import FLOAT_PORTS, as_inputs_of, cnn, encoder, spiky, with_samples
from test_targets import nodes_of

# By type, the operators that have no exact form.
REFUSED = {"float32": {"REDUCE_PROD"}, "int64": OPERATORS, "uint8": OPERATORS}


def legalized(source, target="tflite-micro"):
    run_tool("circle2circle", "--target", target, source, source.with_name("legal.tflite"))
    return source.with_name("legal.tflite")


def written(graph, folder):
    (folder / "source.tflite").write_bytes(graph.to_bytes())
    return folder / "source.tflite"


def dtype_of(node):
    """That of its data, which is the widest but for the indices."""
    names = [x.dtype.name for x in (*node.operands, *node.results) if isinstance(x, np.ndarray)]
    return next((name for name in names if name not in {"bool", "int64"}), "int64" if "int64" in names else "bool")


def unusual_forms():
    x, k = draw("float32", (4, 5)), np.int32([-7, 0, 9])
    parts = [draw("float32", (2, 1), seed) for seed in range(23)]
    return [
        ("CONCATENATION", Node(parts, [np.hstack(parts)], "ConcatenationOptions", {"axis": 1})),
        ("STRIDED_SLICE", Node([x, [1], [3], [1]], [x[1:3]], "StridedSliceOptions")),
        ("ADD", Node([k, k], [np.maximum(k + k, 0)], "AddOptions", {"fusedActivationFunction": 1})),
        ("MUL", Node([k, -k], [np.zeros_like(k)], "MulOptions", {"fusedActivationFunction": 1})),
    ]


def test_operators_at_every_type_and_rank(tmp_path):
    nodes = [node for name in OPERATORS for node in nodes_of(name, range(7))]
    nodes = [(name, node) for name, node in nodes if name not in REFUSED.get(dtype_of(node), ())]
    source = SideBySide(nodes + unusual_forms(), dynamic_batch=False)
    source.write(tmp_path / "source.circle")
    results = run_micro(legalized(tmp_path / "source.circle"), source.inputs)
    for result, (name, right) in zip(results, source.outputs, strict=True):
        allowed = 1e-4 * np.abs(right).max() if right.dtype.kind == "f" else 0
        assert np.allclose(result, right, rtol=0, atol=allowed), f"{name} with a result {right.dtype}{right.shape}"


@pytest.mark.parametrize("dtype", ["int8", "int16", "uint8"])
def test_quantized_operators_are_within_a_code_of_litert(dtype, tmp_path):
    """But for those of which LiteRT has only a coarse table, or a coarse factor."""
    coarse = {"int16": {"EXP", "GELU", "LOG", "RSQRT"}}.get(dtype, set())
    names = [name for name, (_, dtypes) in EXACT.items() if dtype in dtypes and name not in coarse] * 3
    graph = IntegerGraph(dtype, 0)
    for name in names:
        EXACT[name][0](graph, name, graph.input(is_positive=name in {"LOG", "RSQRT"}))
    source = written(graph, tmp_path)
    pairs = zip(
        run_micro(legalized(source), graph.inputs), run_tflite(source, graph.inputs, delegates=False), strict=True
    )
    steps = [int(np.abs(result.astype(int) - right).max()) for result, right in pairs]
    assert max(steps) <= 1, steps


def test_powers_functions_and_pixels(tmp_path):
    graph = """(float[9] x, uint8[3,3] pixels) => (float[9] a, float[9] b, float[9] c, float[9] d, float[3,3] e) {
        a = Pow(x, five)  b = Pow(x, inverse)  size = Abs(x)  c = Pow(size, fraction)  d = Gelu(x)
        turned = Transpose(pixels)  e = Cast<to=1>(turned)
    }"""
    constants = {"five": np.array(5, "f"), "inverse": np.array(-2, "f"), "fraction": np.array(0.75, "f")}
    case = text_case(tmp_path, graph, [normal(9), draw("uint8", (3, 3))], constants=constants, opset=20)
    case.check(run_micro(convert(case.model, tmp_path, "--target tflite-micro", name="m.tflite"), case.inputs))


@pytest.mark.parametrize(
    ("model", "dtype", "least"),
    [(cnn, "int8", 30), (encoder, "int8", 24), (encoder, "int16", 35), (spiky, "int16", 35)],
)
def test_quantized_models_keep_their_values_in_integers(model, dtype, least, tmp_path):
    case, samples = model(tmp_path)
    flags = f"--target tflite-micro --quantize {dtype} {samples} {FLOAT_PORTS}"
    path = convert(case.model, tmp_path, flags, name="q.tflite")
    assert CircleFile(path).float_operators() <= {"QUANTIZE", "DEQUANTIZE"}
    assert sqnr(run_micro(path, case.inputs)[0], case.outputs[0]) > least


@pytest.mark.parametrize(("target", "dtype"), [("ethos-u55", "int16"), ("ethos-u85", "int8")])
def test_a_table_with_a_loud_column_has_8_bits(target, dtype, tmp_path):
    """With one scale, the other columns would get three codes."""
    graph = """(int32[1,16] x) => (float[1,16,31] y) {
        e = Gather(table, x)  quiet = Slice(e, first, end, last)  y = LayerNormalization(quiet, g)
    }"""
    constants = {"table": normal(100, 32) * np.float32([100] + [1] * 31), "g": np.ones(31, np.float32)}
    constants |= {"first": np.int64([1]), "end": np.int64([32]), "last": np.int64([2])}

    def ids(seed):
        return [np.random.default_rng(seed).integers(0, 100, (1, 16), np.int32)]

    case = text_case(tmp_path, graph, ids(0), constants=constants)
    _, samples = with_samples(case, tmp_path, ids)
    flags = f"--target {target} --quantize {dtype} {samples} {FLOAT_PORTS}"
    path = convert(case.model, tmp_path, flags, name="q.tflite")
    assert [tensor.type for tensor in CircleFile(path).inputs_of("GATHER")] == [TensorType.INT8]
    assert sqnr(run_tflite(path, case.inputs)[0], case.outputs[0]) > 34


def test_the_host_of_an_ethos_gets_only_its_own_kernels(tmp_path):
    """The GELU stays in float, in which TFLite Micro lacks it."""
    graph = "(float[4,8] x) => (float[4,8] y) { h = MatMul(x, w)  y = Gelu(h) }"
    case = text_case(tmp_path, graph, [normal(4, 8)], constants={"w": normal(8, 8)}, opset=20)
    _, samples = with_samples(case, tmp_path, lambda seed: [normal(4, 8, seed=seed)])
    (tmp_path / "config.json").write_text('{"layers": [{"name": "y", "dtype": "float32"}]}')
    flags = f"--target ethos-u55 --quantize int8 --config {tmp_path / 'config.json'} {samples} {FLOAT_PORTS}"
    path = convert(case.model, tmp_path, flags, name="q.tflite")
    assert sqnr(run_micro(path, case.inputs)[0], case.outputs[0]) > 30


def test_attention_keeps_its_digits_in_products_of_8_bits(tmp_path):
    """The keys share an offset, one head is far louder than the other, and most probabilities are below 1/256."""
    graph = """(float[1,2,300,8] q, float[1,2,8,300] k, float[1,2,300,8] v) => (float[1,2,300,8] y) {
        s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v)
    }"""

    def operands(seed):
        q, k, v = normal(3, 1, 2, 300, 8, seed=seed)
        return [q * np.float32([0.3, 1]).reshape(2, 1, 1), (k + 8).swapaxes(2, 3).copy(), v]

    case = text_case(tmp_path, graph, operands(0))
    _, samples = with_samples(case, tmp_path, operands)
    path = convert(
        case.model, tmp_path, f"--target ethos-u55 --quantize int16 {samples} {FLOAT_PORTS}", name="q.tflite"
    )
    assert {tensor.type for tensor in CircleFile(path).inputs_of("BATCH_MATMUL")} == {TensorType.INT8}
    assert sqnr(run_tflite(path, as_inputs_of(path, case))[0], case.outputs[0]) > 24


def early_depthwise_layer():
    """As the first converters wrote it: the scales of the bias name the axis of the filter."""
    graph = IntegerGraph("int8", 0)
    graph.layer("DEPTHWISE_CONV_2D", graph.input())
    graph.graph.tensors[graph.graph.operators[0].inputs[2]].quantization.quantizedDimension = 3
    return graph


def lstm(*, peepholes=False):
    graph, units = IntegerGraph("int8", 0), 8
    graph.graph.inputs, graph.inputs = [graph.tensor([1, 2, units], "int8", 1 / 32)], [graph.codes([1, 2, units])]
    weights = [graph.tensor([units, units], "int8", 1 / 256, data=graph.codes([units, units], -127)) for _ in range(8)]
    biases = [graph.tensor([units], "int32", 1 / 8192, data=graph.codes(units)) for _ in range(4)]
    holes = [graph.tensor([units], "int16", 1 / 256, data=graph.codes(units)) if peepholes else -1 for _ in range(3)]
    states = [graph.tensor([1, units], "int8", 1 / 128), graph.tensor([1, units], "int16", 1 / 2048)]
    for state in states:
        graph.graph.tensors[state].isVariable = True
    operands = [*graph.graph.inputs, *weights, *holes, *biases, -1, -1, *states, -1, -1, -1, -1]
    settings = options("UnidirectionalSequenceLSTMOptions", fusedActivationFunction=4, cellClip=10.0)
    graph.add("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, graph.tensor([1, 2, units], "int8", 1 / 128), settings)
    inner = [graph.tensor([0], "float32") for _ in range(4)]
    graph.graph.operators[0].intermediates = [*inner, graph.tensor([0], "int8", 1 / 128)]
    return graph


@pytest.mark.parametrize("make", [early_depthwise_layer, lstm])
def test_files_of_other_converters_stay_whole_on_the_u55(make, tmp_path):
    graph = make()
    source = written(graph, tmp_path)
    path = legalized(source, "ethos-u55")
    run_tool("circle-inspect", "--check", "--target", "ethos-u55", path)
    assert compiled_by_vela(path, "ethos-u55") == WHOLE
    Case(path, graph.inputs, run_micro(source, graph.inputs)).check(run_micro(path, graph.inputs))


@pytest.mark.parametrize("target", ["tflite-micro", "ethos-u55"])
def test_an_lstm_with_peepholes_is_refused(target, tmp_path):
    done = call_tool(
        "circle2circle", "--target", target, written(lstm(peepholes=True), tmp_path), tmp_path / "o.tflite"
    )
    assert done.returncode == 1
    assert b"peepholes" in done.stderr
