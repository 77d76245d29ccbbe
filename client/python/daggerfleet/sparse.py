"""A Gymnasium space for long binary vectors with few ones."""

from typing import Any

import gymnasium
import numpy as np

from daggerfleet.errors import InvalidInput
from daggerfleet.spaces import Array


class SparseBinary(gymnasium.Space):  # type: ignore[misc]
    """A binary vector of length `size`. A value is the indices of up to `most` ones, in any order.

    Values are sent, stored and trained on as indices, padded with -1 to length `most`.
    """

    def __init__(self, size: int, most: int, seed: int | None = None) -> None:
        if not 1 <= most <= size:
            raise InvalidInput(f"most: expected 1 to {size}, got {most}")
        self.size, self.most = size, most
        super().__init__((most,), np.int16 if size < 2**15 else np.int32, seed)

    def sample(self, mask: None = None, probability: None = None) -> Array:
        return np.asarray(self.np_random.choice(self.size, self.most, replace=False), self.dtype)

    def contains(self, x: Any) -> bool:
        indices = np.asarray(x)
        is_integer = indices.dtype.kind in "iu" or indices.size == 0
        if not is_integer or indices.ndim != 1 or len(indices) > self.most:
            return False
        return bool(((indices >= -1) & (indices < self.size)).all())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SparseBinary):
            return False
        return other.size == self.size and other.most == self.most

    def __repr__(self) -> str:
        return f"SparseBinary({self.size}, {self.most})"
