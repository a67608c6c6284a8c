"""circle2circle on files that Circlet did not write."""

import flatbuffers
import numpy as np
import pytest
from circle_schema.v0_10 import circle

from harness.circle_file import CircleFile
from harness.maker import Maker
from harness.runtimes import run_circlet, run_litert, run_onert
from harness.tools import run_tool

# A target refuses the operators that it cannot run, so each test takes those that can run its own.
WITHOUT_A_TARGET = [
    "--O1",
    "--common_subexpression_elimination --remove_unnecessary_mul --forward_transpose_op --remove_duplicate_const",
]
BUT_ONERT = [*WITHOUT_A_TARGET, "--target one", "--target npu"]
REWRITING = [*BUT_ONERT, "--target onert"]


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def rewritten(path, flags):
    result = path.with_suffix(".out.circle")
    run_tool("circle2circle", *flags.split(), path, result)
    return result


def idle_product(make, x, shape):
    return make.apply("MUL", [x, make.constant(1)], shape, "MulOptions")


@pytest.mark.parametrize("version", [f"v0_{minor}" for minor in range(4, 11)])
def test_every_version_of_the_schema(version, tmp_path):
    make, shape = Maker(version), (1, 3, 3, 2)
    x, weights, gamma = noise(*shape), noise(2, 1, 1, 2), noise(2)
    y = make.input(shape)
    operands = [y, make.constant(weights), make.constant([1, 2])]
    y = make.apply("CONV_2D", operands, shape, "Conv2DOptions", strideH=1, strideW=1, fusedActivationFunction=1)
    operands = [idle_product(make, y, shape), make.constant(gamma), make.constant([3, 4])]
    y = make.apply("INSTANCE_NORM", operands, shape, "InstanceNormOptions", epsilon=0.25)
    make.graph.outputs = [make.apply("CUMSUM", [y, make.constant(1, "int32")], shape, "CumsumOptions", reverse=True)]
    source = make.save(tmp_path / "m.circle")

    y = np.maximum(x @ weights[:, 0, 0].T + [1, 2], 0)
    y = (y - y.mean((1, 2))) / np.sqrt(y.var((1, 2)) + 0.25) * gamma + [3, 4]
    for flags, products in (("", 1), ("--O1", 0)):
        result = rewritten(source, flags)
        assert CircleFile(result).operator_counts()["MUL"] == products
        np.testing.assert_allclose(run_circlet(result, [x])[0], y[:, ::-1].cumsum(1)[:, ::-1], atol=1e-5)


@pytest.mark.parametrize("flags", WITHOUT_A_TARGET)
def test_reads_of_a_variable_keep_their_side_of_a_write(flags, tmp_path):
    make, shape = Maker(), (2, 2)
    x, handle, swap = make.input(shape), make.tensor((), "resource"), make.constant([1, 0], "int32")
    make.operator("VAR_HANDLE", [], [handle], "VarHandleOptions", sharedName="v")
    make.operator("ASSIGN_VARIABLE", [handle, idle_product(make, x, shape)], [])
    first = make.apply("READ_VARIABLE", [handle], shape)
    turned = make.apply("TRANSPOSE", [x, swap], shape)
    make.operator("ASSIGN_VARIABLE", [handle, make.apply("EXP", [turned], shape)], [])
    second = make.apply("READ_VARIABLE", [handle], shape)
    make.graph.outputs = [make.apply("SUB", [second, idle_product(make, first, shape)], shape, "SubOptions")]

    result, x = rewritten(make.save(tmp_path / "m.circle"), flags), noise(*shape)
    assert "MUL" not in CircleFile(result).operator_counts()
    np.testing.assert_allclose(run_litert(result, [x])[0], np.exp(x.T) - x, rtol=1e-6)


@pytest.mark.parametrize("flags", BUT_ONERT)
def test_a_variable_tensor_is_no_constant(flags, tmp_path):
    make = Maker()
    x, state = make.input([1, 2]), make.constant([[0, 0]], isVariable=True, name="state")
    before = make.apply("ADD", [x, state], [1, 2], "AddOptions")
    weights, bias = make.constant(noise(6, 2)), make.constant(noise(6))
    step = make.apply("GRU", [idle_product(make, x, [1, 2]), weights, bias, weights, bias, state], [1, 2])
    make.graph.outputs = [make.apply("ADD", [x, state], [1, 2], "AddOptions"), step, before]

    file = CircleFile(rewritten(make.save(tmp_path / "m.circle"), flags))
    assert list(map(file.name, file.main.operators)) == ["ADD", "GRU", "ADD"]
    assert [operator.outputs[0] for operator in file.main.operators] == list(file.main.outputs[::-1])
    (state,) = (file.main.tensors[index] for index in {operator.inputs[-1] for operator in file.main.operators})
    assert state.isVariable


@pytest.mark.parametrize("flags", BUT_ONERT)
def test_quantized_operators_round_as_before(flags, tmp_path):
    make = Maker()

    def steps(scale, zero=0):
        return {"quantization": make.table("QuantizationParameters", scale=[scale], zeroPoint=[zero])}

    a, b, c, d = (make.tensor([2, 4], "int8", **steps(*each)) for each in [(0.02, 3), (0.1, -9), (0.3, 0), (0.05, 1)])
    make.operator("QUANTIZE", [idle_product(make, make.input([2, 4]), [2, 4])], [a])
    weights = make.constant(noise(4, 4) * 30, "int8", **steps(0.03))
    make.operator("FULLY_CONNECTED", [a, weights, -1], [b], "FullyConnectedOptions")
    make.operator("ADD", [b, make.constant([0], "int8", **steps(0.1, 7))], [c], "AddOptions")
    make.operator("MUL", [c, make.constant([1], "int8", **steps(0.5))], [d], "MulOptions", fusedActivationFunction=1)
    make.graph.outputs = [make.apply("DEQUANTIZE", [d], [2, 4])]

    source, x = make.save(tmp_path / "m.circle"), noise(2, 4)
    result = rewritten(source, flags)
    assert CircleFile(result).operator_counts()["MUL"] == 1
    np.testing.assert_array_equal(run_litert(result, [x])[0], run_litert(source, [x])[0])


@pytest.mark.parametrize("flags", REWRITING)
def test_subgraphs_and_signatures_survive(flags, tmp_path):
    make = Maker()
    condition, x = make.input([1], "bool"), make.input([2, 2])
    once = make.apply("TRANSPOSE", [x, make.constant([1, 0], "int32")], [2, 2])
    inner = make.apply("NEG", [once], [2, 2])
    twice = make.apply("TRANSPOSE", [inner, make.constant([1, 0], "int32")], [2, 2])
    y = make.apply("IF", [condition, twice], [2, 2], "IfOptions", thenSubgraphIndex=1, elseSubgraphIndex=2)
    make.graph.outputs = [y]
    ports = [make.table("TensorMap", name=name, tensorIndex=index) for name, index in [("y", y), ("inner", inner)]]
    make.model.signatureDefs = [make.table("SignatureDef", signatureKey="key", outputs=ports)]
    for name in ("EXP", "ABS"):
        make.start_graph()
        make.graph.outputs = [make.apply(name, [idle_product(make, make.input([2, 2]), [2, 2])], [2, 2])]

    result, x = rewritten(make.save(tmp_path / "m.circle"), flags), noise(2, 2)
    file = CircleFile(result)
    assert [len(graph.operators) for graph in file.model.subgraphs[1:]] == [1, 1]
    assert len(file.main.outputs) == 1
    file.main.outputs = [port.tensorIndex for port in file.model.signatureDefs[0].outputs]
    result.write_bytes(file.to_bytes())
    np.testing.assert_allclose(run_litert(result, [np.array([True]), x]), [np.exp(-x), -x.T], rtol=1e-6)


def test_custom_operators_of_tensorflow_are_resolved(tmp_path):
    make, x, weights = Maker(), noise(2, 3, 4), noise(3, 5)
    source = make.input(x.shape)
    y = make.apply("BatchMatMulV2", [source, source], [2, 3, 3], adj_x=False, adj_y=True)
    wide = make.apply("BroadcastTo", [make.constant([1, 2, 3]), make.constant([2, 3, 3], "int64")], [2, 3, 3])
    y = make.apply("RESHAPE", [make.apply("AddV2", [y, wide], [2, 3, 3]), make.constant([3, 6], "int32")], [3, 6])
    y = make.apply("MatMul", [y, make.constant(weights)], [6, 5], transpose_a=True, transpose_b=False)
    make.graph.outputs = [make.tensor([6, 2]), make.tensor([6, 3])]
    make.operator("SplitV", [y, make.constant([2, 3], "int64"), make.constant(1, "int32")], make.graph.outputs)

    flags = " ".join(f"--resolve_customop_{name}" for name in ("add", "batchmatmul", "matmul", "splitv"))
    result = rewritten(make.save(tmp_path / "m.circle"), f"{flags} --resolve_former_customop")
    expected = (x @ x.swapaxes(1, 2) + [1, 2, 3]).reshape(3, 6).T @ weights
    np.testing.assert_allclose(np.hstack(run_litert(result, [x])), expected, atol=1e-5)


def test_encoded_constants_are_folded(tmp_path):
    make = Maker()
    columns = make.table(
        "DimensionMetadata",
        format=1,
        arraySegmentsType=3,
        arraySegments=make.table("Uint8Vector", values=[0, 2, 3]),
        arrayIndicesType=2,
        arrayIndices=make.table("Uint16Vector", values=[0, 2, 1]),
    )
    levels = [make.table("DimensionMetadata", denseSize=2), columns]
    sparsity = make.table("SparsityParameters", traversalOrder=[0, 1], dimMetadata=levels)
    a = make.apply("DENSIFY", [make.constant([1, 2, 3], shape=[2, 3], sparsity=sparsity)], [2, 3])
    indices, shape = make.constant([[0, 1], [1, 2]], "int32"), make.constant([2, 3], "int32")
    b = make.apply("SPARSE_TO_DENSE", [indices, shape, make.constant([20, 30]), make.constant(10)], [2, 3])
    make.graph.outputs = [make.apply("MUL", [make.input([1]), make.apply("AddV2", [a, b], [2, 3])], [2, 3])]
    source = make.save(tmp_path / "m.circle")

    assert CircleFile(rewritten(source, "--O1")).inputs_of("DENSIFY")[0].sparsity
    result = rewritten(source, "--fold_densify --fold_sparse_to_dense --fold_add_v2")
    assert CircleFile(result).operator_counts() == {"MUL": 1}
    np.testing.assert_array_equal(run_litert(result, [np.float32([1])])[0], [[11, 20, 12], [10, 13, 30]])


def layer_file(weights, path):
    make = Maker()
    operands = [make.input([2, weights.shape[1]]), make.constant(weights, name="w"), -1]
    make.graph.outputs = [make.apply("FULLY_CONNECTED", operands, [2, len(weights)], "FullyConnectedOptions")]
    return make.save(path)


@pytest.mark.parametrize("flags", ["", *BUT_ONERT])
def test_litert_reads_sparsified_weights(flags, tmp_path):
    weights, x = noise(4, 8) * np.kron([[1, 0], [0, 0], [1, 1], [0, 1]], np.ones(4)) + 0, noise(2, 8)
    sparsify = "--sparsify_tensor w --sparsify_traversal_order 0,1,2 --sparsify_block_map 1 --sparsify_block_size 4"
    result = rewritten(rewritten(layer_file(weights, tmp_path / "m.circle"), sparsify), flags)
    file = CircleFile(result)
    assert len(file.model.buffers[file.main.tensors[1].buffer].data) == 4 * np.count_nonzero(weights)
    np.testing.assert_allclose(run_litert(result, [x])[0], x @ weights.T, atol=1e-5)


def test_shuffled_weights_come_in_blocks_of_sixteen_rows(tmp_path):
    weights = noise(32, 3)
    file = CircleFile(rewritten(layer_file(weights, tmp_path / "m.circle"), "--shuffle_weight_to_16x1float32"))
    assert file.main.operators[0].builtinOptions.weightsFormat == 127
    assert bytes(file.model.buffers[file.main.tensors[1].buffer].data) == weights.reshape(2, 16, 3).mT.tobytes()


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(("dtype", "over_batch"), [("int64", False), ("int32", True)])
def test_a_pool_with_argmax_is_resolved(padding, dtype, over_batch, tmp_path):
    x = noise(2, 5, 7, 3).round() - 3  # With ties, and below any padding of zeros.
    top, bottom, left, right = (1, 1, 1, 2) if padding == "SAME" else (0, 0, 0, 0)
    pads = [(0, 0), (top, bottom), (left, right), (0, 0)]

    def windows(array, filler):
        views = np.lib.stride_tricks.sliding_window_view(np.pad(array, pads, constant_values=filler), (3, 4), (1, 2))
        return views[:, ::2, ::3].reshape(*views[:, ::2, ::3].shape[:4], -1)

    values = windows(x, -np.inf)
    flat = np.arange(x.size).reshape(x.shape) % (x.size if over_batch else x[0].size)
    indices = np.take_along_axis(windows(flat, -1), values.argmax(-1, keepdims=True), -1)[..., 0]

    make = Maker()
    make.graph.outputs = [make.tensor(indices.shape), make.tensor(indices.shape, dtype)]
    options = {"ksize": [1, 3, 4, 1], "strides": [1, 2, 3, 1], "include_batch_in_index": over_batch}
    make.operator("MaxPoolWithArgmax", [make.input(x.shape)], make.graph.outputs, padding=padding, **options)
    source = make.save(tmp_path / "m.circle")
    for flags, run in (("", run_litert), ("--O1", run_circlet), ("--target onert", run_onert)):
        results = run(rewritten(source, f"--resolve_customop_max_pool_with_argmax {flags}"), [x])
        np.testing.assert_array_equal(results[0], values.max(-1))
        np.testing.assert_array_equal(results[1], indices.astype(dtype), strict=True)


def lstm_file(path, left_out, **options):
    """Two sequences of three steps, or the reverse, with 5 features, 4 cells and, if it is projected, 6 results."""
    make, rng = Maker(), np.random.default_rng(0)
    batch, width = 3 if options.get("timeMajor") else 2, 4 if 16 in left_out else 6
    shapes = [(4, 5)] * 4 + [(4, width)] * 4 + [(4,)] * 7 + [(width, 4), (width,)]
    operands = [make.input([2, 3, 5]), *(make.constant(rng.standard_normal(shape)) for shape in shapes)]
    operands += [make.tensor([batch, size], isVariable=True) for size in (width, 4)]
    operands += [make.constant(rng.standard_normal(4)) for _ in range(4)]
    operands = [-1 if position in left_out else index for position, index in enumerate(operands)]
    name, table = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTMOptions"
    make.graph.outputs = [make.apply(name, operands, [2, 3, width], table, **options)]
    return make.save(path)


INPUT_GATE, PEEPHOLES, PROJECTION, LAYER_NORMS = {1, 5, 9, 12}, {9, 10, 11}, {16, 17}, {20, 21, 22, 23}


@pytest.mark.parametrize(
    ("left_out", "options"),
    [
        (PEEPHOLES | PROJECTION, {"fusedActivationFunction": 4}),
        (set(), {"fusedActivationFunction": 4, "timeMajor": True, "cellClip": 0.7, "projClip": 0.9}),
        (INPUT_GATE | PROJECTION, {"fusedActivationFunction": 1, "projClip": 0.1}),
    ],
)
@pytest.mark.parametrize("flags", ["", "--target npu"])
def test_an_unrolled_lstm_gives_what_litert_gives(left_out, options, flags, tmp_path):
    source, x = lstm_file(tmp_path / "m.circle", left_out | LAYER_NORMS, **options), noise(2, 3, 5)
    result = rewritten(source, f"--unroll_unidirseqlstm {flags}")
    for run in (run_litert, run_circlet):
        np.testing.assert_allclose(run(result, [x])[0], run_litert(source, [x])[0], atol=1e-5)


def test_an_lstm_with_layer_norms_stays(tmp_path):
    result = rewritten(lstm_file(tmp_path / "m.circle", set()), "--unroll_unidirseqlstm")
    assert CircleFile(result).operator_counts() == {"UNIDIRECTIONAL_SEQUENCE_LSTM": 1}


def test_an_lstm_with_a_weight_that_nothing_defines_stays(tmp_path):
    source = lstm_file(tmp_path / "m.circle", LAYER_NORMS)
    model = circle.Model.ModelT.InitFromPackedBuf(source.read_bytes(), 0)
    graph = model.subgraphs[0]
    graph.tensors[graph.operators[0].inputs[4]].buffer = 0
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"CIR0")
    source.write_bytes(builder.Output())
    result = rewritten(source, "--unroll_unidirseqlstm")
    assert CircleFile(result).operator_counts() == {"UNIDIRECTIONAL_SEQUENCE_LSTM": 1}
