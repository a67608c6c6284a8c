"""Steps a model that was converted with kv_cache."""

from collections.abc import Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike, NDArray

from . import _core
from ._arrays import packed, unpacked
from ._commands import Model


class Decoder:
    """Holds the cache of a fixed-size decoder, and feeds it tokens.

    `inputs` are those that stay the same in each step, such as an encoder's results.
    """

    __module__ = "circlet"

    def __init__(self, model: Model, inputs: Mapping[str, ArrayLike] | None = None, *, threads: int = 1) -> None:
        arrays = {name: packed(name, value, None) for name, value in (inputs or {}).items()}
        self._core = _core.Decoder(model._core, arrays, threads)

    @property
    def capacity(self) -> int:
        """How many tokens the cache holds."""
        return self._core.capacity

    @property
    def position(self) -> int:
        """How many it has seen. Set it back to forget the later ones."""
        return self._core.position

    @position.setter
    def position(self, position: int) -> None:
        self._core.position = int(position)

    def feed(self, tokens: Iterable[int]) -> NDArray[Any]:
        """Appends the tokens, by the steps that suit their number, and returns a row of logits for each."""
        return unpacked("logits", *self._core.feed([int(token) for token in tokens]))
