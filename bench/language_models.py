"""Size and divergence of SmolLM2-135M with 4-bit weights, beside llama.cpp and ONNX Runtime.

The four paragraphs of texts.txt were written by a language model, and nothing is calibrated on them.
"""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import onert
import torch
from ai_edge_litert.interpreter import Interpreter

from bench import llama_cpp
from bench.contenders import ROOT, Array, convert
from bench.contest import Goal, Result, Series, Setting, compare, take_turns
from bench.integers import with_4_bit_weights
from res.make_decoder import export_decoder

HUB_NAME, TITLE = "HuggingFaceTB/SmolLM2-135M-Instruct", "SmolLM2-135M with 4-bit weights"
TEXTS = (Path(__file__).parent / "texts.txt").read_text().strip().split("\n\n")
CACHE, SAMPLED_TEXTS, SAMPLED_LENGTH = 256, 16, 192

# The logits of each token of a text.
Reader = Callable[[Array], Array]


@dataclass(frozen=True)
class Entry:
    name: str
    megabytes: float
    divergence: float

    @property
    def row(self) -> tuple[str, ...]:
        return self.name, f"{self.megabytes:.0f} MB", f"{self.divergence:.3f}"


def divergence(exact: Sequence[Array], actual: Sequence[Array]) -> float:
    p, q = (torch.from_numpy(np.concatenate(side)).log_softmax(-1) for side in (exact, actual))
    return float((p.exp() * (p - q)).sum(-1).mean())


def in_steps(step: Callable[[list[Array]], Sequence[Array]], cache_shapes: Sequence[Sequence[int]]) -> Reader:
    def read(tokens: Array) -> Array:
        caches, logits = [np.zeros(shape, np.float32) for shape in cache_shapes], []
        for position, token in enumerate(tokens):
            row, *rows = step([np.array([[token]], np.int64), np.array([position], np.int32), *caches])
            logits.append(row.ravel().copy())
            for cache, new in zip(caches, rows, strict=True):
                cache[:, :, position : position + 1] = new
        return np.stack(logits)

    return read


def on_onert(path: Path) -> Reader:
    session = onert.infer.session(str(path))
    return in_steps(session.infer, [port.dims[: port.rank] for port in session.get_inputs_tensorinfo()[2:]])


def on_litert(path: Path) -> Reader:
    session = Interpreter(str(path), num_threads=1)
    session.allocate_tensors()
    inputs, outputs = session.get_input_details(), session.get_output_details()

    def step(values: list[Array]) -> list[Array]:
        for port, value in zip(inputs, values, strict=True):
            session.set_tensor(port["index"], value)
        session.invoke()
        return [session.get_tensor(port["index"]) for port in outputs]

    return in_steps(step, [port["shape"] for port in inputs[2:]])


def on_onnx_runtime(session: Any) -> Reader:
    names = [port.name for port in session.get_inputs()]

    def read(tokens: Array) -> Array:
        caches = [np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32) for port in session.get_inputs()[3:]]
        logits = []
        for position, token in enumerate(tokens):
            inputs = [np.array([[token]]), np.ones((1, position + 1), np.int64), np.array([[position]]), *caches]
            row, *caches = session.run(None, dict(zip(names, inputs, strict=True)))
            logits.append(row.ravel())
        return np.stack(logits)

    return read


def time_for_a_token(read: Reader, tokens: Array, _runs: int) -> float:
    start = time.process_time()
    read(tokens)
    return (time.process_time() - start) / len(tokens)


def sampled_texts(model: Any, tokenizer: Any) -> list[str]:
    """Of the kind that Circlet samples, so that llama.cpp has the same advantage."""
    torch.manual_seed(0)
    starts = torch.randint(model.config.vocab_size, (SAMPLED_TEXTS, 1))
    lengths = {"min_length": SAMPLED_LENGTH, "max_length": SAMPLED_LENGTH}
    tokens = model.generate(starts, attention_mask=torch.ones_like(starts), do_sample=True, top_k=0, **lengths)
    return list(tokenizer.batch_decode(tokens, skip_special_tokens=True))


@patch.dict(os.environ, NUM_THREADS="1")  # For onert.
def beside_peers(setting: Setting) -> list[Result]:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(HUB_NAME, attn_implementation="eager", dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(HUB_NAME)
    source = (setting.models or ROOT / "build" / "networks") / "trained_smollm2" / "model.onnx"
    if not source.exists():
        export_decoder(model, torch.arange(8)[None], source.parent)
    texts = [np.array(tokenizer(text).input_ids) for text in TEXTS]
    exact = [model.requires_grad_(False)(torch.from_numpy(tokens)[None]).logits[0].numpy() for tokens in texts]

    def entry(name: str, path: Path, read: Reader | None = None) -> Entry:
        logits = list(map(read, texts) if read else map(partial(llama_cpp.logits, path), TEXTS, texts))
        return Entry(name, path.stat().st_size / 1e6, divergence(exact, logits))

    llama_cpp.write_gguf(model, tokenizer, plain := setting.scratch / "plain.gguf")
    if (lost := entry("llama.cpp in float32", plain).divergence) > 1e-3:
        raise AssertionError(f"llama.cpp has a divergence of {lost:.3g} before it quantizes")
    matrix = llama_cpp.importance_matrix(plain, sampled_texts(model, tokenizer), SAMPLED_LENGTH)
    q4_0, q4_k = (entry(f"llama.cpp's {k}", llama_cpp.quantized(plain, matrix, k)) for k in ("Q4_0", "Q4_K_M"))

    def ours(target: str, file: str, opened: Callable[[Path], Reader], *flags: str) -> tuple[Entry, Reader]:
        path = setting.scratch / file
        convert(source, path, f"--target={target}", f"--kv_cache={CACHE}", "--weights=int4", "--mute_warnings", *flags)
        return entry(" ".join([f"Circlet's on {target}", *flags]), path, read := opened(path)), read

    for_onert, onert_reader = ours("onert", "default.circle", on_onert)
    for_litert, _ = ours("litert", "default.tflite", on_litert)
    small, _ = ours("onert", "small.circle", on_onert, "--max_int8_share=0.22")
    peer_reader = on_onnx_runtime(with_4_bit_weights(source, nbits := setting.scratch / "nbits.onnx"))
    peer = entry("ONNX Runtime's MatMulNBits", nbits, peer_reader)

    results, listed = [], set()
    for we, they in ((for_onert, q4_k), (for_litert, q4_k), (small, q4_0), (for_onert, peer)):
        for ratio, unit, each in (
            (we.divergence / they.divergence, "divergence", we),
            (we.megabytes / they.megabytes, "size", they),
        ):
            row = () if each in listed else each.row
            results.append(Result(f"{TITLE}: {we.name}", they.name, ratio, Goal(1, unit), row=row))
            listed.add(each)
    times = take_turns([partial(time_for_a_token, r, texts[0]) for r in (onert_reader, peer_reader)], setting.rounds)
    return [*results, compare(f"A token of {TITLE} on onert", peer.name, times[0], times[1], Goal(1))]


SERIES = [Series({"weights/smollm2": beside_peers}, columns=("File", "Size", "Divergence"))]
