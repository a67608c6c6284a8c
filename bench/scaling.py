"""What the quantizer costs: in passes of ONNX Runtime over the samples, in memory, and as a model gets deeper."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper

from bench.contenders import BIN, ROOT, Array, run
from bench.contest import Goal, Result, Series, Setting
from bench.networks import stored_tensors
from bench.quantizers import by_nncf, by_peer, calibration_feeds, layout_flags, seconds_of
from bench.tasks import TASKS, from_transformers, manual_sentences, task_folder
from res.make_decoder import export_decoder

INT8 = ("--target=ethos-u85", "--quantize=int8")
DECODER = "HuggingFaceTB/SmolLM2-360M-Instruct"
COLUMNS = ("Model", "One pass", "Circlet", "Its goal", "NNCF", "Peak memory", "Its goal")


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def cost_of_quantizing(source: Path, samples: Path, scratch: Path, *flags: str) -> Cost:
    timer = ["/usr/bin/time", "--format=%U %S %M", f"--output={scratch / 'usage'}"]
    run(*timer, BIN / "onnx2circle", f"--calibration={samples}", "--mute_warnings", *flags, source, scratch / "result")
    user, system, kibibytes = map(float, (scratch / "usage").read_text().split())
    return Cost(user + system, kibibytes * 1024 / 1e6)


def memory_result(title: str, source: Path, ours: Cost, times: Sequence[float | None]) -> Result:
    bound = 3 * source.stat().st_size / 1e6 + 200
    row = (title, *(f"{each:.1f} s" if each else "" for each in times), f"{ours.megabytes:.0f} MB", f"{bound:.0f} MB")
    return Result(f"Quantizing {title}", "3 sources and 200 MB", ours.megabytes / bound, Goal(1, "memory"), row=row)


def beside_a_pass(name: str, setting: Setting) -> list[Result]:
    task, title = task_folder(name, setting.models), TASKS[name].title
    source, feeds, options = task / "model.onnx", calibration_feeds(task), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(source, options)
    session.run(None, feeds[0])

    def time_of_a_pass() -> float:
        return seconds_of(lambda: [session.run(None, feed) for feed in feeds])

    before = time_of_a_pass()
    ours = cost_of_quantizing(source, task / "calibration", setting.scratch, *INT8, *layout_flags(task))
    one_pass, peer = (before + time_of_a_pass()) / 2, by_peer(task, by_nncf).seconds
    goal = 6 * one_pass + 3
    return [
        Result(f"Quantizing {title}", "6 passes and 3 s", ours.seconds / goal, Goal(1, "time")),
        Result(f"Quantizing {title}", "NNCF", ours.seconds / peer, Goal(1, "time")),
        memory_result(title, source, ours, (one_pass, ours.seconds, goal, peer)),
    ]


def memory_for(title: str, task: Path, scratch: Path, *flags: str) -> list[Result]:
    ours = cost_of_quantizing(task / "model.onnx", task / "calibration", scratch, *flags)
    return [memory_result(title, task / "model.onnx", ours, (None, ours.seconds, None, None))]


def vae_decoder(setting: Setting) -> list[Result]:
    task = task_folder("sd_vae", setting.models)
    return memory_for(TASKS["sd_vae"].title, task, setting.scratch, "--target=npu", "--quantize=uint8")


def large_decoder(setting: Setting) -> list[Result]:
    """It is calibrated on 16 texts of 192 tokens, with empty caches."""
    from transformers import AutoTokenizer

    task = (setting.models or ROOT / "build" / "networks") / "trained_smollm2_360m"
    if not (task / "calibration").exists():
        export_decoder(from_transformers(DECODER, "AutoModelForCausalLM").float(), torch.arange(8)[None], task)
        caches = stored_tensors(task / "test_data_set_0", "input")[3:]
        tokens = AutoTokenizer.from_pretrained(DECODER)(" ".join(manual_sentences())).input_ids
        for number, text in enumerate(np.reshape(tokens[: 16 * 192], (16, 1, 192))):
            (sample := task / "calibration" / f"test_data_set_{number}").mkdir(parents=True)
            for position, array in enumerate([text, np.ones_like(text), np.arange(192)[None], *caches]):
                onnx.save_tensor(numpy_helper.from_array(array), sample / f"input_{position}.pb")
    flags = ("--target=ethos-u85", "--quantize=int16", "--kv_cache=256", "--tokens=1,32")
    return memory_for("SmolLM2-360M", task, setting.scratch, *flags)


def residual_blocks(count: int) -> onnx.ModelProto:
    rng, nodes = np.random.default_rng(0), []
    constants: dict[str, Array] = {"ones": np.ones(32, np.float32)}
    for i in range(count):
        constants |= {f"{name}{i}": rng.standard_normal((32, 32), np.float32) / 12 for name in ("up", "down")}
        nodes += [
            helper.make_node("LayerNormalization", [f"x{i}", "ones"], [f"normal{i}"]),
            helper.make_node("MatMul", [f"normal{i}", f"up{i}"], [f"hidden{i}"]),
            helper.make_node("Relu", [f"hidden{i}"], [f"active{i}"]),
            helper.make_node("MatMul", [f"active{i}", f"down{i}"], [f"change{i}"]),
            helper.make_node("Add", [f"x{i}", f"change{i}"], [f"x{i + 1}"]),
        ]
    first, last = (helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, (1, 16, 32)) for i in (0, count))
    weights = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "blocks", [first], [last], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def by_depth(setting: Setting) -> list[Result]:
    samples, source, seconds = setting.scratch / "samples.npy", setting.scratch / "model.onnx", []
    np.save(samples, np.random.default_rng(1).standard_normal((32, 16, 32), np.float32))
    for count in (400, 40):
        onnx.save(residual_blocks(count), source)
        seconds.append(cost_of_quantizing(source, samples, setting.scratch, *INT8).seconds)
    detail = f"{seconds[0]:.1f} s and {seconds[1]:.2f} s"
    return [Result("Quantizing 400 residual blocks", "40 of them", seconds[0] / seconds[1], Goal(14, "time"), detail)]


CONTESTS: dict[str, Callable[[Setting], list[Result]]] = {
    **{name: partial(beside_a_pass, name) for name in ("resnet18", "minilm", "dinov2_small", "vit_base")},
    "sd_vae": vae_decoder,
    "smollm2_360m": large_decoder,
    "depth": by_depth,
}
SERIES = [Series({f"scaling/{name}": contest for name, contest in CONTESTS.items()}, columns=COLUMNS)]
