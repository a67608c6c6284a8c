"""Fills in the `output` lines of onnx_cases/*.txt with what ONNX Runtime computes.

usage: python tests/frontend/onnx_expect.py FILE...

Only a line `output NAME` without a value is filled, so a value worked by hand stays. onnx_cases_test.cpp
describes the files.
"""

import re
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

KINDS = {"f": "float", "i": "int", "u": "uint"}


def parse_tensor(text):
    name, shape, values = re.fullmatch(r"(\w+)\[(.*)\]\{(.*)\}", text).groups()
    dtype = bool if name == "bool" else KINDS[name[0]] + name[1:]
    number = float if name[0] == "f" else int
    extents = [int(size) for size in shape.split(",") if size]
    return np.array([number(value) for value in values.split(",") if value], dtype).reshape(extents)


def tensor_text(array):
    name = "bool" if array.dtype == bool else f"{array.dtype.kind}{8 * array.itemsize}"
    values = (f"{value:.7g}" if array.dtype.kind == "f" else str(int(value)) for value in array.flat)
    return f"{name}[{','.join(map(str, array.shape))}]{{{','.join(values)}}}"


def filled(case):
    wanted = re.findall(r"^output (\w+)$", case, re.M)
    if not wanted:
        return case
    inputs, constants = (
        {name: parse_tensor(text) for name, text in re.findall(rf"^{keyword} (\w+) = (.*)", case, re.M)}
        for keyword in ("input", "const")
    )
    nodes = re.sub(r"^(case|input|const|output|//).*", "", case, flags=re.M)
    graph = onnx.parser.parse_graph(f"main () => () {{ {nodes} }}")
    for name, array in inputs.items():
        graph.input.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None))
    graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in constants.items())
    graph.output.extend(helper.make_empty_tensor_value_info(name) for name in wanted)
    opset = helper.make_opsetid("", int(re.search(r"opset (\d+)", case)[1]))
    model = helper.make_model(graph, opset_imports=[opset, helper.make_opsetid("com.microsoft", 1)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(wanted, inputs)
    for name, array in zip(wanted, results, strict=True):
        case = re.sub(rf"^output {name}$", f"output {name} = {tensor_text(array)}", case, flags=re.M)
    return case


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        path.write_text("".join(map(filled, re.split(r"^(?=case )", path.read_text(), flags=re.M))))
