"""tools/value-test.sh, as a user calls it."""

import shutil
import subprocess

from harness.tools import ROOT


def test_value_test_script_goes_on_after_a_failure(tmp_path):
    (tmp_path / "empty.onnx").touch()
    shutil.copy(ROOT / "res/encoder/model.onnx", tmp_path / "my model.onnx")
    command = [ROOT / "tools/value-test.sh", "--ln_to_instnorm", "empty.onnx", "my model.onnx"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert [line.split(":")[0] for line in done.stdout.splitlines()] == ["FAIL  empty.onnx", "PASS  my model.onnx"]
    assert done.returncode == 1
