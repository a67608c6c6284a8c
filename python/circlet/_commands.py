"""One function or method for each command line."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._arrays import packed, unpacked
from ._calibration import flags_and_samples
from ._errors import Error, Notice
from ._options import FilePath, Option, flags_of, text_of
from ._reports import Report, ValueTestResult


class Proto(Protocol):
    """An onnx.ModelProto."""

    def SerializeToString(self) -> bytes: ...


Source = FilePath | bytes | bytearray | memoryview | Proto


class Port(NamedTuple):
    """An input or output of a model. A dynamic dimension is -1."""

    name: str
    dtype: str
    shape: tuple[int, ...]


class Signature(NamedTuple):
    """The ports of one graph of a model."""

    inputs: list[Port]
    outputs: list[Port]


class Model:
    """A Circle file, held in memory. It never changes and needs no file, and threads may share it.

    `convert` and `load` make one, and `bytes(model)` is the file.
    """

    __module__ = "circlet"

    def __init__(self, core: _core.Model) -> None:
        if not isinstance(core, _core.Model):
            raise TypeError("a Model comes from circlet.convert or circlet.load")
        self._core = core

    @property
    def inputs(self) -> list[Port]:
        return self._ports("").inputs

    @property
    def outputs(self) -> list[Port]:
        return self._ports("").outputs

    @property
    def signatures(self) -> dict[str, Signature]:
        """The ports of each graph that `run` can run, by the key of its signature."""
        return {key: self._ports(key) for key in self._core.signatures()}

    def _ports(self, signature: str) -> Signature:
        sides = self._core.inputs(signature), self._core.outputs(signature)
        return Signature(*([Port(name, dtype, tuple(shape)) for name, dtype, shape in side] for side in sides))

    @property
    def log(self) -> str:
        """What the tool that made it would have printed, such as the answer to `explain=True`."""
        return self._core.log()

    def optimize(self, **options: Option) -> Model:
        """Returns a new model, rewritten as by circle2circle. This one stays as it is."""
        core = self._core.optimize(*_arguments(options))
        _warn(core.notices())
        return Model(core)

    def run(
        self,
        inputs: Mapping[str, ArrayLike],
        *,
        signature: str = "",
        threads: int = 1,
        reference: bool = False,
        no_fuse: bool = False,
    ) -> dict[str, NDArray[Any]]:
        """Returns the outputs by name, in the model's order. The first run prepares the model for later ones."""
        ports = self._ports(signature)
        dtypes = {port.name: port.dtype for port in ports.inputs}
        if not isinstance(inputs, Mapping) or not all(isinstance(name, str) for name in inputs):
            raise TypeError(f"the inputs go in a dict, by their names: {list(dtypes)}")
        arrays = {name: packed(name, value, dtypes.get(name)) for name, value in inputs.items()}
        outputs = self._core.run(arrays, threads, bool(reference), bool(no_fuse), signature)
        results = zip(ports.outputs, outputs, strict=True)
        return {port.name: unpacked(port.name, port.dtype, shape, data) for port, (shape, data) in results}

    def summary(self) -> Report:
        """What circle-inspect says of it."""
        return Report(*self._core.summary())

    def save(self, path: FilePath) -> None:
        """Writes the file, whole or not at all."""
        self._core.save(text_of(path))

    def __bytes__(self) -> bytes:
        return self._core.to_bytes()

    def __reduce__(self) -> tuple[Callable[[bytes], Model], tuple[bytes]]:
        return load, (bytes(self),)

    def __repr__(self) -> str:
        inputs, outputs = ([port.name for port in ports] for ports in (self.inputs, self.outputs))
        return f"<circlet.Model from {inputs} to {outputs}>"


def convert(onnx: Source, /, **options: Option) -> Model:
    """Converts an ONNX model as onnx2circle does. It is a path, bytes or an onnx.ModelProto."""
    core = _core.convert(_source(onnx), *_arguments(options))
    _warn(core.notices())
    return Model(core)


def compile_file(source: Source | Model, output: FilePath, /, **options: Option) -> str:
    """Runs onnx2circle or circle2circle, whichever the source needs, and returns what it would have printed.

    The weights stream into the file, so a model need not fit in memory.
    """
    log, notices = _core.compile_file(_source(source), text_of(output), *_arguments(options))
    _warn(notices)
    return log


def load(circle: FilePath | bytes | bytearray | memoryview, /) -> Model:
    """Copies a Circle file into memory, from its path or its bytes."""
    return Model(_core.load(_source(circle)))


def value_test(a: Source | Model, b: Source | Model | None = None, /, **options: Option) -> ValueTestResult:
    """Compares two models as value-test does, or one with the outputs stored in `data`."""
    text, figures, notices = _core.value_test(_source(a), None if b is None else _source(b), flags_of(options))
    _warn(notices)
    return ValueTestResult(text, figures)


def _arguments(options: Mapping[str, Option]) -> tuple[_core._Options, _core._Samples]:
    goal = options.get("goal")
    if not callable(goal):
        return flags_and_samples(options)
    flags, samples = flags_and_samples({**options, "goal": None})
    return {**flags, "goal": lambda candidate: _verdict(goal(Model(candidate)))}, samples


def _verdict(answer: object) -> bool:
    """A figure such as an accuracy would count as True."""
    if not isinstance(answer, bool | np.bool_):
        raise TypeError(f"a goal returns True or False, not {type(answer).__name__}")
    return bool(answer)


def _source(source: Source | Model) -> _core.Model | NDArray[np.uint8] | str:
    if isinstance(source, Model):
        return source._core
    if isinstance(source, str | os.PathLike):
        return text_of(source)
    if isinstance(source, bytes | bytearray | memoryview):
        # What another thread could write to is copied, since the readers check a byte once.
        return np.frombuffer(bytes(source), np.uint8)
    if not hasattr(source, "SerializeToString"):
        raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not {type(source).__name__}")
    try:
        return _source(source.SerializeToString())
    except Exception as error:
        raise Error(f"cannot serialize the model ({error}): save one above 2 GiB, and give its path") from error


def _warn(notices: Iterable[str]) -> None:
    for notice in notices:
        warnings.warn(notice, Notice, stacklevel=3)
