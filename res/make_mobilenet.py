"""Trains the small depthwise network beside this file to tell shapes apart: `python -m res.make_mobilenet`.

Random weights would not do for a test of the quantizer: only training gives channels their uneven ranges.
"""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from res.make_models import export

SIZE, CLASSES = 32, 6


def pictures(count: int, seed: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Discs, rings, squares, frames, crosses and bars, of any place, angle and colour, on a noisy ground."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(CLASSES, size=count)
    left, top, angle, radius = (
        rng.uniform(low, high, (count, 1, 1)) for low, high in [(-0.3, 0.3), (-0.3, 0.3), (0, np.pi), (0.4, 0.7)]
    )
    columns, rows = np.meshgrid(*[np.linspace(-1, 1, SIZE)] * 2)
    place = np.exp(1j * angle) * (columns - left + 1j * (rows - top)) / radius
    x, y, distance = np.abs(place.real), np.abs(place.imag), np.abs(place)
    disc, square = distance < 1, np.maximum(x, y) < 0.85
    shapes = [disc, disc & (distance > 0.6), square, square & (np.maximum(x, y) > 0.5)]
    shapes += [disc & (np.minimum(x, y) < 0.25), disc & (y < 0.25)]
    masks = np.stack(shapes)[labels, np.arange(count), None]
    ground = rng.uniform(-1, 1, (count, 3, 1, 1))
    contrast = rng.uniform(0.5, 1.5, ground.shape) * rng.choice([-1, 1], (count, 1, 1, 1))
    return (ground + contrast * masks + rng.normal(0, 0.15, (count, 3, SIZE, SIZE))).astype(np.float32), labels


def convolution(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


class SqueezeExcite(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        squeeze, excite = nn.Conv2d(width, width // 4, 1), nn.Conv2d(width // 4, width, 1)
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), squeeze, nn.ReLU(), excite, nn.Hardsigmoid())

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x)


class InvertedResidual(nn.Module):
    """A block of MobileNetV2, or with `is_gated` one of MobileNetV3."""

    def __init__(self, inputs: int, outputs: int, stride: int, *, is_gated: bool) -> None:
        super().__init__()
        wide, activation = 3 * inputs, nn.Hardswish if is_gated else nn.ReLU6
        self.body = nn.Sequential(
            convolution(inputs, wide),
            activation(),
            convolution(wide, wide, 3, stride, groups=wide),
            activation(),
            SqueezeExcite(wide) if is_gated else nn.Identity(),
            convolution(wide, outputs),
        )
        self.keeps_shape = stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x) if self.keeps_shape else self.body(x)


def mobilenet() -> nn.Module:
    return nn.Sequential(
        convolution(3, 8, 3, 2),
        nn.Hardswish(),
        InvertedResidual(8, 16, 2, is_gated=False),
        InvertedResidual(16, 16, 1, is_gated=False),
        InvertedResidual(16, 24, 2, is_gated=True),
        InvertedResidual(24, 24, 1, is_gated=True),
        convolution(24, 64),
        nn.Hardswish(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, CLASSES),
    )


def train(model: nn.Module, batches: int = 500, batch_size: int = 32) -> None:
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=batches)
    for batch in range(batches):
        # The tests draw their pictures with lower seeds.
        images, labels = map(torch.from_numpy, pictures(batch_size, seed=1000 + batch))
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        schedule.step()


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    train(model := mobilenet())
    images, labels = map(torch.from_numpy, pictures(500, seed=0))
    print(f"accuracy: {(model.eval()(images).argmax(1) == labels).float().mean():.1%}")
    export(model, {"image": images[:1]}, Path(__file__).parent / "mobilenet", opset=17)


if __name__ == "__main__":
    main()
