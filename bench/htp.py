"""Our QDQ files beside those of ONNX Runtime's recipe for Qualcomm's HTP: the SQNR on the HTP's emulator."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization.execution_providers import qnn as recipe

from bench.contenders import Array, convert
from bench.contest import Goal, Result, Series, Setting
from bench.networks import stored_tensors
from bench.quantizers import Feed, calibration_feeds, error_beside
from bench.tasks import TASKS, task_folder

# An SM8650. The conversions of the ports run on the NPU too.
CHIP = {"soc_model": "57", "htp_arch": "75", "offload_graph_io_quantization": "0"}
SAMPLES = 8  # Each takes the emulator seconds.
KINDS = {"int8": quantization.QuantType.QUInt8, "int16": quantization.QuantType.QUInt16}
COLUMNS = ("Model", "Circlet, int8", "ONNX Runtime, int8", "Circlet, int16", "ONNX Runtime, int16")


@dataclass(frozen=True)
class Emulated:
    decibels: float
    parts: int
    cpu_operators: int

    def __str__(self) -> str:
        is_whole = (self.parts, self.cpu_operators) == (1, 0)
        return f"{self.decibels:.1f} dB" + (
            "" if is_whole else f", in {self.parts} parts and {self.cpu_operators} more"
        )


@cache
def register_provider() -> tuple[str, str]:
    """Returns its name and the path of its back end."""
    import onnxruntime_qnn

    onnxruntime.register_execution_provider_library(onnxruntime_qnn.EP_NAME, onnxruntime_qnn.get_library_path())
    return onnxruntime_qnn.EP_NAME, onnxruntime_qnn.get_qnn_htp_path()


def judged_part(name: str, inputs: Sequence[Array], output: Array) -> Array:
    """Without the padded tokens."""
    return output[inputs[1] == 1] if len(inputs) > 1 else output[:, TASKS[name].first_judged_channel :]


def emulated(path: Path, name: str, task: Path) -> Emulated:
    provider, backend = register_provider()
    options, compiled = onnxruntime.SessionOptions(), path.with_suffix(".compiled.onnx")
    options.intra_op_num_threads = 1
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == provider]
    options.add_provider_for_devices(devices[:1], CHIP | {"backend_path": backend})
    options.add_session_config_entry("ep.context_enable", "1")
    options.add_session_config_entry("ep.context_file_path", str(compiled))
    session = onnxruntime.InferenceSession(path, options)
    signal = noise = 0.0
    for index in range(SAMPLES):
        sample = task / "evaluation" / f"test_data_set_{index}"
        inputs, (answer,) = stored_tensors(sample, "input"), stored_tensors(sample, "output")
        (result,) = session.run(None, {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)})
        signal += np.sum(judged_part(name, inputs, answer) ** 2)
        noise += np.sum(judged_part(name, inputs, result - answer) ** 2)
    counts = Counter(node.op_type for node in onnx.load(compiled).graph.node)
    return Emulated(float(10 * np.log10(signal / noise)), counts.pop("EPContext", 0), counts.total())


def with_finite_masks(model: onnx.ModelProto) -> onnx.ModelProto:
    """A mask of -3e38 would leave the recipe no digit for the scores that it is added to."""
    attributes = (attribute.t for node in model.graph.node for attribute in node.attribute if attribute.HasField("t"))
    for tensor in (*model.graph.initializer, *attributes):
        values = onnx.numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and values.min(initial=0) < -1e30:
            tensor.CopyFrom(onnx.numpy_helper.from_array(np.maximum(values, np.float32(-100)), tensor.name))
    return model


def by_recipe(source: Path, feeds: Sequence[Feed], kind: str, result: Path) -> None:
    class Reader:
        get_next = staticmethod(partial(next, iter(feeds), None))

    logging.disable(logging.WARNING)
    onnx.save(with_finite_masks(onnx.load(source)), result)
    recipe.qnn_preprocess_model(result, result, fuse_layernorm=True)
    # With a scale for each of its factors, a LayerNormalization would be left to the CPU.
    norms = [node for node in onnx.load(result).graph.node if node.op_type == "LayerNormalization"]
    config = recipe.get_qnn_qdq_config(
        result,
        Reader(),
        activation_type=KINDS[kind],
        weight_type=quantization.QuantType.QInt8,
        per_channel=True,
        init_overrides={norm.input[1]: [{"quant_type": quantization.QuantType.QUInt8}] for norm in norms},
    )
    quantization.quantize(result, result, config)


def on_the_htp(name: str, setting: Setting) -> list[Result]:
    task, title = task_folder(name, setting.models), TASKS[name].title
    pairs = {}
    for kind in KINDS:
        ours, theirs = setting.scratch / f"ours.{kind}.onnx", setting.scratch / f"theirs.{kind}.onnx"
        flags = ["--target=htp", f"--quantize={kind}", f"--calibration={task / 'calibration'}", "--mute_warnings"]
        convert(task / "model.onnx", ours, *flags)
        by_recipe(task / "model.onnx", calibration_feeds(task), kind, theirs)
        pairs[kind] = emulated(ours, name, task), emulated(theirs, name, task)
    row = [title, *(str(each) for pair in pairs.values() for each in pair)]
    return [
        Result(
            f"{title} on the HTP, {kind}",
            "ONNX Runtime's recipe",
            error_beside(our.decibels, their.decibels),
            Goal(1, "error"),
            f"{our}, and {their}",
            row if kind == "int8" else (),
        )
        for kind, (our, their) in pairs.items()
    ]


NAMES = ("resnet18", "mobilenetv2", "yolo_head", "dinov2_small", "whisper_encoder", "minilm")
SERIES = [Series({f"htp/{name}": partial(on_the_htp, name) for name in NAMES}, columns=COLUMNS)]
