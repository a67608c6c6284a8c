"""Circlet's programs."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[3]


def call_tool(name, *arguments):
    """Whatever its status, and with the bytes that it printed."""
    return subprocess.run([ROOT / "build/bin" / name, *arguments], capture_output=True, timeout=120)


def run_tool(name, *arguments):
    """Returns what the program printed, and fails the test unless it succeeds."""
    done = call_tool(name, *arguments)
    assert done.returncode == 0, f"{name} exited with {done.returncode}:\n{(done.stdout + done.stderr).decode()}"
    return done.stdout.decode()


def convert(model, folder, flags="", *, two_steps=False, name="model.circle"):
    """Writes a file into `folder`. With `two_steps` the flags go to circle2circle."""
    result = folder / name
    if two_steps:
        run_tool("onnx2circle", model, folder / "plain.circle")
        run_tool("circle2circle", *flags.split(), folder / "plain.circle", result)
    else:
        run_tool("onnx2circle", *flags.split(), model, result)
    return result
