"""Numbers the steps of episodes whose rows arrive in chunks, possibly interleaved."""

import numpy as np

from daggerfleet._transport.batches import number_steps
from daggerfleet.spaces import Array


class StepCounter:
    def __init__(self) -> None:
        self.lengths: dict[int, int] = {}
        """The number of rows so far, by episode id."""

    def count_steps(self, episode_ids: Array) -> Array:
        """Returns the index of each row in its episode."""
        ids, counts = np.unique(episode_ids, return_counts=True)
        first_steps = np.array([self.lengths.get(episode, 0) for episode in ids.tolist()], np.int32)
        self.lengths.update(zip(ids.tolist(), (first_steps + counts).tolist(), strict=True))
        indices, steps = number_steps(episode_ids)
        result: Array = first_steps[indices] + steps
        return result
