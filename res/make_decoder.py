"""Exports a language model with Optimum's ports. `python -m res.make_decoder` makes the sample beside this file."""

import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

NEW, PAST = "sequence_length", "past_sequence_length"


class WithCachePorts(nn.Module):
    """Takes and gives the cache as one key and one value tensor for each layer."""

    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body = body

    def forward(self, ids: Tensor, mask: Tensor, positions: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        from transformers import DynamicCache

        cache = DynamicCache(list(zip(past[0::2], past[1::2], strict=True))) if past else DynamicCache()
        logits = self.body(ids, attention_mask=mask, position_ids=positions, past_key_values=cache, use_cache=True)[0]
        return logits, *(rows for layer in cache.layers for rows in (layer.keys, layer.values))


def seeded_decoder(model_type: str, **settings: Any) -> nn.Module:
    import transformers  # slow

    torch.manual_seed(0)
    attention = settings.pop("attention", "eager")
    config = transformers.AutoConfig.for_model(model_type, **settings)
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)


def export_decoder(body: nn.Module, ids: Tensor, folder: Path) -> None:
    """Writes model.onnx, and in test_data_set_0 the tokens `ids` with an empty cache and PyTorch's results."""
    model, length = WithCachePorts(body).eval().requires_grad_(False), ids.shape[1]
    prompt = [ids, torch.ones_like(ids), torch.arange(length)[None]]
    results = model(*prompt)
    caches = [f"{layer}.{kind}" for layer in range(len(results) // 2) for kind in ("key", "value")]
    inputs = {"input_ids": (1, NEW), "attention_mask": (1, f"{PAST} + {NEW}"), "position_ids": (1, NEW)}
    inputs |= {f"past_key_values.{name}": (2, PAST) for name in caches}
    outputs = {"logits": (1, NEW)} | {f"present.{name}": (2, f"{PAST} + {NEW}") for name in caches}
    step = (ids[:, 3:5], prompt[1][:, :5], prompt[2][:, 3:5], *(rows[:, :, :3] for rows in results[1:]))

    data = folder / "test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore"):
        axes = {name: {0: "batch_size", axis: size} for name, (axis, size) in (inputs | outputs).items()}
        names = {"input_names": list(inputs), "output_names": list(outputs)}
        torch.onnx.export(
            model, step, folder / "model.onnx", **names, dynamic_axes=axes, opset_version=17, dynamo=False
        )
    for kind, tensors in (("input", [*prompt, *(rows[:, :, :0] for rows in results[1:])]), ("output", results)):
        for position, tensor in enumerate(tensors):
            onnx.save_tensor(onnx.numpy_helper.from_array(tensor.numpy()), data / f"{kind}_{position}.pb")


if __name__ == "__main__":
    sizes = {"vocab_size": 64, "hidden_size": 64, "intermediate_size": 32, "num_hidden_layers": 1}
    llama = seeded_decoder("llama", **sizes, num_attention_heads=4, num_key_value_heads=2, initializer_range=0.15)
    export_decoder(llama, torch.randint(64, (1, 16)), Path(__file__).parent / "decoder")
