"""Quantized models on one thread: in our interpreter, and in ONNX Runtime from the file that its own tools made."""

import logging
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime.quantization import QuantType

from bench.contenders import Job, circle_interpreter, convert, onnx_runtime, session_options, timed
from bench.contest import Goal, Result, Series, Setting, compare, take_turns
from bench.networks import NETWORKS, model_file, smollm2_file, stored_job, stored_tensors
from bench.quantizers import by_onnx_runtime

CACHE, POSITION = 256, 128
# Two runtimes round differently, and that grows from layer to layer. The tests hold our kernels to LiteRT's.
QUANTIZED_TOLERANCE = 0.2


def in_8_bits(name: str, setting: Setting) -> list[Result]:
    source, quantized = model_file(name, setting.models), setting.scratch / "qdq.onnx"
    job = stored_job(source)
    feed = {port.name: array for port, array in zip(onnx.load(source).graph.input, job.inputs, strict=True)}
    # ONNX Runtime's fastest form on x86. It would ruin a transformer's masks and norms, so those stay float.
    only_layers = {"op_types_to_quantize": ["MatMul"]} if len(feed) > 1 else {}
    by_onnx_runtime(source, [feed], quantized, activation_type=QuantType.QUInt8, **only_layers)
    answer = onnxruntime.InferenceSession(quantized, session_options()).run(None, feed)[0]
    job = Job(job.inputs, answer, QUANTIZED_TOLERANCE)
    convert(quantized, converted := setting.scratch / "model.circle", "--mute_warnings")
    ours, theirs = take_turns([circle_interpreter(converted, job), onnx_runtime(quantized, job)], setting.rounds)
    return [compare(f"{NETWORKS[name].title} in int8", "ONNX Runtime", ours, theirs, Goal(1))]


def with_4_bit_weights(source: Path, result: Path) -> onnxruntime.InferenceSession:
    """ONNX Runtime's fastest form, on one thread."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    logging.disable(logging.WARNING)
    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    quantizer.model.save_model_to_file(str(result))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(result, options)


def in_4_bits(setting: Setting) -> list[Result]:
    source, quantized = smollm2_file(setting.models), setting.scratch / "nbits.onnx"
    session = with_4_bit_weights(source, quantized)

    rng, token = np.random.default_rng(0), np.array([[7]])
    empty = stored_tensors(source.parent / "test_data_set_0", "input")[3:]
    caches = [rng.standard_normal((1, rows.shape[1], CACHE, rows.shape[3]), np.float32) for rows in empty]
    inputs = [token, np.ones((1, POSITION + 1), np.int64), np.array([[POSITION]])]
    inputs += [np.ascontiguousarray(cache[:, :, :POSITION]) for cache in caches]
    step = partial(session.run, None, {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)})
    job = Job([token, np.array([POSITION], np.int32), *caches], step()[0], QUANTIZED_TOLERANCE)

    convert(
        quantized,
        converted := setting.scratch / "model.circle",
        "--target=onert",
        f"--kv_cache={CACHE}",
        "--mute_warnings",
    )
    ours, theirs = take_turns([circle_interpreter(converted, job), timed(step)], setting.rounds)
    return [compare("A token of SmolLM2-135M with 4-bit weights", "ONNX Runtime", ours, theirs, Goal(1))]


SERIES = [
    Series({f"int8/{name}": partial(in_8_bits, name) for name in ("resnet50", "minilm")} | {"int4/smollm2": in_4_bits})
]
