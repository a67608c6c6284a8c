"""Accuracy and cycles on Arm's Ethos-U85: our files beside those of Google's ai-edge-quantizer."""

import contextlib
import csv
import json
import sys
import warnings
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from bench.contenders import BIN, channels_last, convert, run
from bench.contest import Goal, Result, Series, Setting
from bench.quantizers import (
    by_circlet,
    by_onnx_runtime,
    by_peer,
    calibration_feeds,
    error_beside,
    in_litert,
    layout_flags,
    sqnr,
)
from bench.tasks import TASKS, task_folder

MULTIPLIERS = 256
PEER = "ai-edge-quantizer"
COLUMNS = (
    "Model",
    "Circlet, int8",
    "Circlet, int16",
    PEER,
    "NPU parts/CPU operators",
    "Circlet's estimates",
    "Limit",
    "ONNX Runtime",
)
OPERATOR_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}


@dataclass(frozen=True)
class OnNpu:
    decibels: float
    cycles: float  # Without the CPU's operators.
    parts: int
    on_cpu: Counter[str]

    def __str__(self) -> str:
        rest = "".join(f" + {count} {name}" for name, count in self.on_cpu.most_common())
        return f"{self.decibels:.1f} dB, {millions(self.cycles)}{rest}{' on the CPU' if rest else ''}"


def millions(cycles: float) -> str:
    return f"{cycles / 1e6:.1f} M"


def by_vela(path: Path, decibels: float) -> OnNpu:
    folder, accelerator = path.with_suffix(""), f"ethos-u85-{MULTIPLIERS}"
    run(sys.executable, "-m", "ethosu.vela", f"--accelerator-config={accelerator}", f"--output-dir={folder}", path)
    (summary,) = csv.DictReader(next(folder.glob("*_summary_*.csv")).read_text().splitlines())
    model = schema.ModelT.InitFromPackedBuf(next(folder.glob("*_vela.tflite")).read_bytes())
    names = [
        code.customCode.decode()
        if code.customCode
        else OPERATOR_NAMES[max(code.builtinCode, code.deprecatedBuiltinCode)]
        for code in model.operatorCodes
    ]
    operators = Counter(names[operator.opcodeIndex] for operator in model.subgraphs[0].operators)
    parts = operators.pop("ethos-u", 0)
    return OnNpu(decibels, float(summary["cycles_total"]), parts, operators)


def by_edge_quantizer(task: Path, in_float: Path, result: Path) -> None:
    from ai_edge_quantizer import quantizer, recipe

    session = Interpreter(str(in_float))
    (signature,) = session.get_signature_list()
    types = {port["name"]: port["dtype"] for port in session.get_input_details()}
    feeds = [
        {name: channels_last(x).astype(types[name]) for name, x in feed.items()} for feed in calibration_feeds(task)
    ]
    peer = quantizer.Quantizer(str(in_float), recipe.static_wi8_ai8())
    with contextlib.redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):
        ranges = peer.calibrate({signature: feeds}, num_threads=1)
        result.write_bytes(peer.quantize(ranges, enable_progress_report=False).quantized_model)


def inspected(path: Path) -> Any:
    return json.loads(run(BIN / "circle-inspect", "--json", "--target=ethos-u85", path))


def on_ethos(name: str, setting: Setting) -> list[Result]:
    task, title = task_folder(name, setting.models), TASKS[name].title
    files, estimates = [], []
    for kind in ("int8", "int16"):
        quantized, path = by_circlet(task, kind), setting.scratch / f"{kind}.tflite"
        path.write_bytes(quantized.content)
        files.append(by_vela(path, quantized.decibels))
        estimates.append(inspected(path)["cycles"]["total"])

    in_float, path = setting.scratch / "float.tflite", setting.scratch / "peer.tflite"
    # A mask of -3.4e38 would take all of the peer's 8 bits, and the NPU has no int64.
    flags = ["--target=litert", "--mask_value=-30", "--io_type=int32", "--mute_warnings", *layout_flags(task)]
    convert(task / "model.onnx", in_float, *flags)
    by_edge_quantizer(task, in_float, path)
    files.append(by_vela(path, sqnr(in_litert(path.read_bytes()), task)))

    row = (
        title,
        *map(str, files),
        ", ".join(f"{file.parts}/{file.on_cpu.total()}" for file in files),
        ", ".join(map(millions, estimates)),
        millions(inspected(in_float)["multiply_adds"] / MULTIPLIERS),
        f"{by_peer(task, by_onnx_runtime).decibels:.1f} dB",
    )
    ours, theirs, what = files[0], files[-1], f"{title} on the Ethos-U85"
    detail = f"{ours}, and {theirs}"
    results = [Result(what, PEER, error_beside(ours.decibels, theirs.decibels), Goal(1, "error"), detail, row)]
    if not (ours.on_cpu or theirs.on_cpu):
        results.append(Result(what, PEER, ours.cycles / theirs.cycles, Goal(1, "cycles")))
    return results


NAMES = [name for name in TASKS if name not in {"yolo_head", "vit_base", "sd_vae"}]
SERIES = [Series({f"ethos/{name}": partial(on_ethos, name) for name in NAMES}, columns=COLUMNS)]
