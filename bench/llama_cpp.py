"""A Llama of Hugging Face as llama.cpp's own programs quantize and run it."""

import json
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from bench.contenders import Array


def call(program: str, *arguments: object) -> None:
    if not shutil.which(program):
        raise SystemExit(f"{program} is not on the PATH: install llama.cpp, which conda-forge has")
    subprocess.run([program, *map(str, arguments)], check=True, capture_output=True)


def write_gguf(model: Any, tokenizer: Any, path: Path) -> None:
    """In float32. The package has no converter, and the divergence of this file shows that it is right."""
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    vocabulary = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(range(config.vocab_size)))
    writer.add_token_merges([" ".join(pair) for pair in vocabulary["merges"]])
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        weights = parameter.detach().numpy()
        # llama.cpp rotates neighbours, and Hugging Face the two halves of a head.
        if "q_proj" in name or "k_proj" in name:
            halves = weights.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def importance_matrix(model: Path, texts: Sequence[str], length: int) -> Path:
    prose, matrix = model.with_suffix(".txt"), model.with_name("imatrix.gguf")
    prose.write_text("\n\n".join(texts))
    call("llama-imatrix", "--model", model, "--file", prose, "--ctx-size", length, "--no-ppl", "--output", matrix)
    return matrix


def quantized(model: Path, matrix: Path, kind: str) -> Path:
    call("llama-quantize", "--imatrix", matrix, model, result := model.with_name(f"{kind}.gguf"), kind)
    return result


def logits(model: Path, text: str, tokens: Array) -> Array:
    call("llama-results", "--model", model, "--prompt", text, "--output", results := model.with_suffix(".results"))
    found = {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(results).tensors}
    if not np.array_equal(found["tokens"].ravel(), tokens):
        raise AssertionError("llama.cpp has cut the text into other tokens")
    return found["logits"].reshape(len(tokens), -1)
