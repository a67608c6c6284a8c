"""Small seeded transformers as PyTorch exports them, with its answers. They are kept under build/ between runs."""

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from harness.cases import stored_case
from harness.tools import ROOT
from res import make_models

# By name: the opset, and whether the exporter is dynamo or TorchScript.
EXPORTERS = {"script14": (14, False), "script17": (17, False), "dynamo20": (20, True)}


@dataclass
class Architecture:
    config: dict
    inputs: Callable[[], dict]
    norms: int


def sentence():
    return make_models.tokens(vocabulary=200, length=12)


def picture():
    return {"pixel_values": torch.randn(1, 3, 24, 24)}


LAYERS = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 2}
TEXT = LAYERS | {"vocab_size": 200, "max_position_embeddings": 20, "bos_token_id": 0, "eos_token_id": 1}

# By the model type of the transformers package.
ARCHITECTURES = {
    "bert": Architecture(TEXT | {"intermediate_size": 48}, sentence, norms=5),
    "clip_text_model": Architecture(TEXT | {"intermediate_size": 48}, sentence, norms=5),
    "distilbert": Architecture(TEXT | {"hidden_dim": 48}, sentence, norms=5),
    "gpt2": Architecture(TEXT, sentence, norms=5),
    "vit": Architecture(LAYERS | {"intermediate_size": 48, "image_size": 24, "patch_size": 8}, picture, norms=5),
}


class HiddenState(torch.nn.Module):
    """Takes the inputs by position, as the exporters pass them."""

    def __init__(self, name, input_names):
        import transformers  # slow, and needless once every export is kept

        super().__init__()
        # The usual small weights would leave attention uniform and the activations nearly linear.
        settings = ARCHITECTURES[name].config | {"initializer_range": 0.2, "use_cache": False}
        config = transformers.AutoConfig.for_model(name, **settings)
        self.body = transformers.AutoModel.from_config(config, attn_implementation="eager")
        self.input_names = input_names
        for layer in self.body.modules():
            if isinstance(getattr(layer, "bias", None), torch.nn.Parameter):
                torch.nn.init.normal_(layer.bias, std=0.2)

    def forward(self, *inputs):
        return self.body(**dict(zip(self.input_names, inputs, strict=True))).last_hidden_state


def cache_folder():
    """A new one whenever the code or the packages behind the exports change."""
    sources = [Path(__file__), Path(make_models.__file__), *sorted(ROOT.glob("tests/requirements*.txt"))]
    return ROOT / "build/exports" / hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:12]


def exported_case(name, exporter):
    folder = cache_folder() / f"{name}.{exporter}"
    if not folder.exists():
        torch.manual_seed(0)
        inputs = ARCHITECTURES[name].inputs()
        model = make_models.unsettle_norms(HiddenState(name, list(inputs)))
        opset, dynamo = EXPORTERS[exporter]
        draft = folder.with_name("draft")
        shutil.rmtree(draft, ignore_errors=True)
        make_models.export(model, inputs, draft, opset, dynamo=dynamo)
        make_models.store_answer(model, inputs, draft)
        draft.rename(folder)
    return stored_case(folder)
