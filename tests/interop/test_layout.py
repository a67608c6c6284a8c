"""Convolutional models keep their values and lose every Transpose, and their norms take each target's form."""

import functools

import numpy as np
import pytest
import torch
from torch import nn

from harness.cases import Case, stored_case
from harness.circle_file import CircleFile
from harness.runtimes import run_litert, run_onert
from harness.tools import convert, run_tool
from res import make_models

CHANNELS_LAST = "--nchw_to_nhwc_input_shape --nchw_to_nhwc_output_shape"


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class Gate(nn.Sequential):
    def forward(self, x):
        return x * super().forward(x)


class Skip(nn.Sequential):
    def forward(self, x):
        return torch.cat([x, super().forward(x)], dim=1)


class ChannelShuffle(nn.Module):
    def forward(self, x):
        return x.reshape(len(x), 2, -1, *x.shape[2:]).transpose(1, 2).reshape(x.shape)


class ImageAttention(nn.Module):
    """One head over all pixels, computed channels-first."""

    def __init__(self, width):
        super().__init__()
        self.qkv, self.out = nn.Conv2d(width, 3 * width, 1), nn.Conv2d(width, width, 1)

    def forward(self, x):
        q, k, v = (part.flatten(2) for part in self.qkv(x).chunk(3, dim=1))
        weights = (q.transpose(1, 2) @ k * q.shape[1] ** -0.5).softmax(dim=2)
        return self.out((v @ weights.transpose(1, 2)).reshape(x.shape))


class ChannelsFirstLayerNorm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.scale = nn.Parameter(torch.rand(width, 1, 1) + 0.5)

    def forward(self, x):
        d = x - x.mean(1, keepdim=True)
        return self.scale * (d / (d.pow(2).mean(1, keepdim=True) + 1e-6).sqrt())


def conv(inputs=8, outputs=8, **options):
    return nn.Conv2d(inputs, outputs, 3, padding=1, **options)


def group_block():
    return Residual(nn.GroupNorm(4, 8), nn.SiLU(), conv())


# By name: the layers after a first convolution, and how many norms they hold. All extents are 8, so a wrong axis runs.
MODELS = {
    "classifier": (
        lambda: [
            nn.BatchNorm2d(8),
            nn.Hardswish(),
            Residual(conv(groups=8), nn.ReLU6(), conv(groups=2)),
            Gate(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1), nn.Hardsigmoid()),
            nn.MaxPool2d(3, 2, 1),
            nn.Flatten(),
            nn.Linear(128, 5),
        ],
        0,
    ),
    "unet": (lambda: [Skip(nn.AvgPool2d(2), conv(), nn.ConvTranspose2d(8, 8, 4, 2, 1)), conv(16), nn.Softmax(1)], 0),
    "super_resolution": (lambda: [nn.PReLU(8), conv(), nn.PixelShuffle(2), nn.Upsample(None, 2, "bilinear")], 0),
    "space_to_depth": (lambda: [nn.PixelUnshuffle(2), conv(32), ChannelShuffle(), conv()], 0),
    "style": (lambda: [nn.InstanceNorm2d(8, affine=True), nn.ReflectionPad2d(1), nn.LeakyReLU(), conv()], 1),
    "vae": (
        lambda: [
            group_block(),
            Residual(nn.GroupNorm(4, 8), ImageAttention(8)),
            nn.Upsample(scale_factor=2),
            group_block(),
            conv(8, 3),
        ],
        3,
    ),
    "channels_first_layernorm": (lambda: [ChannelsFirstLayerNorm(8), nn.GELU(), conv()], 1),
}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @functools.cache
    def export(name):
        torch.manual_seed(0)
        model = make_models.unsettle_norms(nn.Sequential(conv(), *MODELS[name][0]()))
        folder, inputs = tmp_path_factory.mktemp(name), {"image": torch.randn(2, 8, 8, 8)}
        make_models.export(model, inputs, folder, 17)
        make_models.store_answer(model, inputs, folder)
        return stored_case(folder)

    return export


def channels_last(case):
    def moved(arrays):
        return [np.ascontiguousarray(np.moveaxis(array, 1, -1)) if array.ndim == 4 else array for array in arrays]

    return Case(case.model, moved(case.inputs), moved(case.outputs))


@pytest.mark.parametrize("target", ["one", "npu", "onert"])
@pytest.mark.parametrize("name", MODELS)
def test_no_transpose_is_left(name, target, exported, tmp_path):
    case = channels_last(exported(name))
    path = convert(case.model, tmp_path, f"--target {target} {CHANNELS_LAST}")
    case.check((run_onert if target == "onert" else run_litert)(path, case.inputs))
    run_tool("value-test", path, "--data", case.model.parent)
    counts = CircleFile(path).operator_counts()
    is_layernorm_on_npu = target == "npu" and name == "channels_first_layernorm"
    assert counts["TRANSPOSE"] == (2 if is_layernorm_on_npu else 0)
    if target == "npu":
        assert counts["INSTANCE_NORM"] == MODELS[name][1]


@pytest.mark.parametrize("name", [name for name, (_, norms) in MODELS.items() if norms])
def test_norms_are_found_again_in_our_own_files(name, exported, tmp_path):
    case = exported(name)
    for flags in ("", "--keep_norms", "--decompose_norms"):
        first = convert(case.model, tmp_path, flags).rename(tmp_path / "first.circle")
        run_tool("circle2circle", "--target", "npu", first, tmp_path / "npu.circle")
        assert CircleFile(tmp_path / "npu.circle").operator_counts()["INSTANCE_NORM"] == MODELS[name][1]
        case.check(run_litert(tmp_path / "npu.circle", case.inputs))
