"""Arithmetic on a dynamic dimension may go negative or leave int32, and still gives ONNX Runtime's results."""

import numpy as np
import onnx
import pytest

from harness.cases import answered_case
from harness.runtimes import run_circlet, run_litert
from harness.tools import convert

# Each computes y from the vector x, whose length is the vector n and the scalar s. k7 is [7], m7 is [-7], and s7 is 7.
SMALL = {
    "negative_modulus": "e = Mod(n, m2)  y = Slice(x, k0, e)",
    "modulus_of_a_difference": "d = Sub(n, k7)  e = Mod(d, k3)  y = Slice(x, k0, e)",
    "negative_minimum": "d = Sub(n, k7)  e = Min(d, n, k3)  y = Slice(x, k0, e)",
    "negative_maximum": "d = Sub(n, k7)  e = Max(d, m2)  y = Slice(x, k0, e)",
    "index_from_a_minimum": "d = Sub(n, k3)  e = Min(d, k1)  y = Gather(x, e)",
    "minimum_equals_minus_one": "d = Sub(n, k3)  e = Min(d, k1)  y = Equal(e, m1)",
    "backward_slice": "y = Slice(x, m1, m7, k0, m1)",
    "range_from_seven": "y = Range(s7, s, s1)",
    "range_down_to_the_size": "d = Neg(s3)  y = Range(s7, s, d)",
    "range_with_a_computed_step": "d = Sub(s, s3)  y = Range(s7, s, d)",
    "range_to_a_sum": "e = Add(s, s7)  d = Add(s, s)  y = Range(d, e, s3)",
    "range_of_floats": "a = Cast<to=1>(s)  b = Cast<to=1>(s7)  c = Cast<to=1>(s1)  y = Range(b, a, c)",
    "pad_to_seven": "d = Sub(k7, n)  p = Concat<axis=0>(k0, d)  y = Pad(x, p)",
    **{
        f"{mode}_pad": f'd = Sub(k3, n)  h = Div(d, k3)  p = Concat<axis=0>(h, k1)  y = Pad<mode="{mode}">(x, p)'
        for mode in ("constant", "edge", "reflect", "wrap")
    },
}
LARGE = {
    "scaled_length": "m = Mul(n, k16000)  e = Div(m, k48000)  y = Slice(x, k0, e)",
    "squared_length": "m = Mul(n, n)  y = Div(m, k48000)",
    "scaled_bound": "e = Mul(n, k16000)  y = Slice(x, k1, e)",
    "scaled_magnitude": "m = Mul(n, m16000)  y = Abs(m)",
    "wrapped_length": "m = Mul(n, k16000)  w = Cast<to=6>(m)  e = Cast<to=7>(w)  y = Slice(x, k0, e)",
    "far_range": "a = Mul(s, s16000)  b = Add(a, s3)  y = Range(a, b, s1)",
}


def model_of(body, folder):
    # LiteRT's Python module cannot return an empty tensor, so y gets one more element.
    ending = "size = Shape(y)  spare = CastLike(k1, y)  longer = Concat<axis=0>(y, spare)"
    text = f"(float[N] x) => () {{ n = Shape(x)  s = Size(x)  {body}  {ending} }}"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 19]> main {text}')
    model.graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in ("longer", "size"))
    for name in {name for node in model.graph.node for name in node.input if name[1:].isdigit()}:
        number = int(name[1:])
        value = np.int64({"k": [number], "m": [-number], "s": number}[name[0]])
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


@pytest.mark.parametrize("name", SMALL | LARGE)
def test_dim_arithmetic(name, tmp_path):
    model = model_of((SMALL | LARGE)[name], tmp_path)
    converted = convert(model, tmp_path)
    for length in (2, 5, 12) if name in SMALL else (144000,):
        case = answered_case(model, [np.arange(1, length + 1, dtype=np.float32)])
        for run in (run_circlet, run_litert):
            case.check(run(converted, case.inputs), tolerance=0)
