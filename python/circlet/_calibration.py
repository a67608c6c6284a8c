"""Calibration samples from any iterable. The quantizer reads them twice, so they go to files, one at a time."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ._errors import Error
from ._options import Option, flags_of


@contextlib.contextmanager
def flags_with_samples(options: Mapping[str, Option]) -> Iterator[dict[str, bool | str]]:
    samples: Any = options.get("calibration")
    if samples is None or isinstance(samples, bool | str | os.PathLike):
        yield flags_of(options)
        return
    if isinstance(samples, Mapping):
        raise TypeError("calibration takes an iterable of samples: put a single one in a list")
    with tempfile.TemporaryDirectory(prefix="calibration-") as folder:
        for index, sample in enumerate(samples):
            _save(sample, Path(folder, f"sample {index}.npz"))
        if not any(Path(folder).iterdir()):
            raise Error("calibration: the iterable gives no sample")
        yield flags_of({**options, "calibration": folder})


def _save(sample: Any, path: Path) -> None:
    """A sample is a dict of arrays by input, a tuple or list of them in the inputs' order, or the only one."""
    if isinstance(sample, Mapping):
        arrays: dict[str, Any] = {name: np.asarray(value) for name, value in sample.items()}
        np.savez(path, **arrays)
    else:
        np.savez(path, *map(np.asarray, sample if isinstance(sample, tuple | list) else [sample]))
