"""What firmware gets: a header for C and C++ compilers, and a peak of memory that TFLite Micro bears out."""

import re
import subprocess
import sys

import numpy as np
import onnx
import pytest

from harness.cases import normal, sqnr, text_case
from harness.circle_file import CircleFile
from harness.runtimes import run_micro
from harness.tools import call_tool, convert, run_tool
from harness.vela import compiled_by_vela
from test_quantize import FLOAT_PORTS, cnn, with_samples

NAME = 'x" */ \\\n#error ??/ é'
PROGRAM = """#include <stdio.h>
#include "model.h"
#include "model.h"
int main(void) {
  const int shape[] = @_INPUT_0_SHAPE;
  const char* const operators[] = @_OPERATORS;
  FILE* copy = fopen("copy", "wb");
  fwrite(~_data, 1, @_SIZE, copy);
  printf("%s|%d|%d|%d|%.9g|%d|%s", @_INPUT_0_NAME, (int)((uintptr_t)~_data % 16), shape[@_INPUT_0_RANK - 1],
         (int)sizeof(@_INPUT_0_TYPE), (double)@_INPUT_0_SCALE, 0-@_INPUT_0_ZERO_POINT, operators[0]);
  return fclose(copy);
}"""


@pytest.mark.parametrize("compiler", ["gcc -std=c99 -xc", "g++ -std=c++11 -xc++"])
@pytest.mark.parametrize("by_vela", [False, True])
def test_the_header_compiles_and_holds_the_file(compiler, by_vela, tmp_path):
    case, samples = cnn(tmp_path)
    model = onnx.load(case.model)
    model.graph.input[0].name = model.graph.node[0].input[0] = NAME
    onnx.save(model, case.model)
    path = convert(case.model, tmp_path, f"--target ethos-u55 --quantize int8 {samples}", name="2 cats.tflite")
    if by_vela:
        compiled_by_vela(path, "ethos-u55")
        path = tmp_path / "2 cats_vela.tflite"
    header, prefix = run_tool("circle-inspect", "--c_header", path), "MODEL_2_CATS" + "_VELA" * by_vela
    (tmp_path / "model.h").write_text(header)
    (tmp_path / "main").write_text(PROGRAM.replace("@", prefix).replace("~", prefix.lower()))
    subprocess.run([*compiler.split(), "-Wall", "-Wextra", "-pedantic", "-Werror", "main"], cwd=tmp_path, check=True)
    name, *numbers, first = subprocess.check_output("./a.out", cwd=tmp_path).decode().split("|")
    file = CircleFile(path)
    port = file.main.tensors[file.main.inputs[0]]
    assert name == port.name.decode()
    assert np.float32(numbers).tolist() == [0, 16, 1, port.quantization.scale[0], -port.quantization.zeroPoint[0]]
    assert (tmp_path / "copy").read_bytes() == path.read_bytes()
    methods = set(re.findall(r"\(resolver\)\.(\w+)\(\)", header))
    assert len(methods) == len(file.operator_counts())
    assert first == ("CUSTOM(ethos-u)" if by_vela else min(file.operator_counts()))
    assert methods >= ({"AddEthosU"} if by_vela else {"AddConv2D", "AddDepthwiseConv2D", "AddMaxPool2D"})


def test_an_output_must_be_named_as_a_model(tmp_path):
    done = call_tool("onnx2circle", cnn(tmp_path)[0].model, tmp_path / "model.h")
    assert done.returncode != 0
    assert b"--c_header" in done.stderr
    assert not (tmp_path / "model.h").exists()


def arena_of_activations(path):
    script = "from tflite_micro.python.tflite_micro import runtime as r; import sys\n"
    script += "r.Interpreter.from_file(sys.argv[1], arena_size=1 << 22).print_allocations()"
    printed = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=True).stderr
    return int(re.search(r"allocation head (\d+)", printed)[1])


def test_a_large_map_is_not_held_for_a_late_reader(tmp_path):
    graph = """(float[1,1,32,32] x) => (float[1,4,1,1] y) {
        a = Conv(x, widen)  b = Conv<pads=[1,1,1,1]>(a, w)  c = Tanh(b)  d = Conv<strides=[32,32]>(c, narrow)
        e = Conv<strides=[32,32]>(a, narrow)  y = Add(d, e)
    }"""
    constants = {"widen": normal(16, 1, 1, 1), "w": normal(16, 16, 3, 3) / 24, "narrow": normal(4, 16, 1, 1)}
    case = text_case(tmp_path, graph, [normal(1, 1, 32, 32)], constants=constants)
    _, samples = with_samples(case, tmp_path, lambda seed: [normal(1, 1, 32, 32, seed=seed)])
    flags = f"--target tflite-micro --quantize int8 --max_int16_share 0 {samples} {FLOAT_PORTS}".split()
    summary = run_tool("onnx2circle", *flags, case.model, tmp_path / "q.tflite")
    peak = int(re.search(r"peak bytes of activations: ([\d,]+)", summary)[1].replace(",", ""))
    assert peak < 2.1 * 32 * 32 * 16
    assert peak == pytest.approx(arena_of_activations(tmp_path / "q.tflite"), rel=0.05)
    assert sqnr(run_micro(tmp_path / "q.tflite", case.inputs)[0], case.outputs[0]) > 20
