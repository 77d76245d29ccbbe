"""Maps a run's columns to the features that LeRobot's policies expect.

Its policies read only RGB cameras and the vectors `observation.state`,
`observation.environment_state` and `action`. ACT needs the first, and the second or a camera.
A column that does not have such a form is exported twice: converted, and exactly.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from daggerfleet._formats.dataset import EXTRA_PREFIX
from daggerfleet._formats.spool import merge_labels_and_actions
from daggerfleet._transport.image_layout import ImageLayout, get_image_layout, get_pixel_layout
from daggerfleet.spaces import Array, Field, Spaces

_STATE = "observation.state"
_ENVIRONMENT_STATE = "observation.environment_state"


@dataclass(frozen=True)
class Feature:
    compute: Callable[[Mapping[str, Array]], Array]
    """Takes a chunk of the run's columns."""
    element_names: Sequence[str] = ()


def is_image_feature(dtype: Any, shape: tuple[int, ...]) -> bool:
    """LeRobot's policies take only RGB images in HWC order. Other images are stored as arrays."""
    return bool(dtype == np.uint8 and len(shape) == 3 and shape[2] == 3)


def get_feature_name(field: Field) -> str:
    """LeRobot does not allow a slash in a name."""
    default = "image" if is_image_feature(field.dtype, field.shape) else "state"
    return f"observation.{field.key.replace('/', '.') or default}"


def _is_float_vector(field: Field) -> bool:
    is_vector = len(field.shape) == 1 and field.shape != (1,)
    return is_vector and field.dtype in (np.float32, np.float64)


def _concatenate_vectors(arrays: Sequence[Array], row_count: int) -> Array:
    vectors = [array.reshape(row_count, -1) for array in arrays]
    # LeRobot loads a vector of one element as a scalar, which its policies cannot take.
    padding = np.zeros((row_count, max(2 - sum(vector.shape[1] for vector in vectors), 0)))
    return np.concatenate([*vectors, padding], axis=1, dtype=np.float32)


def _concatenate_fields(fields: Sequence[Field], columns: Mapping[str, Array]) -> Array:
    return _concatenate_vectors(
        [columns[field.column_name] for field in fields], len(columns["label"])
    )


def _convert_to_rgb(field: Field, layout: ImageLayout, columns: Mapping[str, Array]) -> Array:
    """Returns the newest frame of a stack."""
    pixels = columns[field.column_name]
    pixels = pixels.reshape(-1, layout.planes, layout.height, layout.width, layout.depth)
    channels = pixels.transpose(0, 2, 3, 1, 4).reshape(len(pixels), layout.height, layout.width, -1)
    channel_count = min(field.shape[-3], field.shape[-1]) if len(field.shape) > 2 else 1
    rgb = channels[..., [-3, -2, -1] if channel_count % 3 == 0 else [-1, -1, -1]]
    if field.dtype != np.uint8:
        rgb = np.rint(rgb.astype(np.float32) * (255 / float(field.high))).clip(0, 255)
    return np.ascontiguousarray(rgb, np.uint8)


class FeatureMap:
    def __init__(self, spaces: Spaces) -> None:
        self.features: dict[str, Feature] = {}
        self.feature_by_column: dict[str, str] = {}
        """For each observation column and `label`: the feature that holds its exact values."""
        self._has_camera = False
        vectors = [field for field in spaces.observation if not self._add_image(field)]
        self._add_vectors(vectors)
        for field in spaces.observation:
            if field.column_name not in self.feature_by_column:
                name = get_feature_name(field)
                name = (
                    EXTRA_PREFIX + field.column_name.replace("/", ".")
                    if name in self.features
                    else name
                )
                self._add_exact_feature(name, field)
        self._add_action(spaces.action)

    def _add_exact_feature(self, name: str, field: Field) -> None:
        while name in self.features:  # The keys "a/b" and "a.b" have the same name.
            name += "_"
        self.features[name] = Feature(itemgetter(field.column_name), field.names)
        self.feature_by_column[field.column_name] = name

    def _add_image(self, field: Field) -> bool:
        """Adds `field` if it is a camera. Returns whether it is any image, even of depth."""
        name, layout = get_feature_name(field), get_image_layout(field)
        if is_image_feature(field.dtype, field.shape):
            name = "observation.image" if name in (_STATE, _ENVIRONMENT_STATE) else name
            self._add_exact_feature(name, field)
        elif layout:
            name = f"observation.images.{field.key.replace('/', '.') or 'camera'}"
            self.features[name] = Feature(partial(_convert_to_rgb, field, layout))
        else:
            return get_pixel_layout(field) is not None
        self._has_camera = True
        return True

    def _add_vectors(self, fields: Sequence[Field]) -> None:
        environment = [field for field in fields if get_feature_name(field) == _ENVIRONMENT_STATE]
        state = [field for field in fields if get_feature_name(field) == _STATE]
        others = [field for field in fields if field not in (*environment, *state)]
        if state:
            environment += others
        self._add_vector(_STATE, state or others)
        if environment or not self._has_camera:
            self._add_vector(_ENVIRONMENT_STATE, environment or state or others)

    def _add_vector(self, name: str, fields: Sequence[Field]) -> None:
        is_exact = len(fields) == 1 and _is_float_vector(fields[0])
        if is_exact and get_feature_name(fields[0]) == name:
            self._add_exact_feature(name, fields[0])
        else:
            names = fields[0].names if is_exact else ()
            self.features[name] = Feature(partial(_concatenate_fields, fields), names)

    def _add_action(self, field: Field) -> None:
        is_exact = field.kind != "BOX" or _is_float_vector(field)
        exact_name = "action" if is_exact else f"{EXTRA_PREFIX}label"
        self.features[exact_name] = Feature(merge_labels_and_actions, field.names)
        self.feature_by_column["label"] = exact_name
        if not is_exact:
            is_padded = math.prod(field.shape) == 1
            self.features["action"] = Feature(
                lambda columns: _concatenate_vectors(
                    [merge_labels_and_actions(columns)], len(columns["label"])
                ),
                [*(field.names or ["action"]), "padding"] if is_padded else field.names,
            )
