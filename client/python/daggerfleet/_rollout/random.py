"""The random generator of core/util/random.h, so that both SDKs draw the same numbers."""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from daggerfleet.spaces import Array

_MASK = 2**64 - 1
_INCREMENT = 0x9E3779B97F4A7C15
_BLOCK_SIZE = 256
# Output i is a function of `state + i * _INCREMENT` alone, so NumPy can compute a block at once.
_BLOCK_OFFSETS = np.arange(1, _BLOCK_SIZE + 1, dtype=np.uint64) * np.uint64(_INCREMENT)

_Word = TypeVar("_Word", int, Array)


def _mix(word: _Word) -> _Word:
    word = ((word ^ (word >> 30)) * 0xBF58476D1CE4E5B9) & _MASK
    word = ((word ^ (word >> 27)) * 0x94D049BB133111EB) & _MASK
    return word ^ (word >> 31)


class Random:
    """SplitMix64 (Steele, Lea and Flood, 2014). Different keys give unrelated streams."""

    def __init__(self, *keys: int) -> None:
        self._state = 0
        for key in keys:
            self._state = self.next() ^ (key & _MASK)

    def next(self) -> int:
        """Returns the next 64 bits."""
        self._state = (self._state + _INCREMENT) & _MASK
        return _mix(self._state)

    def generate_uniform(self) -> Iterator[float]:
        """Yields the results of repeated calls to the C++ `Uniform()`, in [0, 1).

        It advances the generator a block at a time, so do not call `next` afterwards.
        """
        while True:
            words = _mix(_BLOCK_OFFSETS + np.uint64(self._state))
            self._state = (self._state + _BLOCK_SIZE * _INCREMENT) & _MASK
            yield from ((words >> 11) * 2.0**-53).tolist()
