"""Single operators on one thread. PyTorch gives the answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from torch.nn import functional

from bench.contenders import Job, circle_interpreter, convert, memcpy, onnx_runtime, timed
from bench.contest import Contender, Goal, Result, Series, Setting, compare, take_turns

Shape = tuple[int, ...]
EPSILON = 1e-5
CHANNELS_LAST = ("--nchw_to_nhwc_input_shape", "--nchw_to_nhwc_output_shape")


def text(shape: Sequence[int]) -> str:
    return f"[{','.join(map(str, shape))}]"


@dataclass(frozen=True)
class Kernel:
    title: str
    shape: Shape
    function: Callable[..., torch.Tensor]  # Of x and the weights.
    # ONNX nodes from x to y. Circlet converts the first variant, and ONNX Runtime runs the one that suits it best.
    variants: Sequence[str]
    weights: Mapping[str, Shape] = field(default_factory=dict)
    over_onnx_runtime: float = 1  # The goal for the speed.
    over_memcpy: float = 1.4  # The goal for the time of a LayerNorm.
    channels_last: bool = False  # For Circlet. ONNX Runtime keeps the channels first, as its kernels want them.


class Prepared:
    """A kernel with its seeded tensors."""

    def __init__(self, kernel: Kernel, scratch: Path) -> None:
        torch.manual_seed(0)
        self.kernel, self.scratch = kernel, scratch
        self.x = torch.randn(kernel.shape)
        self.weights = {name: torch.rand(shape) + 0.5 for name, shape in kernel.weights.items()}
        self.job = Job([self.x.numpy()], kernel.function(self.x, **self.weights).contiguous().numpy())

    def write(self, variant: str) -> Path:
        ports = f"(float{text(self.kernel.shape)} x) => (float{text(self.job.answer.shape)} y)"
        model = onnx.parser.parse_model(f'<ir_version: 11, opset_import: ["": 23]> kernel {ports} {{ {variant} }}')
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(w.numpy(), name) for name, w in self.weights.items()
        )
        onnx.save(model, self.scratch / "kernel.onnx")
        return self.scratch / "kernel.onnx"

    def ours(self) -> Contender:
        job, flags, model = self.job, ["--keep_norms"], self.scratch / "whole.circle"
        if self.kernel.channels_last:
            job = Job([np.moveaxis(job.inputs[0], 1, -1)], np.moveaxis(job.answer, 1, -1))
            flags += CHANNELS_LAST
        if convert(self.write(self.kernel.variants[0]), model, *flags)["operators"] != 1:
            raise AssertionError(f"{self.kernel.title} did not become one operator")
        return circle_interpreter(model, job)

    def ours_decomposed(self) -> Contender:
        model = self.scratch / "decomposed.circle"
        convert(self.write(self.kernel.variants[0]), model, "--decompose_norms")
        return circle_interpreter(model, self.job, "--no-fuse")

    def onnx_runtime(self) -> Contender:
        ways = [onnx_runtime(self.write(variant), self.job) for variant in self.kernel.variants]
        return min(ways, key=lambda way: way(15))

    def pytorch(self) -> Contender:
        torch.set_num_threads(1)
        return timed(partial(self.kernel.function, self.x, **self.weights), lambda y: self.job.check(y.numpy()))


def layer_norm(*shape: int) -> Kernel:
    row = shape[-1:]
    return Kernel(
        f"LayerNorm {text(shape)}",
        shape,
        lambda x, scale, shift: functional.layer_norm(x, row, scale, shift, EPSILON),
        [f"y = LayerNormalization<epsilon = {EPSILON}>(x, scale, shift)"],
        {"scale": row, "shift": row},
        over_memcpy=1.25 if row[0] <= 128 else 1.4,
    )


def rms_norm(*shape: int) -> Kernel:
    return Kernel(
        f"RMSNorm {text(shape)}",
        shape,
        lambda x, scale: functional.rms_norm(x, shape[-1:], scale, EPSILON),
        [f"y = RMSNormalization<epsilon = {EPSILON}>(x, scale)"],
        {"scale": shape[-1:]},
    )


def instance_norm(size: int, channels: int) -> Kernel:
    return Kernel(
        f"InstanceNorm [1,{size},{size},{channels}]",
        (1, channels, size, size),
        lambda x, scale, shift: functional.instance_norm(x, weight=scale, bias=shift, eps=EPSILON),
        [f"y = InstanceNormalization<epsilon = {EPSILON}>(x, scale, shift)", by_layer_norm(size, channels, channels)],
        {"scale": (channels,), "shift": (channels,)},
        channels_last=True,
    )


def group_norm(size: int, channels: int, groups: int) -> Kernel:
    as_pytorch_exports_it = f"""
        {reshaped("grouped", "x", 1, groups, -1)}
        ones = Constant<value_floats = {[1.0] * groups}>()
        zeros = Constant<value_floats = {[0.0] * groups}>()
        normal = InstanceNormalization<epsilon = {EPSILON}>(grouped, ones, zeros)
        {reshaped("image", "normal", 1, channels, size, size)}
        {reshaped("gamma", "scale", -1, 1, 1)}
        {reshaped("beta", "shift", -1, 1, 1)}
        scaled = Mul(image, gamma)
        y = Add(scaled, beta)"""
    return Kernel(
        f"GroupNorm [1,{size},{size},{channels}], {groups} groups",
        (1, channels, size, size),
        lambda x, scale, shift: functional.group_norm(x, groups, scale, shift, EPSILON),
        [
            f"y = GroupNormalization<num_groups = {groups}, epsilon = {EPSILON}>(x, scale, shift)",
            as_pytorch_exports_it,
            by_layer_norm(size, channels, groups),
        ],
        {"scale": (channels,), "shift": (channels,)},
        channels_last=True,
    )


def by_layer_norm(size: int, channels: int, groups: int) -> str:
    return f"""
        {reshaped("grouped", "x", 1, groups, channels // groups, -1)}
        {reshaped("gamma", "scale", groups, -1, 1)}
        {reshaped("beta", "shift", groups, -1, 1)}
        normal = LayerNormalization<axis = 2, epsilon = {EPSILON}>(grouped, gamma, beta)
        {reshaped("y", "normal", 1, channels, size, size)}"""


def reshaped(result: str, source: str, *shape: int) -> str:
    return f"{result}_shape = Constant<value_ints = {text(shape)}>() {result} = Reshape({source}, {result}_shape)"


def softmax(*shape: int) -> Kernel:
    return Kernel(f"Softmax {text(shape)}", shape, lambda x: x.softmax(-1), ["y = Softmax(x)"], over_onnx_runtime=1.1)


def gelu(title: str, approximate: str, *shape: int) -> Kernel:
    function = partial(functional.gelu, approximate=approximate)
    return Kernel(f"{title} {text(shape)}", shape, function, [f'y = Gelu<approximate = "{approximate}">(x)'])


def transpose(shape: Shape, perm: Shape) -> Kernel:
    title = f"Transpose {text(shape)} by {text(perm)}"
    return Kernel(title, shape, lambda x: x.permute(perm), [f"y = Transpose<perm = {text(perm)}>(x)"])


def layer_norm_results(kernel: Kernel, setting: Setting) -> list[Result]:
    prepared = Prepared(kernel, setting.scratch)
    peers = [
        ("ONNX Runtime", prepared.onnx_runtime(), Goal(1.8)),
        ("PyTorch", prepared.pytorch(), Goal(1)),
        ("memcpy", memcpy(prepared.job.inputs[0]), Goal(kernel.over_memcpy, "time")),
        ("itself, decomposed", prepared.ours_decomposed(), Goal(3)),
    ]
    ours, *others = take_turns([prepared.ours(), *(contender for _, contender, _ in peers)], setting.rounds)
    return [
        compare(kernel.title, name, ours, theirs, goal) for (name, _, goal), theirs in zip(peers, others, strict=True)
    ]


def kernel_results(kernel: Kernel, setting: Setting) -> list[Result]:
    prepared = Prepared(kernel, setting.scratch)
    ours, theirs = take_turns([prepared.ours(), prepared.onnx_runtime()], setting.rounds)
    return [compare(kernel.title, "ONNX Runtime", ours, theirs, Goal(kernel.over_onnx_runtime))]


LAYER_NORMS = {f"{rows}x{width}": layer_norm(rows, width) for rows, width in [(16384, 128), (197, 768), (512, 4096)]}
OTHERS = {
    "rmsnorm": rms_norm(1, 512, 4096),
    "instancenorm": instance_norm(size=128, channels=64),
    "groupnorm": group_norm(size=64, channels=512, groups=32),
    "softmax": softmax(1, 12, 197, 197),
    "gelu/erf": gelu("GELU", "none", 1, 197, 3072),
    "gelu/tanh": gelu("GELU by tanh", "tanh", 1, 197, 3072),
    "transpose/heads": transpose((1, 197, 12, 64), (0, 2, 1, 3)),
    "transpose/keys": transpose((1, 197, 12, 64), (0, 2, 3, 1)),
    "transpose/to_nhwc": transpose((1, 64, 112, 112), (0, 2, 3, 1)),
    "transpose/to_nchw": transpose((1, 56, 56, 256), (0, 3, 1, 2)),
}
SERIES = [
    Series({f"layernorm/{name}": partial(layer_norm_results, kernel) for name, kernel in LAYER_NORMS.items()}),
    Series({f"kernel/{name}": partial(kernel_results, kernel) for name, kernel in OTHERS.items()}),
]
