"""A name from a model stays text, on the terminal and in a page."""

import json
import re

import numpy as np
import onnx
import pytest

from harness.browser import opened
from harness.maker import Maker
from harness.tools import call_tool

MARKUP = "\"'></title></style></svg><img src=x id=forged><script>console.log(1)</script>&lt;{}"
# The tildes become bytes that are no UTF-8 once the file is written.
CONTROLS = "\x1b[2J\x1b]0;title\x07\r\nforged line\x00\x9b\u202e~~~~"
NAMES = {"markup_and_controls": MARKUP + CONTROLS, "long": MARKUP + "é" * 20_000}

GRAPH = """(float[n,4,8] x) => (float[n,8,4] y) <float[8] scale = {1,2,3,4,5,6,7,8}, float c = {%s}> {
    norm = LayerNormalization(x, scale)
    squares = Mul(norm, norm)
    mean = ReduceMean<axes=[-1]>(squares)
    low = Sub(mean, c)
    root = Sqrt(low)
    ratio = Div(norm, root)
    turned = Transpose<perm=[0,2,1]>(ratio)
    y = Tanh(turned)
}"""


def spoiled(path):
    path.write_bytes(path.read_bytes().replace(b"~~~~", b"\xff\xc3(\x9b"))
    return path


def onnx_file(path, name, constant=0.01, edit=lambda graph: None):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 17]> main {GRAPH % constant}')
    graph = model.graph
    for node in graph.node:
        node.name = node.output[0]
        node.input[:], node.output[:] = ([old + name for old in names] for names in (node.input, node.output))
    for named in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        named.name += name
    graph.input[0].type.tensor_type.shape.dim[0].dim_param += name
    edit(graph)
    onnx.save(model, path)
    return spoiled(path)


def circle_file(path, name):
    make = Maker()
    x = make.input((1, 2), name="x" + name, shapeSignature=[-1, 2])
    y, z = make.tensor((1, 2), name="y" + name), make.tensor((1, 2), name="z" + name)
    make.operator("Op" + name, [x], [y], **{"key" + name.replace("\0", "").encode("ascii", "ignore").decode(): True})
    make.operator("MUL", [y, make.constant(1, name="one" + name)], [z], "MulOptions")
    make.graph.outputs, make.graph.name = [z], name
    return spoiled(make.save(path))


def printed(status, tool, *arguments):
    done = call_tool(tool, *arguments)
    assert done.returncode == status, done.stderr[:2000]
    text = (done.stdout + done.stderr).decode()
    assert all(line.isprintable() and not line.startswith("forged") for line in text.split("\n")), text[:2000]
    return text


def check_page(browser, path):
    path.read_bytes().decode()
    with opened(browser, path, viewport={"width": 400, "height": 700}) as page:
        assert page.locator("img, script, #forged").count() == 0
        text = page.locator("body").text_content()
        assert MARKUP in text
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e\ufffd]", text)
        assert page.evaluate("document.documentElement.scrollWidth") == 400


@pytest.mark.parametrize("name", NAMES.values(), ids=NAMES)
def test_in_an_onnx_model(name, browser, tmp_path):
    model, other = onnx_file(tmp_path / "a.onnx", name), onnx_file(tmp_path / "b.onnx", name, 0.5)
    result, page = tmp_path / "m.circle", tmp_path / "r.html"
    flags = ["--explain", "--verbose", "--verify", "--ln_to_instnorm", "--report", page]
    assert "declined" in printed(0, "onnx2circle", *flags, model, result)
    check_page(browser, page)
    assert "first divergence is at" in printed(1, "value-test", "--report", page, "--print_mae", other, result)
    check_page(browser, page)
    json.loads(printed(1, "value-test", "--json", other, result))
    printed(1, "onnx2circle", "--target=npu", model, tmp_path / "refused")
    printed(1, "onnx2circle", "--dim=nobody=1", model, tmp_path / "refused")
    printed(1, "onnx2circle", "--input_shapes=nobody[1]", model, tmp_path / "refused")
    np.save(tmp_path / "in0.npy", np.zeros(3, np.float32))
    printed(1, "circle-interpreter", result, tmp_path / "in", tmp_path / "out")
    printed(0, "circle-inspect", "--graph", result)


@pytest.mark.parametrize("name", NAMES.values(), ids=NAMES)
def test_in_a_circle_file(name, browser, tmp_path):
    model, page = circle_file(tmp_path / "m.circle", name), tmp_path / "r.html"
    printed(0, "circle2circle", "--O1", "--explain", "--verbose", "--report", page, model, tmp_path / "out")
    check_page(browser, page)
    printed(2, "value-test", "--report", page, model, model)
    assert "Not compared" in page.read_text()
    printed(0, "circle-inspect", model)
    assert len(printed(0, "circle-inspect", "--graph", model).splitlines()) == 4
    assert MARKUP in json.loads(printed(0, "circle-inspect", "--json", model))["inputs"][0]["name"]
    printed(1, "circle-inspect", "--check", "--target=npu", model)


def stored_outside(graph, name):
    tensor = graph.initializer[0]
    tensor.data_location = tensor.EXTERNAL
    tensor.external_data.add(key="location", value=name.replace("\0", ""))


DEFECTS = {
    "operator": lambda graph, name: setattr(graph.node[-1], "op_type", name),
    "domain": lambda graph, name: setattr(graph.node[-1], "domain", name),
    "attribute": lambda graph, name: graph.node[-1].attribute.append(onnx.helper.make_attribute(name, name)),
    "operand": lambda graph, name: graph.node[-1].input.append(name),
    "location": stored_outside,
}


@pytest.mark.parametrize("defect", DEFECTS.values(), ids=DEFECTS)
def test_in_a_refusal(defect, tmp_path):
    model = onnx_file(tmp_path / "m.onnx", CONTROLS, edit=lambda graph: defect(graph, CONTROLS))
    assert "\\nforged line" in printed(1, "onnx2circle", model, tmp_path / "out")
