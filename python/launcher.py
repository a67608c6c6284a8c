#!/usr/bin/env python3
"""Installed under the name of each program, which it finds in the package without importing that."""

import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

package = find_spec("circlet")
if package is None or package.origin is None:
    sys.exit(f"{sys.argv[0]}: {sys.executable} does not have the package circlet")
# Python ignores these, and the program would inherit that.
for number in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(number, signal.SIG_DFL)
os.execv(Path(package.origin).with_name(Path(__file__).resolve().name), sys.argv)
