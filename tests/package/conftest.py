"""These tests start from the wheel that `./dev package` has built."""

import os
import shutil
import subprocess
import sys
import venv

import numpy as np
import onnx.parser
import pytest
from PIL import Image

from harness.tools import ROOT

IMAGE_MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
image (float[1,2,4,4] left, float[1,2,4,4] right) => (float[1,2,4,4] y)
<float[2,2,1,1] w = {1, 2, 3, 4}> {
  sum = Add(left, right)
  y = Conv(sum, w)
}
"""
CAMERA_MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
camera (float[1,3,8,8] picture) => (float[1,2,8,8] y)
<float[2,3,1,1] w = {1, 2, 3, -3, 1, 2}> { y = Conv(picture, w) }
"""


@pytest.fixture(scope="session")
def wheel():
    (path,) = (ROOT / "dist").glob("circlet-*.whl")
    return path


@pytest.fixture(scope="session")
def clean_bin(wheel, tmp_path_factory):
    """The programs of a venv outside the checkout that holds the wheel, NumPy and nothing else."""
    folder = tmp_path_factory.mktemp("clean venv")
    venv.create(folder)
    subprocess.run([sys.executable, "-m", "pip", "--python", folder, "install", "--quiet", wheel], check=True)
    return folder / "bin"


@pytest.fixture
def shell(clean_bin):
    """Runs a script with those programs on the PATH."""
    environment = os.environ | {"PATH": f"{clean_bin}:{os.environ['PATH']}"}

    def run(script, folder, *, status=0):
        command = ["bash", "-euo", "pipefail", "-c", script]
        done = subprocess.run(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    return run


@pytest.fixture(scope="session")
def samples(clean_bin, tmp_path_factory):
    """The files that CONTRIBUTING.md promises to a snippet."""
    folder = tmp_path_factory.mktemp("samples")
    shutil.copy(ROOT / "res/encoder/model.onnx", folder)
    shutil.copytree(ROOT / "res/encoder/test_data_set_0", folder / "data")
    onnx.save(onnx.parser.parse_model(IMAGE_MODEL), folder / "image.onnx")
    onnx.save(onnx.parser.parse_model(CAMERA_MODEL), folder / "camera.onnx")
    (folder / "photos").mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (10, 8, 8, 3), np.uint8)):
        Image.fromarray(pixels).save(folder / f"photos/{number}.png")
    for arguments in (["model.circle"], ["npu.circle", "--target=npu"]):
        subprocess.run([clean_bin / "onnx2circle", "model.onnx", *arguments], cwd=folder, check=True)
    return folder


@pytest.fixture
def clone(tmp_path, shell):
    """A fresh repository of the sources as they are now."""
    folder = tmp_path / "circlet"
    folder.mkdir()
    shell(f"git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t '{folder}'", ROOT)
    shell("git init -q . && git add . && git -c user.name=test -c user.email=test@localhost commit -qm Sources", folder)
    return folder
