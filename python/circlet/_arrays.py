"""Between NumPy and the plain bytes that the library takes and gives."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import Error

Packed = tuple[str, Sequence[int], NDArray[np.uint8]]


def packed(name: str, value: ArrayLike, wanted: str | None) -> Packed:
    """An array keeps its type. Python's own numbers have none, and take the `wanted` one if they fit it."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise Error(f'input "{name}" is no array: {error}') from None
    if array.dtype.hasobject:
        raise Error(f'input "{name}" is no array of numbers')
    if not hasattr(value, "dtype") and array.dtype.kind in "biuf" and wanted in np.sctypeDict:
        array = _fitted(name, array, np.dtype(wanted))
    plain = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    return array.dtype.name, array.shape, plain.reshape(-1).view(np.uint8)


def unpacked(name: str, dtype: str, shape: Sequence[int], data: bytearray) -> NDArray[Any]:
    if dtype not in np.sctypeDict:
        raise Error(f'output "{name}" is {dtype}, which NumPy lacks')
    return np.frombuffer(data, dtype).reshape(shape)


def _fitted(name: str, numbers: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    with np.errstate(all="ignore"):
        fitted = numbers.astype(dtype)
    lost = np.isfinite(fitted) != np.isfinite(numbers) if dtype.kind == "f" else fitted != numbers
    if lost.any():
        raise Error(f'input "{name}" is {dtype}, which cannot hold {numbers[lost].flat[0]}')
    return fitted
