"""Our TFLite file beside onnx2tf's, on LiteRT. Our inputs and outputs get the layouts that onnx2tf chose."""

import hashlib
import os
import shutil
import subprocess
import venv
from functools import partial
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from bench.contenders import ROOT, Job, channels_last, convert, on_litert, run
from bench.contest import Goal, Result, Series, Setting, compare, take_turns
from bench.networks import NETWORKS, model_file, stored_job

PEER = ROOT / "build" / "onnx2tf"
# onnx2tf downloads sample images unless a file of this name is in its working folder.
SAMPLES = "calibration_image_sample_data_20x128x128x3_float32.npy"


def by_onnx2tf(source: Path, folder: Path) -> Path:
    """It takes many minutes, so the file is kept."""
    with source.open("rb") as file:
        kept = ROOT / "build" / "networks" / f"onnx2tf-{hashlib.file_digest(file, 'sha256').hexdigest()[:16]}.tflite"
    if kept.exists():
        return kept
    if not (PEER / "bin/onnx2tf").exists():
        venv.create(PEER, with_pip=True)
        run(PEER / "bin/pip", "install", "--quiet", "--requirement", ROOT / "bench/requirements-onnx2tf.txt")
    np.save(folder / SAMPLES, np.random.default_rng(0).random((20, 128, 128, 3), np.float32))
    shutil.copy(source, folder / "peer.onnx")  # It simplifies the model in place.
    environment = os.environ | {"PATH": f"{PEER / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    # Otherwise Erf becomes an operator of TensorFlow, which LiteRT lacks.
    command = ["onnx2tf", "-i", "peer.onnx", "-n", "--replace_to_pseudo_operators", "Erf"]
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    kept.parent.mkdir(exist_ok=True)
    shutil.move(folder / "saved_model" / "peer_float32.tflite", kept)
    return kept


def for_litert(name: str, setting: Setting) -> list[Result]:
    source, converted = model_file(name, setting.models), setting.scratch / "model.tflite"
    stored, peer = stored_job(source), by_onnx2tf(source, setting.scratch)
    is_turned = tuple(Interpreter(str(peer)).get_output_details()[0]["shape"]) != stored.answer.shape
    convert(source, converted, "--nchw_to_nhwc_input_shape", *["--nchw_to_nhwc_output_shape"] * is_turned)
    job = Job([channels_last(x) for x in stored.inputs], channels_last(stored.answer) if is_turned else stored.answer)
    contenders = [on_litert(converted, job), on_litert(peer, job)]
    ours, theirs = take_turns(contenders, setting.rounds)
    return [compare(f"{NETWORKS[name].title} on LiteRT", "onnx2tf's file", ours, theirs, Goal(1))]


SERIES = [
    Series(
        {f"litert/{name}": partial(for_litert, name) for name in ("vit_base", "resnet50", "sd_vae_decoder")},
        "Geometric mean on LiteRT",
        Goal(1.15),
    )
]
