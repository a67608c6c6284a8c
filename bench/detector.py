"""A detector with the tail of YOLOv8, which gives boxes in pixels and scores below 1 in one tensor.

Its backbone is a trained MobileNetV2, and its head is trained here, on drawn shapes.
"""

import random
from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from res import make_models

SIDE, STRIDE, BINS = 128, 16, 8
SHAPES = ("ellipse", "rectangle", "line")
TRAINING_SCENES, STEPS, BATCH = 512, 400, 32


def scene(pick: random.Random) -> tuple[torch.Tensor, torch.Tensor, int]:
    """A shape on a noisy ground, with its corners and its class."""
    from PIL import Image, ImageDraw

    ground = np.random.default_rng(pick.getrandbits(32)).integers(0, 160, (6, 6, 3), np.uint8)
    picture = Image.fromarray(ground).resize((SIDE, SIDE))
    left, top, kind = pick.randint(0, SIDE // 2), pick.randint(0, SIDE // 2), pick.randrange(len(SHAPES))
    corners = (left, top, left + pick.randint(24, SIDE // 2), top + pick.randint(24, SIDE // 2))
    colour = tuple(pick.randint(128, 255) for _ in range(3))
    getattr(ImageDraw.Draw(picture), SHAPES[kind])(corners, fill=colour, width=4)
    pixels = torch.from_numpy(np.array(picture).transpose(2, 0, 1) / 64 - 2).float()
    return pixels, torch.tensor(corners).float(), kind


def scenes(_hub_name: str, part: str, count: int) -> Iterator[make_models.Tensors]:
    pick = random.Random(part)
    return ({"pixel_values": scene(pick)[0][None]} for _ in range(count))


class Detector(nn.Module):
    """Gives [batch, 4 + classes, cells]. Each side of a box is the mean of a distribution over its distances."""

    def __init__(self, backbone: nn.Module, channels: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = nn.Sequential(
            nn.Conv2d(channels, 32, 3, padding=1), nn.SiLU(), nn.Conv2d(32, 4 * BINS + len(SHAPES), 1)
        )
        cells = torch.arange((SIDE // STRIDE) ** 2)
        self.centres = (torch.stack([cells % (SIDE // STRIDE), cells // (SIDE // STRIDE)]) + 0.5) * STRIDE

    def detect(self, features: torch.Tensor) -> torch.Tensor:
        sides, logits = self.head(features).flatten(2).split([4 * BINS, len(SHAPES)], 1)
        distances = (sides.unflatten(1, (4, BINS)).softmax(2) * (torch.arange(BINS)[:, None] * STRIDE)).sum(2)
        return torch.cat([self.centres - distances[:, :2], self.centres + distances[:, 2:], logits.sigmoid()], 1)

    def forward(self, pixel_values: torch.Tensor) -> torch.Tensor:
        return self.detect(self.backbone(pixel_values))


def trained_on(mobilenet: nn.Module) -> nn.Module:
    """The stages of MobileNetV2 up to a stride of 16 stay as they are."""
    torch.manual_seed(0)
    backbone = nn.Sequential(mobilenet.conv_stem, mobilenet.bn1, *mobilenet.blocks[:5]).eval()
    pick = random.Random("training")
    pictures, corners, kinds = zip(*(scene(pick) for _ in range(TRAINING_SCENES)), strict=True)
    with torch.no_grad():
        features = torch.cat([backbone(batch) for batch in torch.stack(pictures).split(BATCH)])
    detector, boxes = Detector(backbone, features.shape[1]), torch.stack(corners)[..., None]
    is_near = ((boxes[:, :2] + boxes[:, 2:]) / 2 - detector.centres).abs().amax(1, keepdim=True) < STRIDE
    scores = (nn.functional.one_hot(torch.tensor(kinds))[..., None] * is_near).float()
    optimizer = torch.optim.Adam(detector.head.parameters(), 3e-3)
    for batch in torch.randint(TRAINING_SCENES, (STEPS, BATCH)):
        found = detector.detect(features[batch])
        misplaced = ((found[:, :4] - boxes[batch]).abs() * is_near[batch]).mean()
        optimizer.zero_grad()
        (misplaced + 10 * nn.functional.binary_cross_entropy(found[:, 4:], scores[batch])).backward()
        optimizer.step()
    return detector
