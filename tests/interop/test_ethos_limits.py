"""A case on each side of each limit of the Ethos targets, as Vela compiles it and as LiteRT runs it."""

import re
import tomllib
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import onnx
import pytest

from harness.cases import answered_case, normal, sqnr
from harness.circle_file import DTYPES, CircleFile
from harness.integer_graphs import IntegerGraph, options
from harness.runtimes import run_tflite
from harness.tools import ROOT, call_tool, convert, run_tool
from harness.vela import WHOLE, compiled_by_vela

U55, U85 = BOTH = ("ethos-u55", "ethos-u85")
WITHIN = ()


@dataclass
class Row:
    """ONNX nodes from `x` to `y`. An image enters and leaves them channels-last, as the NPU sees it."""

    beyond: tuple[str, ...]
    shape: list[int]
    nodes: str
    constants: dict[str, np.ndarray] = field(default_factory=dict)
    flags: str = "--quantize int8 --max_int16_share 0"
    left: tuple[str, ...] = ()
    """What stays on the CPU beyond the limit."""
    draw: str = "float32"
    name: str = ""


def row(beyond, shape, nodes, **more):
    constants = {name: np.asarray(value) for name, value in more.items() if name not in Row.__annotations__}
    fields = {name: value for name, value in more.items() if name not in constants}
    sizes = " ".join(str(value.tolist() if value.size <= 4 else value.shape) for value in constants.values())
    return Row(beyond, shape, nodes, constants, name=f"{shape} {nodes} {sizes} {fields or ''}", **fields)


def image(beyond, shape, call, **more):
    nodes = f"first = Transpose<perm=[0,3,1,2]>(x) result = {call} y = Transpose<perm=[0,2,3,1]>(result)"
    return row(beyond, shape, nodes, **more)


def mean(beyond, shape, axes, **more):
    return row(beyond, shape, f"y = ReduceMean<axes={axes}>(x)", **more)


def pool(beyond, shape, kind, kernel, stride=1, padding="SAME_UPPER"):
    window = f'kernel_shape={kernel}, strides={[stride] * 2}, auto_pad="{padding}"'
    return image(beyond, shape, f"{kind}Pool<{window}>(first)")


def conv(beyond, size, stride, more, groups=1):
    call = f"Conv<strides={[stride] * 2}, group={groups}, {more}>(first, w)"
    return image(beyond, [1, 20, 20, 6], call, w=normal(6, 6 // groups, size, size))


def transposed(beyond, shape, kernel, strides, more):
    call = f"ConvTranspose<strides={strides}, {more}>(first, w, b)"
    return image(beyond, shape, call, w=normal(shape[3], 3, *kernel), b=normal(3))


def resize(beyond, shape, size, mode, corners="asymmetric", **more):
    rounding = "round_prefer_ceil" if corners == "align_corners" else "floor"
    call = f'Resize<mode="{mode}", coordinate_transformation_mode="{corners}", nearest_mode="{rounding}">(first,,,size)'
    return image(beyond, shape, call, size=[shape[0], shape[3], *size], **more)


def every(beyond, shape, axis, step):
    begin, end = (1, 2**30) if step > 0 else (-2, -(2**30))
    return row(beyond, shape, "y = Slice(x, a, b, axis, step)", a=[begin], b=[end], axis=[axis], step=[step])


def arg_max(beyond, shape, axis):
    return row(beyond, shape, f"y = ArgMax<axis={axis}, keepdims=0>(x)", draw="levels")


SAME, SHUFFLE = 'auto_pad="SAME_UPPER"', np.random.default_rng(0).permutation(24)
INT16 = "--quantize int16"
ROWS = [
    mean(WITHIN, [1, 1, 6, 8], [3]),
    mean(BOTH, [1, 5, 6, 8], [3]),
    mean(BOTH, [1, 5, 6, 8], [1, 3], flags=INT16),
    mean(WITHIN, [1, 5, 6, 8], [1, 2]),
    mean(BOTH, [2, 5, 6, 8], [1, 2]),
    mean(WITHIN, [1, 4096, 4], [1]),
    mean(BOTH, [1, 4097, 4], [1]),
    mean(WITHIN, [1, 256, 256, 2], [1, 2], flags=INT16),
    mean(BOTH, [1, 257, 256, 2], [1, 2], flags=INT16),
    mean(BOTH, [1, 300, 300, 2], [3]),
    row(BOTH, [4, 8], "total = ReduceMax<keepdims=0>(x) half = Mul(total, c) y = Sub(x, half)", c=np.float32(0.5)),
    row(BOTH, [4, 8], "y = ReduceMax<keepdims=0>(x)", left=("SQUEEZE",)),
    pool(WITHIN, [1, 20, 20, 2], "Average", [8, 8]),
    pool(BOTH, [1, 20, 20, 2], "Average", [9, 4]),
    pool(WITHIN, [1, 20, 20, 2], "Average", [9, 9], padding="VALID"),
    pool(WITHIN, [1, 20, 20, 2], "Average", [5, 5], 3),
    pool((U55,), [1, 20, 20, 2], "Average", [6, 6], 4),
    pool(WITHIN, [1, 20, 20, 2], "Max", [4, 4], 4),
    pool((U55,), [1, 20, 20, 2], "Max", [7, 7], 4),
    pool(WITHIN, [1, 300, 3, 2], "Max", [256, 2], padding="VALID"),
    pool(BOTH, [1, 300, 3, 2], "Max", [257, 2], padding="VALID"),
    pool(WITHIN, [1, 257, 256, 1], "Max", [256, 256], padding="VALID"),
    pool(BOTH, [1, 257, 257, 1], "Max", [256, 257], padding="VALID"),
    conv(WITHIN, 5, 3, SAME),
    conv((U55,), 5, 4, SAME),
    conv(WITHIN, 5, 4, "pads=[0,0,0,0]"),
    conv((U55,), 7, 4, "pads=[3,3,3,3]"),
    conv((U55,), 3, 4, "dilations=[2,2]"),
    conv(WITHIN, 5, 3, SAME, groups=6),
    conv((U55,), 5, 4, SAME, groups=6),
    conv((U55,), 5, 5, "pads=[0,0,0,0]", groups=6),
    transposed(WITHIN, [1, 6, 6, 4], [3, 3], [2, 2], SAME),
    transposed(WITHIN, [1, 6, 6, 4], [3, 3], [2, 2], "pads=[0,0,0,0]"),
    transposed(BOTH, [1, 6, 6, 4], [3, 3], [2, 2], "pads=[1,1,1,1]"),
    transposed((U55,), [1, 6, 6, 4], [3, 3], [3, 3], SAME),
    transposed(WITHIN, [1, 1, 6, 4], [1, 4], [1, 2], SAME),
    transposed((U55,), [1, 6, 6, 4], [3, 4], [1, 2], SAME),
    resize(WITHIN, [1, 4, 4, 2], [32, 32], "linear"),
    resize((U55,), [1, 4, 4, 2], [64, 64], "linear"),
    resize((U55,), [1, 4, 4, 2], [8, 16], "linear"),
    resize(WITHIN, [1, 4, 4, 2], [8, 8], "linear", "half_pixel"),
    resize((U55,), [1, 4, 4, 2], [16, 16], "linear", "half_pixel"),
    resize(BOTH, [1, 4, 5, 2], [12, 3], "linear", "half_pixel"),
    resize(WITHIN, [1, 4, 4, 2], [13, 13], "linear", "align_corners"),
    resize(BOTH, [1, 4, 4, 2], [8, 8], "linear", "align_corners"),
    resize(WITHIN, [1, 1, 4, 2], [1, 16], "nearest"),
    resize((U55,), [2, 4, 4, 2], [8, 8], "nearest"),
    resize((U55,), [1, 4, 4, 2], [12, 20], "nearest"),
    resize((U55,), [1, 7, 5, 2], [3, 16], "nearest"),
    resize((U55,), [1, 1, 2, 2], [1, 2048], "linear", "half_pixel"),
    resize(BOTH, [1, 1, 2, 2], [1, 4096], "linear", "half_pixel"),
    resize((U55,), [1, 1, 2, 2], [1, 2049], "linear", "align_corners"),
    resize(BOTH, [1, 1, 2, 2], [1, 4097], "linear", "align_corners"),
    every(WITHIN, [3, 4, 6, 8], 2, 2),
    every(BOTH, [5, 4, 6, 8], 0, 2),
    every(BOTH, [3, 4, 6, 8], 3, 3),
    every(BOTH, [3, 4, 9, 8], 2, -2),
    row(BOTH, [3, 6, 8], "y = Slice(x, a, b, axis, a)", a=[-1], b=[-100], axis=[1]),
    row((U55,), [24, 5], "y = Gather(x, at)", at=SHUFFLE),
    row(BOTH, [3, 24, 5], "y = Gather<axis=1>(x, at)", at=SHUFFLE.reshape(4, 6)),
    row(BOTH, [3, 5, 8], "y = Gather<axis=2>(x, at)", at=[5, 6, 1, 3]),
    row(WITHIN, [1, 256, 256, 2], "y = Softmax(x)"),
    row(BOTH, [1, 257, 256, 2], "y = Softmax(x)"),
    row((U85,), [257, 256, 1, 2], "y = Softmax(x)"),
    arg_max(WITHIN, [1, 3, 4, 127], 3),
    arg_max((U55,), [1, 3, 4, 128], 3),
    arg_max((U55,), [6, 1001], 1),
    arg_max((U55,), [2, 3, 4, 8], 3),
    arg_max((U55,), [3, 8, 4], 1),
    row(WITHIN, [2, 256, 256, 2], "y = Transpose<perm=[0,2,1,3]>(x)"),
    row((U55,), [2, 257, 256, 2], "y = Transpose<perm=[2,0,3,1]>(x)"),
    row(WITHIN, [1, 257, 256, 2], "y = Transpose<perm=[0,3,1,2]>(x)"),
    row((U55,), [1, 257, 256, 2], "y = Transpose<perm=[2,0,3,1]>(x)"),
    row(WITHIN, [3, 4], "y = Transpose(x)", draw="int32"),
    row((U55,), [2, 3, 4], "y = Transpose(x)", draw="int32", left=("TRANSPOSE",)),
    row(WITHIN, [3, 4], "y = Mul(x, x)", draw="int32"),
    row((U55,), [3, 4], "y = Concat<axis=0>(x, x)", draw="int32", left=("CONCATENATION",)),
    row(BOTH, [3, 4], "y = Concat<axis=0>(x, x)", draw="uint8", left=("CONCATENATION",)),
    row(
        BOTH, [3, 4], "moved = Transpose(x) real = Cast<to=1>(moved) y = MatMul(real, w)", w=normal(3, 5), draw="uint8"
    ),
]


def sample(each, seed):
    if each.draw == "float32":
        # Each index of the last axis has an offset, so that a long mean is not close to 0.
        return normal(*each.shape, seed=seed) + normal(each.shape[-1], seed=seed + 100)
    # Levels are far enough apart for 8 bits, and often tie.
    levels = np.random.default_rng(seed).integers(0, 60, each.shape)
    return levels.astype(np.float32 if each.draw == "levels" else each.draw)


def case_of(each, folder):
    x = sample(each, 0)
    kind = {"float32": "float"}.get(x.dtype.name, x.dtype.name)
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 17]> main ({kind}{each.shape} x) => () {{ {each.nodes} }}'
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, name) for name, v in each.constants.items())
    model.graph.output.extend(x for x in onnx.shape_inference.infer_shapes(model).graph.value_info if x.name == "y")
    onnx.save(model, folder / "model.onnx")
    (folder / "samples").mkdir()
    for seed in range(4):
        np.savez(folder / "samples" / f"{seed}.npz", sample(each, seed))
    return answered_case(folder / "model.onnx", [x])


def without_limits(folder):
    """A target that writes each node as it comes. The costs of wide strides, or the U85's, choose other forms."""
    names = list(tomllib.loads((ROOT / f"target/builtin/{U55}.toml").read_text())["limits"])
    (folder / "naive.toml").write_text(f"extends = '{U55}'\ncpu = []\nwithout = {names}\ncosts.max_stride = 99")
    return folder / "naive.toml"


def left_to_the_cpu(path, target, *, may_fail=False):
    """The counts of the operators that --check lists, which must be those that Vela leaves."""
    printed = call_tool("circle-inspect", "--check", "--target", target, path).stdout.decode()
    listed = Counter(re.findall(r"\((\w+)\): the target leaves it to the CPU", printed))
    compiled = compiled_by_vela(path, target)
    if compiled is None:
        assert may_fail
        assert listed
    else:
        assert listed == {name: count for name, count in compiled.items() if name not in WHOLE}
        assert listed or compiled == WHOLE
    return listed


def result_of(path, x):
    file = CircleFile(path).main
    port, result = file.tensors[file.inputs[0]], file.tensors[file.outputs[0]].quantization
    if x.dtype == np.float32:
        limits = np.iinfo(DTYPES[port.type])
        x = np.clip(np.round(x / port.quantization.scale[0]) + port.quantization.zeroPoint[0], limits.min, limits.max)
    y = run_tflite(path, [x.astype(DTYPES[port.type])], delegates=False)[0]
    return y if result is None or result.scale is None else (y.astype(float) - result.zeroPoint[0]) * result.scale[0]


@pytest.mark.parametrize("target", BOTH)
@pytest.mark.parametrize("each", ROWS, ids=lambda each: each.name)
def test_a_node_beyond_a_limit_is_rewritten_or_listed(each, target, tmp_path):
    case = case_of(each, tmp_path)
    flags = f"{each.flags} --calibration {tmp_path / 'samples'}"
    path = convert(case.model, tmp_path, f"--target {without_limits(tmp_path)} {flags}", name="model.tflite")
    assert bool(left_to_the_cpu(path, target, may_fail=True)) == (target in each.beyond)
    if target not in each.beyond:
        return

    done = call_tool("onnx2circle", "--target", target, *flags.split(), case.model, path)
    assert done.returncode == 0, done.stderr
    assert tuple(left_to_the_cpu(path, target)) == each.left
    assert re.findall(r"to the CPU .*: 1 (\w+)", done.stderr.decode()) == list(each.left)
    y, right = result_of(path, case.inputs[0]), case.outputs[0]
    assert y.shape == right.shape
    assert sqnr(y, right) > 28 if right.dtype == np.float32 else np.array_equal(y, right)


def layer(graph, count, *, bias=0, computed=False):
    """Its weights' codes add up to 254 times `count`."""
    wide = np.int64 if graph.dtype == np.int16 else np.int32
    x = graph.tensor([1, 1, 2, count], graph.dtype, 1)
    weights = graph.tensor([1, 1, 2, count], np.int8, 1, data=np.full(2 * count, 127))
    shift = graph.tensor([1], wide, 1, data=None if computed else [bias])
    graph.graph.inputs = [x, shift] if computed else [x]
    settings = options("Conv2DOptions", padding=1, strideH=1, strideW=1)
    graph.add("CONV_2D", [x, weights, shift], graph.tensor([1, 1, 1, 1], graph.dtype, 2**24), settings)


def prelu(graph, scales):
    graph.graph.inputs = [graph.tensor([1, 2, 2, 2], graph.dtype, 1)]
    slopes = graph.tensor([2], graph.dtype, scales, data=[1, 2])
    graph.add("PRELU", [*graph.graph.inputs, slopes], graph.tensor([1, 2, 2, 2], graph.dtype, 1))


@pytest.mark.parametrize("target", BOTH)
@pytest.mark.parametrize(
    ("beyond", "dtype", "build"),
    [
        (WITHIN, np.int8, lambda graph: layer(graph, 32768)),
        (BOTH, np.int8, lambda graph: layer(graph, 32769)),
        ((U55,), np.int16, lambda graph: layer(graph, 32769)),
        (WITHIN, np.int16, lambda graph: layer(graph, 4, bias=2**39 - 1)),
        ((U55,), np.int16, lambda graph: layer(graph, 4, bias=2**40)),
        ((U55,), np.int16, lambda graph: layer(graph, 4, bias=2**47 - 1)),
        (BOTH, np.int16, lambda graph: layer(graph, 4, bias=2**48)),
        (BOTH, np.int8, lambda graph: layer(graph, 4, computed=True)),
        (WITHIN, np.int8, lambda graph: prelu(graph, [0.25])),
        (BOTH, np.int8, lambda graph: prelu(graph, [0.25, 0.125])),
    ],
)
def test_codes_beyond_a_limit_are_listed(beyond, dtype, build, target, tmp_path):
    graph = IntegerGraph(dtype, 0)
    build(graph)
    (tmp_path / "model.tflite").write_bytes(graph.to_bytes())
    assert bool(left_to_the_cpu(tmp_path / "model.tflite", target)) == (target in beyond)


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_a_quantized_mean_keeps_its_codes(dtype, tmp_path):
    graph = IntegerGraph(dtype, 0)
    x = graph.input()
    result = graph.activation([*graph.shape(x)[:3], 1], graph.reach(x) / 2)
    graph.add("MEAN", [x, graph.tensor([1], np.int32, data=[3])], result, options("ReducerOptions", keepDims=True))
    source, path = tmp_path / "source.tflite", tmp_path / "model.tflite"
    source.write_bytes(graph.to_bytes())
    run_tool("circle2circle", "--target", U55, source, path)
    assert not left_to_the_cpu(path, U55)
    before, after = (run_tflite(each, graph.inputs, delegates=False)[0] for each in (source, path))
    np.testing.assert_allclose(after, before, rtol=0, atol=1)


def test_pixels_with_a_scale_still_compare_with_their_source(tmp_path):
    case = case_of(ROWS[-1], tmp_path)
    flags = f"--target {U55} --quantize int8 --calibration {tmp_path / 'samples'} --verify"
    path = convert(case.model, tmp_path, flags, name="model.tflite")
    run_tool("value-test", case.model, path, "--data", tmp_path / "samples", "--min_sqnr", "30")


def test_hard_swish_that_stays_in_float_is_decomposed(tmp_path):
    case = case_of(row(BOTH, [4, 8], "a = Tanh(x) b = HardSwish(a) y = Sigmoid(b)"), tmp_path)
    (tmp_path / "config.json").write_text('{"layers": [{"name": "b", "dtype": "float32"}]}')
    flags = f"--target {U85} --quantize int8 --calibration {tmp_path / 'samples'} --config {tmp_path / 'config.json'}"
    path = convert(case.model, tmp_path, flags, name="model.tflite")
    assert left_to_the_cpu(path, U85).keys() == {"DEQUANTIZE", "ADD", "MUL", "QUANTIZE"}
    assert sqnr(result_of(path, case.inputs[0]), case.outputs[0]) > 28


def test_a_class_that_never_won_in_calibration_can_win(tmp_path):
    case = case_of(arg_max((U55,), [2, 1001], 1), tmp_path)
    for seed in range(4):
        np.savez(tmp_path / "samples" / f"{seed}.npz", normal(2, 1001, seed=seed) + 20 * (np.arange(1001) == 900))
    flags = f"--target {U55} --quantize int8 --calibration {tmp_path / 'samples'}"
    path = convert(case.model, tmp_path, flags, name="model.tflite")
    x = np.zeros((2, 1001), np.float32)
    x[0, [3, 200, 700]], x[1, [130, 1000]] = [12, 15, 10], [17, 18]
    assert list(result_of(path, x)) == [200, 1000]


def test_a_product_of_int64_masks_stays_on_the_npu(tmp_path):
    nodes = "column = Transpose(x) both = Mul(x, column) real = Cast<to=1>(both) y = MatMul(real, w)"
    case = case_of(row(WITHIN, [1, 6], nodes, w=normal(6, 4), draw="int64"), tmp_path)
    flags = f"--target {U85} --quantize int8 --calibration {tmp_path / 'samples'}"
    path = convert(case.model, tmp_path, flags, name="model.tflite")
    assert not left_to_the_cpu(path, U85)
    assert sqnr(result_of(path, case.inputs[0]), case.outputs[0]) > 28
