"""A trained depthwise network in integers, beside ONNX Runtime's floats, on pictures that are new to it."""

import numpy as np
import onnxruntime
import pytest

from harness.cases import sqnr
from harness.circle_file import CircleFile
from harness.runtimes import run_circlet, run_tflite
from harness.tools import ROOT, convert
from res.make_mobilenet import pictures

MODEL = ROOT / "res/mobilenet/model.onnx"


@pytest.fixture(scope="module")
def calibration(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibration")
    for index, image in enumerate(pictures(64, seed=1)[0]):
        np.save(folder / f"{index}.npy", image[None])
    return folder


@pytest.fixture(scope="module")
def held_out():
    images, labels = pictures(64, seed=2)
    session = onnxruntime.InferenceSession(MODEL)
    logits = np.concatenate([session.run(None, {"image": image[None]})[0] for image in images])
    assert np.mean(logits.argmax(1) == labels) > 0.9
    return images, logits


# Each bound is about 2 dB below what the quantizer reaches.
@pytest.mark.parametrize(
    ("target", "flags", "least"),
    [
        ("ethos-u85", "int8", 29),
        ("ethos-u85", "int8 --max_int16_share 0", 29),
        ("ethos-u85", "int16", 42),
        ("npu", "uint8", 28.5),
        ("npu", "uint8 --max_int16_share 0", 28.5),
        ("npu", "int16", 67),
    ],
)
def test_a_mobilenet_keeps_its_logits(target, flags, least, calibration, held_out, tmp_path):
    # No outside runtime has the kernels of ONE's scheme.
    name, run = ("q.circle", run_circlet) if target == "npu" else ("q.tflite", run_tflite)
    flags = f"--target {target} --quantize {flags} --calibration {calibration}"
    path = convert(MODEL, tmp_path, f"{flags} --input_type float32 --output_type float32", name=name)
    file = CircleFile(path)
    assert file.operator_counts()["DEPTHWISE_CONV_2D"] >= 4
    assert file.float_operators() == {"QUANTIZE", "DEQUANTIZE"}
    images, logits = held_out
    assert sqnr(np.concatenate([run(path, [image[None]])[0] for image in images]), logits) > least
