"""Makes the sample models beside this file: `python res/make_models.py`, with the packages of `./dev interop`.

Each is a folder in the layout of ONNX's test data: model.onnx, and test_data_set_0/ with PyTorch's outputs.
"""

import warnings
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

Tensors = dict[str, Tensor]


class Layer(nn.Module):
    """One layer of BERT: attention and a feed-forward net, each with a residual and a LayerNorm behind it."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.head_width = heads, width // heads
        self.query, self.key, self.value, self.merge = (nn.Linear(width, width) for _ in range(4))
        self.feed_forward = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))
        self.attention_norm, self.output_norm = (nn.LayerNorm(width, eps=1e-12) for _ in range(2))

    def forward(self, x: Tensor, penalty: Tensor) -> Tensor:
        by_head = (*x.shape[:2], self.heads, self.head_width)
        q, k, v = (project(x).view(by_head).transpose(1, 2) for project in (self.query, self.key, self.value))
        weights = (q @ k.transpose(2, 3) / self.head_width**0.5 + penalty).softmax(-1)
        x = self.attention_norm(x + self.merge((weights @ v).transpose(1, 2).reshape(x.shape)))
        return self.output_norm(x + self.feed_forward(x))


class Encoder(nn.Module):
    def __init__(self, vocabulary: int, length: int, width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.words = nn.Embedding(vocabulary, width)
        self.positions = nn.Parameter(torch.randn(length, width))
        self.norm = nn.LayerNorm(width, eps=1e-12)
        self.layers = nn.ModuleList(Layer(width, heads) for _ in range(layers))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        penalty = (1.0 - attention_mask[:, None, None, :].float()) * torch.finfo(torch.float32).min
        x = self.norm(self.words(input_ids) + self.positions)
        for layer in self.layers:
            x = layer(x, penalty)
        return x


def unsettle_norms(model: nn.Module) -> nn.Module:
    """Moves each LayerNorm's scale and shift off 1 and 0, where leaving them out would go unseen."""
    for layer in model.modules():
        if isinstance(layer, nn.LayerNorm):
            nn.init.uniform_(layer.weight, 0.5, 1.5)
            nn.init.uniform_(layer.bias, -0.5, 0.5)
    return model


def tokens(vocabulary: int, length: int) -> Tensors:
    """One sentence whose last quarter is padding."""
    mask = torch.ones(1, length, dtype=torch.int64)
    mask[:, -length // 4 :] = 0
    return {"input_ids": torch.randint(vocabulary, (1, length)), "attention_mask": mask}


def export(model: nn.Module, inputs: Tensors, folder: Path, opset: int, *, dynamo: bool = False) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model.eval(),
            tuple(inputs.values()),
            folder / "model.onnx",
            input_names=list(inputs),
            output_names=["output"],
            opset_version=opset,
            dynamo=dynamo,
            verbose=False,
        )


def store_answer(model: nn.Module, inputs: Tensors, folder: Path, index: int = 0) -> None:
    data = folder / f"test_data_set_{index}"
    data.mkdir(parents=True, exist_ok=True)
    outputs = {"output": model.eval()(*inputs.values()).detach()}
    for kind, tensors in (("input", inputs), ("output", outputs)):
        for position, (name, tensor) in enumerate(tensors.items()):
            onnx.save_tensor(onnx.numpy_helper.from_array(tensor.numpy(), name), data / f"{kind}_{position}.pb")


def main() -> None:
    here = Path(__file__).parent
    torch.manual_seed(0)
    two_axes, two_axes_inputs = unsettle_norms(nn.LayerNorm((3, 16))), {"input": torch.randn(1, 3, 16)}
    long, long_inputs = unsettle_norms(nn.LayerNorm(128)), {"input": torch.zeros(1, 16384, 128)}
    # Before opset 17 an exporter decomposes a LayerNorm.
    for opset in (11, 17):
        export(two_axes, two_axes_inputs, here / f"layernorm_3x16_opset{opset}", opset)
        store_answer(two_axes, two_axes_inputs, here / f"layernorm_3x16_opset{opset}")
        export(long, long_inputs, here / f"layernorm_16384x128_opset{opset}", opset)  # its data would take 16 MB

    encoder = unsettle_norms(Encoder(vocabulary=100, length=16, width=32, heads=4, layers=2))
    sentence = tokens(vocabulary=100, length=16)
    export(encoder, sentence, here / "encoder", opset=14)
    store_answer(encoder, sentence, here / "encoder")


if __name__ == "__main__":
    main()
