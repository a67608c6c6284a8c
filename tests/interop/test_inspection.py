"""circle-inspect, against PyTorch's counts and on files that Circlet did not write."""

import json

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from harness.maker import Maker
from harness.tools import convert, run_tool
from res import make_models


def inspected(path, *flags):
    return json.loads(run_tool("circle-inspect", "--json", *flags, path))


class Mixed(nn.Module):
    """Each kind of layer that multiplies, and one of them twice."""

    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(
            nn.Conv2d(3, 8, 3, stride=2, padding=1),
            nn.Conv2d(8, 8, 3, padding=2, dilation=2, groups=8),
            nn.Conv2d(8, 12, 1, groups=2),
            nn.ConvTranspose2d(12, 6, 2, stride=2),
        )
        self.norm, self.mix = nn.LayerNorm(6), nn.Linear(6, 6)

    def forward(self, x):
        rows = self.mix(self.mix(self.norm(self.image(x).flatten(2).transpose(1, 2))).tanh())
        return (rows @ rows.transpose(1, 2)).softmax(-1) @ rows


@pytest.mark.parametrize("flags", ["--O0", "--keep_norms"])
def test_counts_are_pytorchs(flags, tmp_path):
    torch.manual_seed(0)
    model, x = make_models.unsettle_norms(Mixed()), torch.randn(2, 3, 8, 8)
    make_models.export(model, {"x": x}, tmp_path / "source", 17, dynamo=False)
    with FlopCounterMode(display=False) as counter:
        model(x)
    summary = inspected(convert(tmp_path / "source/model.onnx", tmp_path, flags))
    assert summary["multiply_adds"] == counter.get_total_flops() // 2
    assert summary["parameters"] == sum(parameter.numel() for parameter in model.parameters())
    assert [(norms["kind"], norms["count"]) for norms in summary["norms"]] == [("LayerNorm", 1)]


@pytest.mark.parametrize(("dtype", "stored_bytes"), [("int8", 32), ("int4", 16)])
def test_quantized_weights(dtype, stored_bytes, tmp_path):
    make = Maker()
    quantization = make.table("QuantizationParameters", scale=[0.5], zeroPoint=[0])
    weights = make.tensor((4, 8), dtype, buffer=make.buffer(bytes(stored_bytes)), quantization=quantization)
    make.graph.outputs = [
        make.apply("FULLY_CONNECTED", [make.input((3, 8)), weights, -1], (3, 4), "FullyConnectedOptions")
    ]
    summary = inspected(make.save(tmp_path / "m.circle"))
    assert (summary["parameters"], summary["parameter_bytes"], summary["multiply_adds"]) == (32, stored_bytes, 96)
    assert summary["peak_activation_bytes"] == 4 * (24 + 12)


def test_an_opaque_operator_leaves_only_its_work_unknown(tmp_path):
    make = Maker()
    weights = make.constant(np.ones((4, 4)))
    view = make.tensor((16,), buffer=make.graph.tensors[weights].buffer)
    y = make.apply("FULLY_CONNECTED", [make.input((1, 4)), weights, -1], (1, 4), "FullyConnectedOptions")
    make.graph.outputs = [make.apply("Mystery", [y, view], (1, 4))]
    summary = inspected(make.save(tmp_path / "m.circle"))
    assert summary["operators"] == {"FULLY_CONNECTED": 1, "Mystery": 1}
    assert (summary["parameters"], summary["multiply_adds"]) == (16, None)
    assert summary["unknown"] == {"multiply_adds": {"at_least": 16, "reason": 'node "t4" (Mystery) is opaque'}}


def test_a_dimension_without_a_name_can_be_fixed(tmp_path):
    make = Maker()
    x, y = make.input((1, 4), shapeSignature=[-1, 4]), make.tensor((1, 2), shapeSignature=[-1, 2])
    make.operator("FULLY_CONNECTED", [x, make.constant(np.ones((2, 4))), -1], [y], "FullyConnectedOptions")
    make.graph.outputs = [y]
    path = make.save(tmp_path / "m.circle")
    assert inspected(path)["inputs"] == [{"name": "t0", "dtype": "f32", "shape": [None, 4]}]
    assert inspected(path)["unknown"].keys() == {"multiply_adds", "peak_activation_bytes"}
    fixed = inspected(path, "--input_shapes", "t0[5,4]")
    assert (fixed["multiply_adds"], fixed["peak_activation_bytes"], fixed["unknown"]) == (40, 120, {})
