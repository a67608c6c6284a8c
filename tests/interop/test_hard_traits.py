"""Small networks with one trait each that ruins a naive quantizer, judged by LiteRT and ONNX Runtime."""

from dataclasses import dataclass, field

import numpy as np
import onnxruntime
import pytest

from harness.cases import normal, sqnr, text_case
from harness.circle_file import DTYPES, CircleFile
from harness.runtimes import run_circlet, run_tflite
from harness.tools import convert

SETTINGS = [("litert", "int8"), ("litert", "int16"), ("ethos-u85", "int8"), ("npu", "uint8")]
CONVERSIONS = {"QUANTIZE", "DEQUANTIZE"}


@dataclass
class Trait:
    graph: str
    draw: object
    constants: dict = field(default_factory=dict)
    parts: tuple = (...,)
    least: float = 22
    floats: set = field(default_factory=set)
    flags: str = ""


def floats(array):
    return np.asarray(array, np.float32)


def gaussian(*shape, scale=1.0):
    return lambda rng: floats(scale * rng.standard_normal(shape))


def over_decades(*shape, decades):
    """Rows whose sizes are spread evenly on a logarithmic scale."""
    return lambda rng: floats(rng.standard_normal(shape) * 10 ** rng.uniform(-decades, 0, (*shape[:-1], 1)))


def peaked(rows, classes, height):
    return lambda rng: floats(rng.standard_normal((rows, classes)) + height * np.eye(1, classes, rng.integers(classes)))


LOUDNESS = floats(np.geomspace(0.01, 1, 16))
TRAITS = {
    "pixels_beside_probabilities": Trait(
        """(float[32,8] x) => (float[32,8] y) {
            a = MatMul(x, w)  b = MatMul(x, v)  p = Sigmoid(b)  y = Concat<axis=1>(a, p) }""",
        gaussian(32, 8),
        {"w": 30 * normal(8, 4), "v": normal(8, 4, seed=1)},
        (np.s_[..., :4], np.s_[..., 4:]),
    ),
    "metres_beside_radians": Trait(
        "(float[32,8] x) => (float[32,2] y) { y = MatMul(x, w) }",
        gaussian(32, 8),
        {"w": normal(8, 2) * floats([100, 0.2])},
        (np.s_[..., 0], np.s_[..., 1]),
    ),
    "inputs_in_their_own_units": Trait(
        "(float[4,16] x) => (float[4,8] y) { unit = Div(x, spread)  y = MatMul(unit, w) }",
        gaussian(4, 16, scale=LOUDNESS),
        {"spread": LOUDNESS, "w": normal(16, 8)},
    ),
    "quiet_channels_behind_relu6": Trait(
        """(float[1,4,8,8] x) => (float[1,16,6,6] y) {
            a = Conv(x, w)  b = Clip(a, zero, six)  y = Conv<group=16>(b, taps) }""",
        gaussian(1, 4, 8, 8),
        {
            "w": normal(16, 4, 1, 1) * LOUDNESS[:, None, None, None],
            "taps": normal(16, 1, 3, 3) / LOUDNESS[:, None, None, None],
            "zero": floats(0),
            "six": floats(6),
        },
        flags="--max_int16_share 0",
    ),
    "square_root": Trait(
        "(float[64,8] x) => (float[64,8] y) { a = Abs(x)  y = Sqrt(a) }", over_decades(64, 8, decades=3)
    ),
    "magnitudes": Trait(
        """(float[64,8] x) => (float[64,4] y) {
            re, im = Split<axis=1>(x)  a = Mul(re, re)  b = Mul(im, im)  c = Add(a, b)  y = Sqrt(c) }""",
        over_decades(64, 8, decades=3),
    ),
    "logarithm": Trait(
        "(float[64,8] x) => (float[64,8] y) { a = Abs(x)  b = Add(a, least)  y = Log(b) }",
        over_decades(64, 8, decades=2),
        {"least": floats(2e-3)},
    ),
    "unit_vectors": Trait(
        "(float[64,16] x) => (float[64,16] y) { y = LpNormalization(x) }", over_decades(64, 16, decades=2)
    ),
    "shares_of_a_sum_that_may_be_zero": Trait(
        "(float[64,3] x) => (float[64,3] y) { a = Relu(x)  b = ReduceSum(a, last)  c = Max(b, least)  y = Div(a, c) }",
        lambda rng: floats(rng.integers(-9, 10, (64, 3))),
        {"last": np.int64([1]), "least": floats(1e-12)},
    ),
    "logarithm_of_probabilities": Trait(
        "(float[4,30] x) => (float[4,30] y) { p = Softmax(x)  y = Log(p) }", peaked(4, 30, 30)
    ),
    "thousands_of_classes": Trait(
        "(float[2,9000] x) => (float[2,9000] y) { y = Softmax(x) }", peaked(2, 9000, 15), least=15
    ),
    "softplus": Trait("(float[64,8] x) => (float[64,8] y) { y = Softplus(x) }", gaussian(64, 8, scale=2)),
    "local_response": Trait(
        "(float[1,8,4,4] x) => (float[1,8,4,4] y) { y = LRN<size=3, alpha=0.5>(x) }", gaussian(1, 8, 4, 4)
    ),
    "bytes_cast_to_float": Trait(
        "(uint8[8,8] x) => (float[8,4] y) { a = Cast<to=1>(x)  y = MatMul(a, w) }",
        lambda rng: rng.integers(0, 256, (8, 8), np.uint8),
        {"w": normal(8, 4)},
        flags="--max_int16_share 0",
    ),
    "large_integers_cast_to_float": Trait(
        "(int32[8,8] x) => (float[8,4] y) { a = Cast<to=1>(x)  y = MatMul(a, w) }",
        lambda rng: rng.integers(0, 10**6, (8, 8), np.int32),
        {"w": normal(8, 4)},
        floats={"CAST"},
    ),
    "large_threshold": Trait(
        "(float[64,8] x) => (float[64,8] y) { a = Greater(x, zero)  y = Where(a, x, zero) }",
        gaussian(64, 8, scale=500),
        {"zero": floats(0)},
    ),
    "long_sum": Trait(
        "(float[4,20000] x) => (float[4,1] y) { y = ReduceSum(x, last) }",
        lambda rng: floats(rng.uniform(0, 1, (4, 20000)) * rng.uniform(0, 1, (4, 1))),
        {"last": np.int64([1])},
    ),
}


def quantized_results(trait, target, dtype, folder):
    """The file, ONNX Runtime's results on eight new samples, and those of each runtime that the target is for."""
    rng = np.random.default_rng(0)
    samples = [trait.draw(rng) for _ in range(28)]
    case = text_case(folder, trait.graph, samples[:1], constants=trait.constants)
    (folder / "samples").mkdir()
    for number, sample in enumerate(samples[8:]):
        np.save(folder / "samples" / f"{number}.npy", sample)
    flags = f"--target {target} --quantize {dtype} --calibration {folder / 'samples'} {trait.flags}"
    name = "q.circle" if target == "npu" else "q.tflite"
    path = convert(case.model, folder, f"{flags} --input_type float32 --output_type float32", name=name)
    main = CircleFile(path).main
    session = onnxruntime.InferenceSession(case.model)
    right = np.stack([session.run(None, {"x": x})[0] for x in samples[:8]])
    runtimes = {"npu": [run_circlet], "litert": [run_tflite, lambda *given: run_tflite(*given, delegates=False)]}
    inputs = [[x.astype(DTYPES[main.tensors[main.inputs[0]].type])] for x in samples[:8]]
    return (
        path,
        right,
        [np.stack([run(path, x)[0] for x in inputs]) for run in runtimes.get(target, runtimes["litert"][1:])],
    )


@pytest.mark.parametrize(("target", "dtype"), SETTINGS)
@pytest.mark.parametrize("trait", TRAITS.values(), ids=TRAITS)
def test_each_part_holds_in_integers(trait, target, dtype, tmp_path):
    path, right, results = quantized_results(trait, target, dtype, tmp_path)
    assert CircleFile(path).float_operators() <= CONVERSIONS | trait.floats
    for result in results:
        for part in trait.parts:
            assert sqnr(result[part], right[part]) > trait.least


def test_arithmetic_on_indices_is_not_rounded(tmp_path):
    trait = Trait(
        """(int64[32] x) => (float[32,4] y) {
            a = Cast<to=1>(x)  b = Div(a, three)  c = Floor(b)  rows = Cast<to=7>(c)  y = Gather(table, rows) }""",
        lambda rng: rng.integers(0, 3000, 32),
        {"three": floats(3), "table": normal(1000, 4)},
    )
    _, right, results = quantized_results(trait, "litert", "int8", tmp_path)
    assert min(sqnr(result, right) for result in results) > 35


def test_only_what_no_integer_holds_stays_float(tmp_path):
    trait = Trait(
        "(float[64,8] x) => (float[64,4] y) { a = Mul(x, x)  b = Add(a, least)  c = Log(b)  y = MatMul(c, w) }",
        over_decades(64, 8, decades=3),
        {"least": floats(1e-7), "w": normal(8, 4)},
    )
    path, right, results = quantized_results(trait, "litert", "int8", tmp_path)
    assert "LOG" in CircleFile(path).float_operators()
    assert "FULLY_CONNECTED" not in CircleFile(path).float_operators()
    assert min(sqnr(result, right) for result in results) > 20


def test_a_partly_quantized_model_keeps_its_scales(tmp_path):
    codes = np.random.default_rng(1).integers(-100, 101, (8, 4)).astype(np.int8)
    trait = Trait(
        """(float[16,8] x) => (float[16,4] y) {
            q = QuantizeLinear(x, step, zero)  a = DequantizeLinear(q, step, zero)
            w = DequantizeLinear(codes, fine, zero)  b = MatMul(a, w)  y = Tanh(b) }""",
        gaussian(16, 8),
        {"step": floats(1 / 16), "fine": floats(0.004), "zero": np.int8(0), "codes": codes},
    )
    path, right, results = quantized_results(trait, "litert", "int8", tmp_path)
    file = CircleFile(path)
    (layer,) = (op for op in file.main.operators if file.name(op) == "FULLY_CONNECTED")
    x, weights = (file.main.tensors[index].quantization.scale for index in layer.inputs[:2])
    np.testing.assert_allclose([*x, *weights], [1 / 16, *[0.004] * 4], rtol=1e-6)
    assert CircleFile(path).float_operators() <= CONVERSIONS
    assert min(sqnr(result, right) for result in results) > 33


BLOCKS = [
    "{y} = Relu({z})",
    "{y} = HardSwish({z})",
    "{y}s = Softplus({z})  {y}t = Tanh({y}s)  {y} = Mul({z}, {y}t)",
    "{y} = LayerNormalization({z}, gamma)",
    "{y}a = Abs({z})  {y}b = Add({y}a, one)  {y} = Div({x}, {y}b)",
    "{y}a = Mul({z}, {z})  {y}b = Add({y}a, one)  {y} = Sqrt({y}b)",
    "{y}a = Sigmoid({z})  {y} = Mul({x}, {y}a)",
    "{y}a = Transpose({z})  {y}b = MatMul({x}, {y}a)  {y}c = Softmax({y}b)"
    "  {y}d = MatMul({y}c, {x})  {y} = Add({x}, {y}d)",
    "{y} = Max({x}, {z})",
]


@pytest.mark.parametrize("seed", range(12))
def test_a_random_network_is_not_ruined(seed, tmp_path):
    nodes, constants = [], {"gamma": 1 + normal(16) / 5, "one": floats(1)}
    names = ["x", "h1", "h2", "h3", "y"]
    for depth, block in enumerate(np.random.default_rng(seed).choice(BLOCKS, 4)):
        x, y = names[depth : depth + 2]
        constants[f"w{depth}"] = normal(16, 16, seed=seed + depth) / 4
        nodes.append(f"z{depth} = MatMul({x}, w{depth})  " + block.format(x=x, y=y, z=f"z{depth}"))
    trait = Trait(f"(float[12,16] x) => (float[12,16] y) {{ {'  '.join(nodes)} }}", gaussian(12, 16), constants)
    path, right, results = quantized_results(trait, *SETTINGS[seed % len(SETTINGS)], tmp_path)
    assert CircleFile(path).float_operators() <= CONVERSIONS
    assert min(sqnr(result, right) for result in results) > 20
