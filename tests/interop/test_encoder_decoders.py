"""Whisper and T5 in one file each, called by their signatures on LiteRT, beside PyTorch."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from ai_edge_litert import interpreter as litert

from harness.cases import sqnr
from harness.circle_file import CircleFile, TensorType
from harness.tools import call_tool, convert, run_tool
from res.make_encoder_decoder import export_encoder_decoder

TOKENS = {"vocab_size": 64, "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 1, "decoder_start_token_id": 0}
WHISPER = {"d_model": 32, "num_mel_bins": 8, "max_source_positions": 10, "max_target_positions": 16, "init_std": 0.2}
WHISPER |= {f"{side}_{size}": 2 for side in ("encoder", "decoder") for size in ("layers", "attention_heads")}
WHISPER |= {"encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "suppress_tokens": None, "begin_suppress_tokens": None}
T5 = {"d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 2, "num_heads": 2}


@dataclass
class Exported:
    folder: Path
    flags: str
    inputs: dict[str, np.ndarray]
    ids: np.ndarray
    logits: np.ndarray

    def converted(self, folder, flags):
        return convert(self.folder / "decoder_model_merged.onnx", folder, f"{self.flags} {flags}", name="model.tflite")


@pytest.fixture(scope="module", params=["whisper", "t5"])
def exported(request, tmp_path_factory):
    """The last of its 17 samples is not calibrated on. T5's are padded."""
    torch.manual_seed(0)
    folder, ids = tmp_path_factory.mktemp(request.param), torch.randint(2, 64, (17, 1, 12))
    if request.param == "whisper":
        config, kind = transformers.WhisperConfig(**TOKENS, **WHISPER), transformers.AutoModelForSpeechSeq2Seq
        stacks, prefix, flags = {"input_features": torch.randn(17, 1, 8, 20)}, "", ""
    else:
        config, kind = transformers.T5Config(**TOKENS, **T5), transformers.AutoModelForSeq2SeqLM
        mask = (torch.arange(10) < torch.randint(4, 9, (17, 1, 1))).long()
        stacks = {"input_ids": torch.randint(2, 64, (17, 1, 10)), "attention_mask": mask}
        prefix, flags = "encoder_", "--dim encoder_sequence_length=10"
    model, last = kind.from_config(config, attn_implementation="eager"), {k: v[-1] for k, v in stacks.items()}
    export_encoder_decoder(model, last, folder)
    samples = {prefix + name: stack[:-1].numpy() for name, stack in stacks.items()}
    np.savez(folder / "samples.npz", input_ids=ids[:-1].numpy(), **samples)
    logits = model.eval()(**last, decoder_input_ids=ids[-1]).logits.numpy()
    inputs = {prefix + name: value.numpy() for name, value in last.items()}
    return Exported(folder, f"--encoder {folder / 'encoder_model.onnx'} {flags}", inputs, ids[-1].numpy(), logits)


def logits_on_litert(path, case, count):
    """Results and rows are handed on as they come, in whatever type."""
    kernels = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    session = litert.Interpreter(str(path), experimental_op_resolver_type=kernels)
    encode, step = session.get_signature_runner("encode"), session.get_signature_runner(f"tokens_{count}")
    held, ports = {}, step.get_input_details()
    for name, port in encode.get_input_details().items():
        scale, zero = port["quantization"]
        held[name] = (np.round(case.inputs[name] / scale) + zero if scale else case.inputs[name]).astype(port["dtype"])
    held |= {name.replace("present", "past_key_values"): rows for name, rows in encode(**held).items()}
    feed = {name: held.get(name, np.full(port["shape"], 7, port["dtype"])) for name, port in ports.items()}
    (scale, zero), logits = step.get_output_details()["logits"]["quantization"], []
    for start in range(0, case.ids.shape[1], count):
        feed["input_ids"][:], feed["position"][:] = case.ids[:, start : start + count], start
        results = step(**feed)
        logits.append((np.float32(results.pop("logits")) - zero) * (scale or 1))
        for name, rows in results.items():
            feed[name.replace("present", "past_key_values")][:, :, start : start + count] = rows
    return np.concatenate(logits, 1)


def test_each_part_has_a_signature_and_reads_all_its_inputs(exported, tmp_path):
    path = exported.converted(tmp_path, "--kv_cache 16 --tokens 1,4 --verify")
    assert set(litert.Interpreter(str(path)).get_signature_list()) == {"encode", "tokens_1", "tokens_4"}
    for graph in CircleFile(path).model.subgraphs:
        assert set(graph.inputs) <= {index for operator in graph.operators for index in operator.inputs}
    for count in (1, 4):
        np.testing.assert_allclose(logits_on_litert(path, exported, count), exported.logits, atol=1e-4)
    source = exported.folder / "decoder_model_merged.onnx"
    run_tool("value-test", *exported.flags.split(), "--data", exported.folder / "samples.npz", source, path)


def test_both_parts_in_integers(exported, tmp_path):
    flags = f"--target ethos-u85 --kv_cache 16 --quantize int16 --calibration {exported.folder / 'samples.npz'}"
    path = exported.converted(tmp_path, flags)
    types = {tensor.type for graph in CircleFile(path).model.subgraphs for tensor in graph.tensors}
    assert TensorType.FLOAT32 not in types
    assert sqnr(logits_on_litert(path, exported, 1), exported.logits) > 25


def test_both_parts_with_few_bits_of_weights(exported, tmp_path):
    path = exported.converted(tmp_path, f"--kv_cache 16 --weights int8 --calibration {exported.folder / 'samples.npz'}")
    assert all(TensorType.INT8 in {t.type for t in graph.tensors} for graph in CircleFile(path).model.subgraphs)
    assert sqnr(logits_on_litert(path, exported, 1), exported.logits) > 25


def test_what_is_no_such_pair_is_refused(exported, tmp_path):
    def error(flags, source):
        arguments = [*exported.flags.split(), *flags.split(), exported.folder / source, tmp_path / "model.tflite"]
        return call_tool("onnx2circle", *arguments).stderr.decode()

    assert "goes with --kv_cache" in error("", "decoder_model_merged.onnx")
    assert "give the merged decoder" in error("--kv_cache 16", "encoder_model.onnx")
    assert "it runs no encoder" in error("--kv_cache 16 --target litert-lm", "decoder_model_merged.onnx")
    assert not (tmp_path / "model.tflite").exists()
