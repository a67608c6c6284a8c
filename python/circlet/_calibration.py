"""Calibration samples from any iterable, in a form that the quantizer can read more than once."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from ._arrays import Packed, packed
from ._options import Option, flags_of

Samples = tuple[int, Callable[[int], dict[str, Packed]]]


def flags_and_samples(options: Mapping[str, Option]) -> tuple[dict[str, bool | str], Samples | None]:
    samples: Any = options.get("calibration")
    if samples is None or isinstance(samples, bool | str | os.PathLike):
        return flags_of(options), None
    if isinstance(samples, Mapping):
        samples = [samples]
    flags = flags_of({**options, "calibration": None})
    if _is_indexed(samples):
        return flags, (len(samples), lambda index: _arrays_of(samples[index]))
    held = [_copy_of(_arrays_of(sample)) for sample in samples]
    return flags, (len(held), held.__getitem__)


def _is_indexed(samples: object) -> bool:
    """A data set of PyTorch has only a length and items. Any other iterable may give its samples only once."""
    if isinstance(samples, Iterable):
        return isinstance(samples, Sequence | np.ndarray)
    return isinstance(samples, Sized)


def _arrays_of(sample: Any) -> dict[str, Packed]:
    """A sample is a dict of arrays by input, a tuple or list of them in the inputs' order, or the only one."""
    if not isinstance(sample, Mapping):
        values = sample if isinstance(sample, tuple | list) else [sample]
        sample = {f"arr_{position}": value for position, value in enumerate(values)}
    return {str(name): _packed(name, value) for name, value in sample.items()}


def _packed(name: str, value: Any) -> Packed:
    """What holds no numbers is an error only if the model takes it."""
    array = np.asarray(value)
    return ("object", (), np.empty(0, np.uint8)) if array.dtype.hasobject else packed(name, array, None)


def _copy_of(arrays: dict[str, Packed]) -> dict[str, Packed]:
    """A generator may reuse its buffers."""
    return {name: (dtype, shape, data.copy()) for name, (dtype, shape, data) in arrays.items()}
