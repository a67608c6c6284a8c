"""Exports an encoder-decoder of transformers as the two files that Optimum writes, with the same ports."""

import io
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import helper
from torch import Tensor, nn

NEW, PAST, HEARD = "decoder_sequence_length", "past_decoder_sequence_length", "encoder_sequence_length"
CACHES = ("decoder.key", "decoder.value", "encoder.key", "encoder.value")


class Encoder(nn.Module):
    def __init__(self, body: Any) -> None:
        super().__init__()
        self.body = body.get_encoder()

    def forward(self, *inputs: Tensor) -> Any:
        return self.body(*inputs)[0]


class DecoderStep(nn.Module):
    """Takes and gives the four `CACHES` of each layer. The first step takes none."""

    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body = body

    def forward(self, mask: Tensor, ids: Tensor, hidden: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        from transformers import DynamicCache, EncoderDecoderCache

        pairs = [list(zip(past[first::4], past[first + 1 :: 4], strict=True)) for first in (0, 2)]
        own, cross = (DynamicCache(each) if past else DynamicCache() for each in pairs)
        known = {"encoder_outputs": (hidden,), "past_key_values": EncoderDecoderCache(own, cross)}
        logits = self.body(decoder_input_ids=ids, attention_mask=mask, use_cache=True, **known)[0]
        layers = zip(own.layers, cross.layers, strict=True)
        return logits, *(rows for pair in layers for layer in pair for rows in (layer.keys, layer.values))


def traced(module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str], axes: Mapping[str, Any]) -> Any:
    file, open_axes = io.BytesIO(), {name: {0: "batch_size"} | axes.get(name, {}) for name in inputs}
    names = {"input_names": list(inputs), "output_names": list(outputs), "dynamic_axes": open_axes}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), tuple(inputs.values()), file, **names, opset_version=17, dynamo=False)
    return onnx.load_from_string(file.getvalue())


def merged(first: Any, later: Any) -> Any:
    """One If, which `use_cache_branch` turns from the first step to the later ones."""
    inputs = {port.name: port for model in (first, later) for port in model.graph.input}
    branches = {}
    for name, model in (("else_branch", first), ("then_branch", later)):
        branches[name] = onnx.compose.add_prefix_graph(model.graph, name, rename_inputs=False)
        del branches[name].input[:]
    outputs = [helper.make_tensor_value_info(port.name, onnx.TensorProto.FLOAT, None) for port in first.graph.output]
    choice = helper.make_node("If", ["use_cache_branch"], [port.name for port in outputs], **branches)
    switch = helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1])
    graph = helper.make_graph([choice], "merged", [*inputs.values(), switch], outputs)
    return helper.make_model(graph, ir_version=first.ir_version, opset_imports=first.opset_import)


def export_encoder_decoder(body: nn.Module, inputs: Mapping[str, Tensor], folder: Path) -> None:
    """Writes encoder_model.onnx for inputs like these, and decoder_model_merged.onnx."""
    encoder, step = Encoder(body.eval().requires_grad_(False)), DecoderStep(body)
    axes = {name: {1: HEARD} for name, value in inputs.items() if value.ndim == 2}
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(traced(encoder, inputs, ["last_hidden_state"], axes), folder / "encoder_model.onnx")

    hidden = encoder(*inputs.values())
    given = {"encoder_attention_mask": torch.ones(hidden.shape[:2]).long(), "input_ids": torch.tensor([[1, 2, 3]])}
    given |= {"encoder_hidden_states": hidden}
    rows = step(*given.values())[1:]
    stems = [f"{index // 4}.{CACHES[index % 4]}" for index in range(len(rows))]
    past = {f"past_key_values.{stem}": value for stem, value in zip(stems, rows, strict=True)}
    axes = {name: {1: HEARD} for name in given} | {"input_ids": {1: NEW}}
    axes |= {name: {2: PAST if ".decoder." in name else HEARD} for name in past}
    outputs = ["logits", *(f"present.{stem}" for stem in stems)]
    first, later = (traced(step, each, outputs, axes) for each in (given, given | past))
    onnx.save(merged(first, later), folder / "decoder_model_merged.onnx")
