"""Converts ONNX models to Circle, rewrites them for NPUs, and checks that the values held.

Options are the flags of the command lines without their dashes, which `onnx2circle --help-all` lists.
"""

from ._commands import Model, Port, Signature, compile_file, convert, load, value_test
from ._core import version as _version
from ._decoder import Decoder
from ._errors import Error, Notice
from ._reports import Report, ValueTestResult

__all__ = [
    "Decoder",
    "Error",
    "Model",
    "Notice",
    "Port",
    "Report",
    "Signature",
    "ValueTestResult",
    "compile_file",
    "convert",
    "load",
    "value_test",
]
__version__ = _version()
