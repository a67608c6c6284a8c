"""Steps a model that was converted with kv_cache."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._commands import Model
from ._errors import Error


class Decoder:
    """Holds the cache of a fixed-size decoder, and feeds it tokens.

    `inputs` are those that stay the same in each step, such as an encoder's results.
    """

    __module__ = "circlet"

    def __init__(self, model: Model, inputs: Mapping[str, ArrayLike] | None = None, *, threads: int = 1) -> None:
        ports = {port.name: port for port in model.inputs}
        pairs = {port.name: port.name.replace("present", "past_key_values", 1) for port in model.outputs}
        self._caches = {present: past for present, past in pairs.items() if past in ports}
        if "position" not in ports or not self._caches:
            raise Error("the model has no fixed-size cache: convert it with kv_cache")
        self._model, self._threads, self._tokens = model, threads, model.inputs[0]
        self._rows = {past: np.zeros(ports[past].shape, ports[past].dtype) for past in self._caches.values()}
        self._inputs = dict(inputs or {})
        self.capacity: int = next(iter(self._rows.values())).shape[-2]
        """How many tokens the cache holds."""
        self.position = 0
        """How many it has seen. Set it back to forget the later ones."""

    def feed(self, tokens: Iterable[int]) -> NDArray[Any]:
        """Appends the tokens to the sequence, and returns a row of logits for each."""
        ids, count = np.fromiter(tokens, self._tokens.dtype), self._tokens.shape[1]
        needed = self.position + -(-len(ids) // count) * count
        if len(ids) == 0 or self.position < 0 or needed > self.capacity:
            raise Error(f"cannot feed {len(ids)} tokens at position {self.position} of a cache of {self.capacity}")
        return np.concatenate([self._step(ids[start : start + count]) for start in range(0, len(ids), count)])

    def _step(self, ids: NDArray[Any]) -> NDArray[Any]:
        """A short step is padded at its end, which the tokens before do not see."""
        padded = np.pad(ids, (0, self._tokens.shape[1] - len(ids)))[None]
        step = {self._tokens.name: padded, "position": np.array([self.position], np.int32)}
        outputs = self._model.run({**self._inputs, **self._rows, **step}, threads=self._threads)
        for present, past in self._caches.items():
            self._rows[past][..., self.position : self.position + len(ids), :] = outputs[present][..., : len(ids), :]
        self.position += len(ids)
        logits: NDArray[Any] = next(iter(outputs.values()))[0, : len(ids)]
        return logits
