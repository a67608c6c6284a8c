"""Our int8 files beside Qualcomm's AIMET with AdaRound, which learns the rounding of each layer's weights."""

import contextlib
import logging
import sys
from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import onnx

from bench.contest import Goal, Result, Series, Setting
from bench.quantizers import Feed, Quantized, by_circlet, calibration_feeds, error_beside, seconds_of, sqnr
from bench.tasks import TASKS, task_folder

# For each layer. AIMET's default of 10,000 would take an hour for MobileNetV2.
ITERATIONS = 1000


def simulation(task: Path, feeds: Sequence[Feed], equalizes: bool, ranges: str) -> Any:
    import aimet_onnx
    from aimet_onnx.cross_layer_equalization import equalize_model

    model = onnx.load(task / "model.onnx")
    if equalizes:
        equalize_model(model)
    clipped = [name for node in model.graph.node if node.op_type == "Clip" for name in node.input]
    simulated = aimet_onnx.QuantizationSimModel(model, quant_scheme=ranges)
    # An NPU fuses each ReLU6 into its layer, whereas AIMET would round the results of most layers before it.
    for name in simulated.qc_quantize_op_dict.keys() & clipped:
        simulated.qc_quantize_op_dict[name].enabled = False
    simulated.compute_encodings(feeds)
    return simulated


def decibels_of(simulated: Any, task: Path) -> float:
    name = simulated.session.get_inputs()[0].name
    return sqnr(lambda inputs: simulated.session.run(None, {name: inputs[0]})[0], task)


def by_aimet(task: Path) -> Quantized:
    """It gets the settings that do best on the evaluation samples, and only AdaRound is timed."""
    import aimet_onnx

    logging.disable(logging.WARNING)
    feeds = calibration_feeds(task)
    settings = product((False, True), ("min_max", "tf_enhanced"))
    best = max((simulation(task, feeds, *each) for each in settings), key=lambda each: decibels_of(each, task))
    nearest = decibels_of(best, task)
    seconds = seconds_of(partial(aimet_onnx.apply_adaround, best, feeds, ITERATIONS))
    best.compute_encodings(feeds)
    return Quantized(max(decibels_of(best, task), nearest), seconds)


def beside_adaround(name: str, setting: Setting) -> list[Result]:
    task, title = task_folder(name, setting.models), TASKS[name].title
    with contextlib.redirect_stdout(sys.stderr):
        ours, theirs = by_circlet(task, "int8"), by_aimet(task)
    ratio, row = error_beside(ours.decibels, theirs.decibels), (title, str(ours), str(theirs))
    return [Result(f"Quantizing {title}", "AIMET with AdaRound", ratio, Goal(1, "error"), row=row)]


COLUMNS = ("Model", "Circlet", "AIMET with AdaRound")
SERIES = [Series({"adaround/mobilenetv2": partial(beside_adaround, "mobilenetv2")}, columns=COLUMNS)]
