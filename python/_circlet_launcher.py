"""Starts the program that a script is named after. It stands outside the package, so that NumPy is not imported."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("circlet") / Path(sys.argv[0]).resolve().name, sys.argv)
