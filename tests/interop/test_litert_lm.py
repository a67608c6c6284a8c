"""Files for LiteRT-LM: generated from by that runtime, and stepped on LiteRT, beside PyTorch."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tokenizers
import torch
from ai_edge_litert.interpreter import Interpreter

from harness.cases import normal, stored_case
from harness.tools import ROOT, call_tool, convert, run_tool
from res.make_decoder import export_decoder, seeded_decoder

SAMPLE = ROOT / "res/decoder"
GENERATE = """
import sys, litert_lm
engine = litert_lm.Engine(sys.argv[1], backend=litert_lm.Backend.CPU(thread_count=1), cache_dir=":nocache")
session = engine.create_session(apply_prompt_template=False, max_output_tokens=8)
session.run_prefill([sys.argv[2]])
print(session.run_decode().texts[0])
"""


def test_litert_lm_continues_a_prompt_as_pytorch_does(tmp_path):
    """The prompt fills one long step and a part of the next."""
    sizes = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
    model = seeded_decoder("llama", **sizes, num_attention_heads=4, num_key_value_heads=2, initializer_range=0.3)
    export_decoder(model, torch.arange(8)[None], tmp_path)
    path = convert(tmp_path / "model.onnx", tmp_path, "--target litert-lm --kv_cache 64", name="model.tflite")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{n}.": n for n in range(64)}, "w0."))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    words.save(str(tmp_path / "tokenizer.json"))
    settings = "stop_tokens { token_ids { ids: 0 } } max_num_tokens: 64 llm_model_type { generic_model {} }"
    (tmp_path / "settings.pbtext").write_text(settings)
    parts = "llm_metadata --path settings.pbtext hf_tokenizer --path tokenizer.json"
    parts += f" tflite_model --path {path.name} --model_type prefill_decode output --path model.litertlm"
    subprocess.run([Path(sys.executable).with_name("litert-lm-builder"), *parts.split()], cwd=tmp_path, check=True)

    tokens = list(range(5, 60, 4))
    prompt = words.decode(tokens)
    for _ in range(8):
        tokens.append(int(model(torch.tensor([tokens])).logits[0, -1].argmax()))
    text = subprocess.check_output([sys.executable, "-c", GENERATE, tmp_path / "model.litertlm", prompt], text=True)
    assert "".join(text.split()) == "".join(words.decode(tokens[-8:]).split())


def test_the_signatures_give_whole_caches_and_never_overwrite_a_row(tmp_path):
    case = stored_case(SAMPLE)
    flags = "--target litert-lm --kv_cache 16 --tokens 1,6 --verify"
    session = Interpreter(str(path := convert(case.model, tmp_path, flags, name="model.tflite")))
    prefill, decode = session.get_signature_runner("prefill_6"), session.get_signature_runner("decode")
    ids = np.int32(case.inputs[0])

    def step(runner, caches, first, end):
        return runner(tokens=ids[:, first:end], input_pos=np.arange(first, end, dtype=np.int32), **caches)

    caches = {"kv_cache_k_0": normal(1, 2, 16, 16), "kv_cache_v_0": normal(1, 2, 16, 16)}
    caches = step(prefill, step(prefill, caches, 0, 6), 6, 12)
    for position in range(12, 16):
        caches = step(decode, caches, position, position + 1)
        np.testing.assert_allclose(caches.pop("logits")[0, 0], case.outputs[0][0, position], atol=1e-4)
    np.testing.assert_allclose([caches["kv_cache_k_0"], caches["kv_cache_v_0"]], case.outputs[1:], atol=1e-4)
    with pytest.raises(RuntimeError):
        prefill(tokens=ids[:, :6], input_pos=np.arange(11, 17, dtype=np.int32), **caches)
    run_tool("value-test", case.model, path)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "add --kv_cache"),
        ("--kv_cache 16 --tokens 4", "a step of one token and one for prompts"),
        ("--kv_cache 16 --outputs present.0.key,present.0.value", "the logits first"),
        (f"--kv_cache 16 --quantize int16 --calibration {SAMPLE}", "use --weights"),
    ],
)
def test_what_litert_lm_could_not_drive_is_refused(flags, message, tmp_path):
    done = call_tool("onnx2circle", "--target=litert-lm", *flags.split(), SAMPLE / "model.onnx", tmp_path / "m.tflite")
    assert message in done.stderr.decode()
    assert not (tmp_path / "m.tflite").exists()
