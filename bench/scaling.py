"""What the quantizer costs: in passes of ONNX Runtime over the samples, in memory, and as a model gets deeper."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from bench.contenders import BIN, Array, run
from bench.contest import Goal, Result, Series, Setting
from bench.quantizers import calibration_feeds, layout_flags, seconds_of
from bench.tasks import TASKS, task_folder

COLUMNS = ("Model", "One pass", "Circlet", "Its goal", "Peak memory", "Its goal")


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def cost_of_quantizing(source: Path, samples: Path, scratch: Path, *flags: str) -> Cost:
    timer = ["/usr/bin/time", "--format=%U %S %M", f"--output={scratch / 'usage'}"]
    request = ["--target=ethos-u85", "--quantize=int8", f"--calibration={samples}", "--mute_warnings", *flags]
    run(*timer, BIN / "onnx2circle", *request, source, scratch / "model.tflite")
    user, system, kibibytes = map(float, (scratch / "usage").read_text().split())
    return Cost(user + system, kibibytes * 1024 / 1e6)


def beside_a_pass(name: str, setting: Setting) -> list[Result]:
    task, title = task_folder(name, setting.models), TASKS[name].title
    source, feeds, options = task / "model.onnx", calibration_feeds(task), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(source, options)
    one_pass = min(seconds_of(lambda: [session.run(None, feed) for feed in feeds]) for _ in range(2))
    ours = cost_of_quantizing(source, task / "calibration", setting.scratch, *layout_flags(task))
    goal = Cost(6 * one_pass + 3, 3 * source.stat().st_size / 1e6 + 200)
    times = (f"{seconds:.1f} s" for seconds in (one_pass, ours.seconds, goal.seconds))
    row = (title, *times, f"{ours.megabytes:.0f} MB", f"{goal.megabytes:.0f} MB")
    return [
        Result(f"Quantizing {title}", "6 passes and 3 s", ours.seconds / goal.seconds, Goal(1, "time"), row=row),
        Result(f"Quantizing {title}", "3 sources and 200 MB", ours.megabytes / goal.megabytes, Goal(1, "memory")),
    ]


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
        seconds.append(cost_of_quantizing(source, samples, setting.scratch).seconds)
    detail = f"{seconds[0]:.1f} s and {seconds[1]:.2f} s"
    return [Result("Quantizing 400 residual blocks", "40 of them", seconds[0] / seconds[1], Goal(14, "time"), detail)]


CONTESTS = {f"scaling/{name}": partial(beside_a_pass, name) for name in ("resnet18", "minilm", "dinov2_small")}
SERIES = [Series({**CONTESTS, "scaling/depth": by_depth}, columns=COLUMNS)]
