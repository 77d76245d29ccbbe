"""Calls a Stable-Baselines3 model on observations as its own vector environment presents them.

Classes are matched by name, so that the SDK does not depend on the library.
"""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from daggerfleet.errors import InvalidInput
from daggerfleet.spaces import Array, Spaces, convert_to_array

# A batch of observations by key. The key is empty unless the space is a Dict.
_Values = dict[str, Array]
_Transform = Callable[[_Values], _Values]


def _index_by_key(value: Any) -> dict[str, Any]:
    return dict(value) if isinstance(value, Mapping) else {"": value}


class _Normalizer:
    """VecNormalize, with a copy of its statistics."""

    def __init__(self, wrapper: Any) -> None:
        self._clip = wrapper.clip_obs
        self._means_and_deviations = {
            key: (statistics.mean.copy(), np.sqrt(statistics.var + wrapper.epsilon))
            for key, statistics in _index_by_key(wrapper.obs_rms).items()
        }

    def __call__(self, values: _Values) -> _Values:
        return values | {
            key: ((values[key] - mean) / deviation).clip(-self._clip, self._clip).astype(np.float32)
            for key, (mean, deviation) in self._means_and_deviations.items()
        }


class _FrameStack:
    """VecFrameStack, for one environment. The frames before an episode's first are zeros."""

    def __init__(self, wrapper: Any) -> None:
        stack = wrapper.stacked_obs
        self._frame_count = stack.n_stack
        stacks = _index_by_key(getattr(stack, "sub_stacked_observations", stack))
        self._axes = {key: part.stack_dimension for key, part in stacks.items()}
        self._frames: list[_Values] = []

    def reset(self) -> None:
        self._frames = []

    def __call__(self, values: _Values) -> _Values:
        if not self._frames:
            zeros = {key: np.zeros_like(value) for key, value in values.items()}
            self._frames = [zeros] * self._frame_count
        self._frames = [*self._frames[1:], values]
        return {
            key: np.concatenate([frame[key] for frame in self._frames], axis)
            for key, axis in self._axes.items()
        }


def _transpose_images(keys: list[str], values: _Values) -> _Values:
    return values | {key: values[key].transpose(0, 3, 1, 2) for key in keys}


def _extract_key(key: str, values: _Values) -> _Values:
    return {"": values[key]}


def _list_transforms(env: Any) -> Iterator[tuple[Any, _Transform]]:
    """Yields the input space and the transform of each observation wrapper, innermost first."""
    inner = getattr(env, "__dict__", {}).get("venv")
    if inner is None:
        return
    yield from _list_transforms(inner)
    space, class_names = inner.observation_space, {base.__name__ for base in type(env).__mro__}
    if "VecNormalize" in class_names and env.norm_obs:
        yield space, _Normalizer(env)
    elif "VecFrameStack" in class_names:
        yield space, _FrameStack(env)
    elif "VecTransposeImage" in class_names and not env.skip:
        yield space, partial(_transpose_images, vars(env).get("image_space_keys", [""]))
    elif "VecExtractDictObs" in class_names:
        yield space, partial(_extract_key, env.key)


class Sb3Model:
    """A model and a snapshot of its environment's wrappers, which pickling the model would lose."""

    def __init__(self, model: Any) -> None:
        self.transforms: list[tuple[dict[str, Any], _Transform]] = []
        """Each with the shapes of its input, by key."""
        self.model = model
        if hasattr(model, "get_env"):
            for space, transform in _list_transforms(model.get_env()):
                shapes = {key: part.shape for key, part in _index_by_key(space).items()}
                self.transforms.append((shapes, transform))
            self.model = copy.copy(model)
            vars(self.model).update(env=None, _vec_normalize_env=None)

    @staticmethod
    def is_supported(expert: Any) -> bool:
        if isinstance(expert, type) or not hasattr(expert, "predict"):
            return False
        return "deterministic" in inspect.signature(expert.predict).parameters

    def create_expert(self, spaces: Spaces) -> "_StatelessExpert":
        """Returns a batched expert for observations of `spaces`.

        A wrapper that changes shapes is skipped if the environment has already applied it.
        """
        shapes = {field.key: field.shape for field in spaces.observation}
        transforms: list[_Transform] = []
        for input_shapes, transform in self.transforms:
            if transforms or input_shapes == shapes:
                transforms.append(copy.deepcopy(transform))
        is_recurrent = hasattr(getattr(self.model, "policy", self.model), "lstm_actor")
        if is_recurrent or any(isinstance(transform, _FrameStack) for transform in transforms):
            return _StatefulExpert(self.model, transforms, is_recurrent=is_recurrent)
        return _StatelessExpert(self.model, transforms)


class _StatelessExpert:
    def __init__(self, model: Any, transforms: list[_Transform]) -> None:
        # deepcopy does not copy functions, so copies of this object share the model.
        def predict(observations: Any, **options: Any) -> Any:
            return model.predict(observations, deterministic=True, **options)

        self._predict, self._transforms = predict, transforms
        self._uses_masks = "action_masks" in inspect.signature(model.predict).parameters

    def act(self, observations: Any, get_action_masks: Callable[[], list[Any]]) -> Any:
        options = {}
        if self._uses_masks:
            try:
                options["action_masks"] = convert_to_array(get_action_masks())
            except AttributeError as error:
                raise InvalidInput(
                    f"env: the expert takes action masks, but env.action_masks() failed: {error}"
                ) from error
        return self._run_model(self._transform_observations(observations), options)

    def _run_model(self, observations: Any, options: dict[str, Any]) -> Any:
        return self._predict(observations, **options)[0]

    def _transform_observations(self, observations: Any) -> Any:
        values = _index_by_key(observations)
        for transform in self._transforms:
            values = transform(values)
        return values.get("", values)


class _StatefulExpert(_StatelessExpert):
    """Has a frame stack or a hidden state, so each environment needs its own copy."""

    def __init__(self, model: Any, transforms: list[_Transform], *, is_recurrent: bool) -> None:
        super().__init__(model, transforms)
        self._is_recurrent, self._state = is_recurrent, None

    def reset(self) -> None:
        self._state = None
        for transform in self._transforms:
            if isinstance(transform, _FrameStack):
                transform.reset()

    def observe(self, observations: Any) -> None:
        observations = self._transform_observations(observations)
        if self._is_recurrent:
            self._run_model(observations, {})

    def _run_model(self, observations: Any, options: dict[str, Any]) -> Any:
        if not self._is_recurrent:
            return super()._run_model(observations, options)
        actions, self._state = self._predict(observations, state=self._state, **options)
        return actions
