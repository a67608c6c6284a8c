"""Each tensor has a name that leads back to the source, and Netron shows it."""

import numpy as np
import onnx
import pytest

from harness.browser import netron
from harness.cases import normal, text_case
from harness.circle_file import CircleFile
from harness.exports import exported_case
from harness.tools import ROOT, convert

TARGETS = ["--O0", "--target one", "--target onert", "--target npu", "--keep_norms"]


def names_in(graph):
    names = {named.name for named in (*graph.input, *graph.initializer, *graph.node)}
    for node in graph.node:
        names.update(node.output, *(names_in(attribute.g) for attribute in node.attribute))
    return names - {""}


def stem(tensor):
    return tensor.name.decode().split("#")[0]


def weights_of(file):
    """The filters and biases of its layers."""
    layers = [op for op in file.main.operators if file.name(op) in {"BATCH_MATMUL", "CONV_2D", "FULLY_CONNECTED"}]
    operands = [file.main.tensors[index] for layer in layers for index in layer.inputs[1:] if index >= 0]
    return [tensor for tensor in operands if tensor.buffer]


@pytest.mark.parametrize("flags", TARGETS)
@pytest.mark.parametrize("name", ["bert.script14", "gpt2.script17", "vit.dynamo20"])
def test_in_transformers(name, flags, tmp_path):
    model = exported_case(*name.split(".")).model
    graph, file = onnx.load(model).graph, CircleFile(convert(model, tmp_path, flags))
    assert {stem(tensor) for tensor in file.main.tensors} <= names_in(graph)
    assert len({tensor.name for tensor in file.main.tensors}) == len(file.main.tensors)
    assert weights_of(file)
    assert {stem(tensor) for tensor in weights_of(file)} <= {tensor.name for tensor in graph.initializer}


def test_weights_that_took_in_a_batch_norm(tmp_path):
    graph = """(float[1,3,5,5] x) => (float[1,3,5,5] y) {
        features = Conv(x, filter, bias)
        y = BatchNormalization(features, scale, shift, mean, variance)
    }"""
    constants = {name: normal(3, seed=i) ** 2 for i, name in enumerate(["bias", "scale", "shift", "mean", "variance"])}
    case = text_case(tmp_path, graph, [normal(1, 3, 5, 5)], constants=constants | {"filter": normal(3, 3, 1, 1)})
    file = CircleFile(convert(case.model, tmp_path))
    assert [stem(tensor) for tensor in weights_of(file)] == ["filter", "bias"]
    assert {stem(tensor) for tensor in file.main.tensors} <= names_in(onnx.load(case.model).graph)


def test_in_a_loop(tmp_path):
    graph = """(int64 steps, float[2] x) => (float[2] y) {
        [repeat] y = Loop(steps, , x) <body = step (int64 i, bool go, float[2] h) => (bool on, float[2] next) {
            on = Identity(go)
            next = Tanh(h)
        }>
    }"""
    case = text_case(tmp_path, graph, [np.array(3), normal(2)])
    graphs = CircleFile(convert(case.model, tmp_path)).model.subgraphs
    stems = {stem(tensor) for graph in graphs for tensor in graph.tensors}
    assert stems - names_in(onnx.load(case.model).graph) == {"repeat/body", "repeat/condition"}


def test_netron_reads_the_operators_and_their_names(browser, tmp_path):
    with netron(browser) as read:
        for flags, norm in (("--target npu", "InstanceNorm"), ("--keep_norms", "LayerNorm")):
            path = convert(ROOT / "res/encoder/model.onnx", tmp_path, flags)
            file, nodes = CircleFile(path), read(path)
            assert [node["type"] for node in nodes].count(norm) == 5
            for node, operator in zip(nodes, file.main.operators, strict=True):
                tensors = [file.main.tensors[index] for index in (*operator.inputs, *operator.outputs) if index >= 0]
                assert node["tensors"] == [tensor.name.decode() for tensor in tensors]
