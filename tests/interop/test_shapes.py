"""Models with dynamic dimensions are right at several shapes, and can be fixed at one in either step."""

from typing import ClassVar

import numpy as np
import pytest
import torch
from torch import nn

from harness.cases import Case
from harness.circle_file import CircleFile
from harness.runtimes import run_circlet, run_litert
from harness.tools import convert, run_tool


class CachedDecoder(nn.Module):
    """One causal layer of two heads, which extends its keys and values."""

    ports: ClassVar = {
        "ids": {0: "batch", 1: "length"},
        "keys": {0: "batch", 2: "past"},
        "values": {0: "batch", 2: "past"},
    }
    sizes = ({"batch": 2, "length": 3, "past": 5}, {"batch": 1, "length": 1, "past": 7})
    norms = 2

    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(50, 16), nn.Embedding(32, 16)
        self.before, self.after = nn.LayerNorm(16), nn.LayerNorm(16)
        self.project, self.head = nn.Linear(16, 48), nn.Linear(16, 50)

    @staticmethod
    def inputs(batch, length, past):
        return torch.randint(50, (batch, length)), torch.randn(batch, 2, past, 8), torch.randn(batch, 2, past, 8)

    def forward(self, ids, keys, values):
        (batch, length), past = ids.shape, keys.shape[2]
        positions = torch.arange(past, past + length)
        x = self.words(ids) + self.places(positions)
        query, key, value = self.project(self.before(x)).view(batch, length, 3, 2, 8).permute(2, 0, 3, 1, 4).unbind()
        keys, values = torch.cat([keys, key], 2), torch.cat([values, value], 2)
        is_later = torch.arange(past + length) > positions[:, None]
        weights = (query @ keys.transpose(2, 3)).masked_fill(is_later, -1e9).softmax(-1)
        x = x + (weights @ values).transpose(1, 2).reshape(batch, length, 16)
        return self.head(self.after(x)), keys, values


class Segmenter(nn.Module):
    ports: ClassVar = {"image": {0: "batch", 2: "height", 3: "width"}}
    sizes = ({"batch": 2, "height": 12, "width": 16}, {"batch": 1, "height": 9, "width": 7})
    norms = 1

    def __init__(self):
        super().__init__()
        down = nn.Conv2d(3, 8, 3, stride=2, padding=1), nn.InstanceNorm2d(8, affine=True), nn.ReLU(), nn.MaxPool2d(2)
        self.down, self.up = nn.Sequential(*down), nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(8, 4, 3, 1, 1))
        self.head = nn.Linear(8, 5)

    @staticmethod
    def inputs(batch, height, width):
        return (torch.randn(batch, 3, height, width),)

    def forward(self, image):
        features = self.down(image)
        return self.up(features), self.head(features.mean((2, 3)))


@pytest.fixture(
    scope="module",
    params=[(kind, dynamo) for kind in (CachedDecoder, Segmenter) for dynamo in (False, True)],
    ids=lambda choice: f"{choice[0].__name__}-{'dynamo' if choice[1] else 'script'}",
)
def exported(request, tmp_path_factory):
    """The module, and a case for each binding of its dimensions."""
    kind, dynamo = request.param
    torch.manual_seed(0)
    model, path = kind().eval(), tmp_path_factory.mktemp("open") / "model.onnx"
    feeds = [model.inputs(**sizes) for sizes in model.sizes]
    how = {"dynamic_shapes": model.ports} if dynamo else {"dynamic_axes": model.ports, "opset_version": 14}
    torch.onnx.export(model, feeds[0], path, input_names=list(model.ports), dynamo=dynamo, **how)
    with torch.no_grad():
        return model, [Case(path, [x.numpy() for x in feed], [y.numpy() for y in model(*feed)]) for feed in feeds]


@pytest.mark.parametrize("flags", ["", "--fuse_layernorm --ln_to_instnorm"], ids=["plain", "instance_norms"])
def test_dimensions_stay_dynamic(exported, flags, tmp_path):
    model, cases = exported
    path = convert(cases[0].model, tmp_path, flags, two_steps=True)
    CircleFile(path).check_container()
    if flags:
        assert CircleFile(path).operator_counts()["INSTANCE_NORM"] == model.norms
    for case in cases:
        case.check(run_litert(path, case.inputs))
        case.check(run_circlet(path, case.inputs))


@pytest.mark.parametrize(("flag", "two_steps"), [("--input_shapes", False), ("--dim", True)])
def test_dimensions_are_fixed(exported, flag, two_steps, tmp_path):
    model, (case, _) = exported
    shapes = [f"{name}{list(np.shape(x))}".replace(" ", "") for name, x in zip(model.ports, case.inputs, strict=True)]
    dims = [f"{name}={size}" for name, size in model.sizes[0].items()]
    sizes = ",".join(dims if flag == "--dim" else shapes)
    path = convert(case.model, tmp_path, f"--target npu {flag} {sizes}", two_steps=two_steps)
    file = CircleFile(path)
    assert all(tensor.shapeSignature is None for tensor in file.main.tensors)
    assert file.operator_counts()["INSTANCE_NORM"] == model.norms
    case.check(run_litert(path, case.inputs))
    run_tool("value-test", case.model, path)
