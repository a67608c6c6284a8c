"""Python's values, formatted as the command lines want them."""

import os
from collections.abc import Callable, Iterable, Mapping, Sized
from typing import Any

import numpy as np

from ._errors import Error

FilePath = str | os.PathLike[str]
Option = bool | float | FilePath | Iterable[object] | Sized | Callable[[Any], object] | None


def text_of(path: FilePath) -> str:
    text = os.fsdecode(path)
    if "\0" in text:
        raise Error(f"{text!r} holds a null character")
    return text


def flags_of(options: Mapping[str, Option]) -> dict[str, bool | str]:
    return {name: _flag(value) for name, value in options.items()}


def _flag(value: object) -> bool | str:
    if value is None or isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, str | os.PathLike):
        return text_of(value) or False
    if isinstance(value, Mapping):
        return _flag([_entry(name, entry) for name, entry in value.items()])
    if isinstance(value, Iterable):
        return _flag(",".join(map(str, value)))
    return str(value)


def _entry(name: object, value: object) -> str:
    """A shape for --input_shapes, or a dimension for --dim."""
    return f"{name}[{','.join(map(str, value))}]" if isinstance(value, Iterable) else f"{name}={value}"
