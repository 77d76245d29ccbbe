"""A Gymnasium vector environment as an EnvPool, in any autoreset mode."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from daggerfleet._rollout.env_pool import EnvPool, EpisodeStart, ListEnvPool, get_wrapper_attribute
from daggerfleet._rollout.episode import Episode
from daggerfleet._rollout.outcome import StepResult, read_task
from daggerfleet.errors import InvalidInput

# Their sub-environments are separate objects, which may differ and can be reset individually.
_COMPOSITE_CLASS_NAMES = "SyncVectorEnv", "AsyncVectorEnv"


def _select_observation(batch: Any, index: int) -> Any:
    if isinstance(batch, Mapping):
        return {key: _select_observation(value, index) for key, value in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_select_observation(value, index) for value in batch)
    return batch[index]


def _select_info(infos: Any, index: int, env_count: int) -> Any:
    """Returns one sub-environment's part of a vector environment's info, or of a value in it.

    Gymnasium stores a mask of the environments that have `key` under `_key`. Without a mask, they
    all have it. A value that does not have one element for each environment applies to them all.
    """
    if isinstance(infos, Mapping):
        return {
            key: _select_info(value, index, env_count)
            for key, value in infos.items()
            if not (str(key).startswith("_") and key[1:] in infos)
            and (f"_{key}" not in infos or infos[f"_{key}"][index])
        }
    shape = (len(infos),) if isinstance(infos, list | tuple) else getattr(infos, "shape", ())
    return infos[index] if tuple(shape[:1]) == (env_count,) else infos


def _merge_final_info(info: Mapping[str, Any]) -> Mapping[str, Any]:
    """Returns the info of an episode's last step, which a same-step reset moves to `final_info`.

    A wrapper of the vector environment still reports that step at the top level.
    """
    if not (final_info := info.get("final_info")):
        return info
    merged = {**info, **final_info}
    if info.get("failed"):
        merged["failed"] = True
    return merged


class VectorEnvPool:
    """`env_count` of the sub-environments of a vector environment.

    All sub-environments must step together. One that is given no action executes a default action,
    and its episode is abandoned.
    """

    def __init__(self, env: Any, env_count: int, tasks: Sequence[str]) -> None:
        """`tasks` has an element for each sub-environment. Unless empty, it overrides `info`."""
        self.episodes: dict[int, Episode] = {}
        self._env, self._env_count, self._tasks = env, env_count, tasks
        mode = env.metadata.get("autoreset_mode", "NextStep")
        self._autoreset_mode = getattr(mode, "value", mode)
        self._is_composite = type(env.unwrapped).__name__ in _COMPOSITE_CLASS_NAMES
        # Many wrappers and batched simulators reject `reset_mask`, or ignore it and reset them all.
        self._supports_reset_mask = self._autoreset_mode == "Disabled" or (
            self._is_composite and env is env.unwrapped and "autoreset_mode" in env.metadata
        )
        self._observations: Any = None
        self._infos: Any = {}
        self._needs_reset = np.zeros(env.num_envs, bool)
        self._ended_on_last_step = np.zeros(env.num_envs, bool)
        self._at_episode_start = np.zeros(env.num_envs, bool)
        self._has_finished_episode = np.zeros(env.num_envs, bool)
        space = env.action_space
        self._default_actions = np.zeros(space.shape, space.dtype) + getattr(space, "start", 0)
        if hasattr(space, "low"):
            self._default_actions = self._default_actions.clip(space.low, space.high)

    def __len__(self) -> int:
        return self._env_count

    def start_episodes(self, seeds: Iterator[int]) -> list[EpisodeStart]:
        if not self.episodes:
            return self._reset_all(list(islice(seeds, self._env_count)))
        indices = np.flatnonzero(self._at_episode_start | self._needs_reset).tolist()
        seed_by_index = {index: next(seeds) for index in indices[: self._env_count]}
        reset_infos = {}
        if self._needs_reset.any():
            options = {"reset_mask": self._needs_reset.copy()}
            self._observations, reset_infos = self._env.reset(
                seed=self._list_seeds(seed_by_index), options=options
            )
        starts = [
            self._make_start(index, seed, reset_infos if self._needs_reset[index] else self._infos)
            for index, seed in seed_by_index.items()
        ]
        self._at_episode_start[:] = self._needs_reset[:] = False
        return starts

    def step(self, indices: Sequence[int], actions: Sequence[Any]) -> Sequence[StepResult]:
        if self._autoreset_mode == "Disabled" and self._needs_reset.any():
            self._env.reset(options={"reset_mask": self._needs_reset.copy()})
        all_actions = self._default_actions.copy()
        all_actions[list(indices)] = actions
        self._observations, rewards, terminated, truncated, infos = self._env.step(all_actions)
        ended, self._infos = np.logical_or(terminated, truncated), infos
        # With NextStep, the step after an episode's end only resets, and is never recorded.
        resets_late = self._autoreset_mode == "NextStep"
        self._at_episode_start = self._ended_on_last_step if resets_late else ended.copy()
        self._needs_reset = ended & (self._autoreset_mode == "Disabled")
        self._ended_on_last_step = ended
        self._has_finished_episode |= ended
        for index in list(self.episodes):
            if ended[index] or index not in indices:
                del self.episodes[index]
        results = []
        for index in indices:
            info = _select_info(infos, index, len(ended))
            if ended[index] and info.get("final_obs") is not None:
                observation = info["final_obs"]
            else:
                observation = _select_observation(self._observations, index)
            if ended[index]:
                info = _merge_final_info(info)
            results.append((observation, rewards[index], terminated[index], truncated[index], info))
        return results

    def truncate_episode(self, index: int) -> None:
        """Without `reset_mask`, the sub-environment idles until it ends, or all are idle."""
        del self.episodes[index]
        self._has_finished_episode[index] = True
        self._needs_reset[index] = self._supports_reset_mask

    def reserve(self, max_count: int, *, interrupt: bool) -> EnvPool | None:
        if self.episodes and not interrupt and not self._has_finished_episode.all():
            return None
        self.episodes.clear()
        self._has_finished_episode[:] = False
        return VectorEnvPool(self._env, min(max_count, self._env_count), self._tasks)

    def get_env(self, index: int) -> Any:
        if not hasattr(self._env.unwrapped, "envs"):
            raise InvalidInput(
                "expert: it takes `env`, but this vector environment does not expose its "
                "sub-environments; use a SyncVectorEnv, or the `envs` argument"
            )
        return self._env.unwrapped.envs[index]

    def get_action_masks(self, indices: Sequence[int]) -> list[Any]:
        try:
            get_masks = get_wrapper_attribute(self._env, "action_masks")
        except AttributeError:
            if hasattr(self._env.unwrapped, "envs"):
                return ListEnvPool(self._env.unwrapped.envs).get_action_masks(indices)
            masks = self._env.unwrapped.call("action_masks")
        else:
            masks = get_masks()
        return [masks[index] for index in indices]

    def _reset_all(self, seeds: list[int]) -> list[EpisodeStart]:
        """`seeds` are consecutive."""
        seed_by_index = dict(enumerate(seeds))
        if self._is_composite:
            # Sub-environments may run different tasks, so a few episodes at a time must not always
            # use the first ones.
            seed_by_index = {seed % self._env.num_envs: seed for seed in seeds}
        self._observations, infos = self._env.reset(
            seed=self._list_seeds(seed_by_index) if self._is_composite else seeds[0]
        )
        self._ended_on_last_step[:] = self._at_episode_start[:] = self._needs_reset[:] = False
        return [self._make_start(index, seed, infos) for index, seed in seed_by_index.items()]

    def _list_seeds(self, seed_by_index: Mapping[int, int]) -> list[int]:
        return [seed_by_index.get(index, 0) for index in range(self._env.num_envs)]

    def _make_start(self, index: int, seed: int, infos: Any) -> EpisodeStart:
        task = self._tasks[index] or read_task(_select_info(infos, index, self._env.num_envs))
        return index, seed, _select_observation(self._observations, index), task
