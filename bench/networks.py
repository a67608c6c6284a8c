"""Well-known networks at full size, with seeded weights. They are exported once, and kept under build/."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from bench.contenders import ROOT, Array, Job
from res import make_models
from res.make_decoder import export_decoder, seeded_decoder


@dataclass(frozen=True)
class Network:
    title: str
    build: Callable[[], nn.Module]
    inputs: Callable[[], make_models.Tensors]
    opset: int  # Below 17 its LayerNorms are decomposed.


class MainOutput(nn.Module):
    """Takes the inputs by position, as the exporters pass them."""

    def __init__(self, body: nn.Module, input_names: list[str]) -> None:
        super().__init__()
        self.body, self.input_names = body, input_names

    def forward(self, *inputs: Tensor) -> Tensor:
        result = self.body(**dict(zip(self.input_names, inputs, strict=True)))
        return result if isinstance(result, Tensor) else result[0]


def transformer(model_type: str, **settings: Any) -> nn.Module:
    """The defaults of each type are the sizes of its best-known model."""
    import transformers  # slow, and needless once every export is kept

    config = transformers.AutoConfig.for_model(model_type, use_cache=False, **settings)
    return transformers.AutoModel.from_config(config, attn_implementation="eager")


def vae_decoder() -> nn.Module:
    from diffusers.models.autoencoders.vae import Decoder

    widths = (128, 256, 512, 512)
    return Decoder(in_channels=4, up_block_types=["UpDecoderBlock2D"] * len(widths), block_out_channels=widths)


def mobilenet() -> nn.Module:
    """The usual small weights would let its activations die out."""
    return transformer("mobilenet_v2", initializer_range=0.1)


def noise(name: str, *shape: int) -> Callable[[], make_models.Tensors]:
    return lambda: {name: torch.randn(shape)}


def sentence(length: int) -> Callable[[], make_models.Tensors]:
    return partial(make_models.tokens, vocabulary=30_000, length=length)


PHOTO = noise("pixel_values", 1, 3, 224, 224)
MINILM = partial(transformer, "bert", hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
NETWORKS = {
    "minilm": Network("MiniLM-L6", MINILM, sentence(128), opset=14),
    "vit_base": Network("ViT-Base", partial(transformer, "vit"), PHOTO, opset=14),
    "gpt2": Network("GPT-2", partial(transformer, "gpt2"), sentence(64), opset=17),
    "resnet50": Network("ResNet-50", partial(transformer, "resnet"), PHOTO, opset=17),
    "whisper_tiny": Network(
        "Whisper-tiny encoder", lambda: transformer("whisper").encoder, noise("input_features", 1, 80, 3000), opset=17
    ),
    "sd_vae_decoder": Network("Stable Diffusion VAE decoder", vae_decoder, noise("sample", 1, 4, 16, 16), opset=14),
    "mobilenet_v2": Network("MobileNetV2", mobilenet, PHOTO, opset=17),
    "convnext_tiny": Network(
        "ConvNeXt-Tiny", partial(transformer, "convnext", layer_scale_init_value=0.5), PHOTO, opset=17
    ),
    "swin_tiny": Network("Swin-Tiny", partial(transformer, "swin"), PHOTO, opset=17),
    "clip_text": Network("CLIP's text encoder", partial(transformer, "clip_text_model"), sentence(77), opset=17),
}


def export(network: Network, result: Path) -> None:
    """Writes model.onnx by PyTorch's exporter or model.circle by Samsung's, and PyTorch's answer beside it."""
    torch.manual_seed(0)
    inputs = network.inputs()
    model = make_models.unsettle_norms(MainOutput(network.build(), list(inputs))).eval().requires_grad_(False)
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(std=0.02)  # Those of a fresh model are zeros, which a converter would drop.
    draft = result.parent.with_name("draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    if result.suffix == ".onnx":
        make_models.export(model, inputs, draft, network.opset)
    else:
        import tico

        tico.convert(model, tuple(inputs.values())).save(str(draft / result.name))
    make_models.store_answer(model, inputs, draft)
    draft.rename(result.parent)


def model_file(name: str, models: Path | None, *, by_tico: bool = False) -> Path:
    """The file of a network in the folder `models`, or else our own export of it."""
    place = f"full_{name}.tico/model.circle" if by_tico else f"full_{name}.ts{NETWORKS[name].opset}/model.onnx"
    path = (models or ROOT / "build" / "networks") / place
    if not path.exists():
        if models:
            sys.exit(f"{path} is missing")
        print(f"Exporting {path}", file=sys.stderr)
        export(NETWORKS[name], path)
    return path


def smollm2_file(models: Path | None) -> Path:
    """SmolLM2-135M with Optimum's ports."""
    path = (models or ROOT / "build" / "networks") / "full_smollm2" / "model.onnx"
    if not path.exists():
        print(f"Exporting {path}", file=sys.stderr)
        sizes = {"vocab_size": 49152, "hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30}
        body = seeded_decoder("llama", **sizes, num_attention_heads=9, num_key_value_heads=3, tie_word_embeddings=True)
        export_decoder(body, torch.arange(8)[None], path.parent)
    return path


def stored_tensors(data: Path, kind: str) -> list[Array]:
    files = sorted(data.glob(f"{kind}_*.pb"), key=lambda file: (len(file.name), file.name))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(file)) for file in files]


def stored_job(model: Path) -> Job:
    data = model.parent / "test_data_set_0"
    return Job(stored_tensors(data, "input"), stored_tensors(data, "output")[0])
