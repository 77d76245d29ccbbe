"""Observation and action spaces, and the validation of every value before it is recorded."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from daggerfleet.errors import InvalidElement, InvalidInput

Array = NDArray[Any]

# Larger values would overflow float32 during normalization.
MAX_MAGNITUDE = 1e30
MAX_OBSERVATION_BYTES = 64 << 20
_MAX_NAME_BYTES = 128
_MAX_ELEMENT_NAMES = 16_384
# A larger Box has one pair of bounds for all its elements.
_MAX_BOUND_COUNT = 1 << 21
# Up to this size, copying a value's bytes is cheaper than a call to NumPy.
_SMALL_VALUE_BYTES = 16 << 10
# A float's most significant byte holds most of its exponent. For each dtype: a slice that selects
# those bytes, and the values that they have in finite numbers below 2^97. Searching for any other
# value is several times faster than a range check in NumPy.
_EXPONENT_FILTERS: dict[Any, tuple[slice, bytes]] = {
    np.dtype("<f4"): (slice(3, None, 4), bytes([*range(0x70), *range(0x80, 0xF0)])),
    np.dtype("<f8"): (slice(7, None, 8), bytes([*range(0x46), *range(0x80, 0xC6)])),
}


def convert_to_array(value: Any) -> Array:
    """Like `np.asarray`, but also takes tensors with gradients, on any device and of any dtype."""
    if hasattr(value, "detach"):  # A PyTorch tensor.
        value = value.detach().cpu()
        if value.is_floating_point() and value.element_size() < 4:  # NumPy has no bfloat16.
            value = value.float()
    try:
        array = np.asarray(value)
    except (TypeError, RuntimeError):
        if not isinstance(value, list | tuple):
            raise
        array = np.asarray([convert_to_array(element) for element in value])
    # JAX and TensorFlow add bfloat16 and smaller floats to NumPy.
    is_extension_float = array.dtype.kind == "V" and "float" in array.dtype.name
    return array.astype(np.float32) if is_extension_float else array


def check_text(name: str, text: Any, min_bytes: int, max_bytes: int) -> str:
    """Returns `text` as a `str`, or raises InvalidInput. The limits apply to its UTF-8 encoding."""
    if not isinstance(text, str):
        raise InvalidInput(f"{name}: expected a string, got {text!r:.60}")
    try:
        byte_count = len(text.encode())
    except UnicodeEncodeError:
        raise InvalidInput(f"{name}: expected valid Unicode, got {text!r:.60}") from None
    if not min_bytes <= byte_count <= max_bytes:
        raise InvalidInput(f"{name}: expected {min_bytes} to {max_bytes} bytes, got {byte_count}")
    return text.encode().decode()


def _is_within_magnitude(values: Array) -> bool:
    """Unlike an elementwise test, this allocates nothing. NaN is not within the magnitude."""
    limit = np.float32(MAX_MAGNITUDE)
    return bool(values.size and -limit < values.min() and values.max() < limit)


class Field:
    """One tensor of an observation or an action, as `daggerfleet.v1.Field` describes it.

    The validation methods raise InvalidInput, with their `name` argument in the message.
    """

    def __init__(
        self, key: str, kind: str, dtype: Any, shape: Any, low: Any, high: Any, names: Any = ()
    ) -> None:
        self.key = key
        self.kind = kind
        self.dtype = np.dtype(dtype)
        self.shape = tuple(int(size) for size in shape)
        self.low, self.high = self._compact_bounds(low, np.min), self._compact_bounds(high, np.max)
        self.column_name = f"observation.{key}" if key else "observation"
        self.names = self._check_names(names)
        """The name of each element in row-major order, or empty."""
        self.input_name = key or "observation"  # In a policy's ONNX graph.
        self.row_bytes = math.prod(self.shape) * self.dtype.itemsize
        self._is_float_box = kind == "BOX" and self.dtype.kind == "f" and self.dtype.itemsize > 2
        self._is_filtered = self._is_float_box and self.row_bytes <= _SMALL_VALUE_BYTES
        self._exponent_filter = _EXPONENT_FILTERS.get(self.dtype) if self._is_filtered else None
        self._classes = range(int(self.low), int(self.high) + 1) if kind == "DISCRETE" else range(0)

    @classmethod
    def from_json(cls, field: Mapping[str, Any]) -> Self:
        """Parses `daggerfleet.v1.Field` in Protobuf's JSON form."""
        # An infinite bound is a string.
        bounds = {name: np.array(field[name], np.float64) for name in ("low", "high")}
        return cls(**{"key": "", "shape": (), **field, **bounds})

    def describe(self) -> dict[str, Any]:
        """Returns the keyword arguments of `daggerfleet.v1.Field`."""
        return {
            "key": self.key,
            "kind": self.kind,
            "dtype": self.dtype.name,
            "shape": self.shape,
            "low": self.low.ravel().tolist(),
            "high": self.high.ravel().tolist(),
            **({"names": list(self.names)} if self.names else {}),
        }

    def with_names(self, names: Any) -> Self:
        """Returns a copy that has these element names, or none if `names` is empty."""
        return type(self)(self.key, self.kind, self.dtype, self.shape, self.low, self.high, names)

    def view_rows(self, data: bytes) -> Array:
        """Returns a read-only array over the bytes of whole rows."""
        return np.frombuffer(data, self.dtype).reshape(-1, *self.shape)

    def make_neutral_value(self) -> Array:
        """Returns zeros, clipped to the bounds."""
        return np.full(self.shape, np.clip(0.0, self.low, self.high), self.dtype)

    def check(self, value: Any, name: str) -> Array:
        """Validates one value. The result has the field's dtype and shape, and may be `value`."""
        if self._is_filtered and type(value) is np.ndarray and value.shape == self.shape:
            if (exponent_filter := _EXPONENT_FILTERS.get(value.dtype)) is not None:
                high_bytes, valid_bytes = exponent_filter
                if not value.tobytes()[high_bytes].translate(None, valid_bytes):
                    return value if value.dtype is self.dtype else value.astype(self.dtype)
        elif isinstance(value, int | np.integer) and int(value) in self._classes:
            return np.array(value, self.dtype)
        return self._convert(value, name, ())

    def encode(self, value: Any, name: str) -> bytes:
        """Validates one value and returns its bytes."""
        exponent_filter, is_array = self._exponent_filter, type(value) is np.ndarray
        if exponent_filter and is_array and value.dtype is self.dtype and value.shape == self.shape:
            data: bytes = value.tobytes()
            if not data[exponent_filter[0]].translate(None, exponent_filter[1]):
                return data
        return self.check(value, name).tobytes()

    def check_rows(self, values: Any, name: str) -> Array:
        """Like `check`, for values with a leading batch axis."""
        has_dtype = self._is_float_box and type(values) is np.ndarray and values.dtype is self.dtype
        has_shape = has_dtype and values.ndim > 0 and values.shape[1:] == self.shape
        if has_shape and _is_within_magnitude(values):
            return values  # type: ignore[no-any-return]
        try:
            row_count = values.shape[0] if hasattr(values, "tocsr") else len(values)
        except TypeError:
            raise InvalidInput(
                f"{name}: expected a sequence with one value for each row, got {values!r:.60}"
            ) from None
        return self._convert(values, name, (row_count,))

    def check_labels(self, labels: Any) -> dict[str, Array]:
        """Returns the column `label`, and the column `masked` if any element is masked."""
        if not np.ma.is_masked(labels):
            return {"label": self.check_rows(labels, "label")}
        mask, neutral = np.ma.getmaskarray(labels), self.make_neutral_value()
        fill_value = neutral if mask.shape[1:] == self.shape else neutral.flat[0]
        checked = self.check_rows(np.where(mask, fill_value, labels.data), "label")
        return {"label": checked, "masked": mask.reshape(checked.shape)}

    def extract(self, observation: Any) -> Any:
        """Returns this field's part of a possibly nested observation, without validating it."""
        if not self.key:
            return observation
        if isinstance(observation, Mapping) and self.key in observation:
            return observation[self.key]
        try:
            for part in self.key.split("/"):
                is_key = isinstance(observation, Mapping) and part in observation
                observation = observation[part if is_key else int(part)]
        except (LookupError, TypeError, ValueError):
            is_mapping = isinstance(observation, Mapping)
            actual = list(observation) if is_mapping else type(observation).__name__
            raise InvalidInput(
                f"observation: expected the key {self.key!r}, got {actual}"
            ) from None
        return observation

    def _compact_bounds(self, bounds: Any, get_extreme: Callable[[Array], Any]) -> Array:
        """Returns a scalar if all elements have the same bound, or if a Box has too many."""
        array = np.asarray(bounds)
        is_too_large = self.kind == "BOX" and array.size > _MAX_BOUND_COUNT
        if is_too_large or array.min() == array.max():
            return np.array(get_extreme(array), np.float64)
        return array.astype(np.float64).reshape(self.shape if array.size > 1 else ())

    def _check_names(self, names: Any) -> tuple[str, ...]:
        parameter = f"names of {self.key!r}" if self.key else "names"
        if isinstance(names, str | bytes) or not isinstance(names, Iterable):
            raise InvalidInput(f"{parameter}: expected a list of strings, got {names!r:.60}")
        checked = tuple(check_text(parameter, name, 1, _MAX_NAME_BYTES) for name in names)
        if checked and len(checked) != (element_count := math.prod(self.shape)):
            raise InvalidInput(
                f"{parameter}: expected a name for each of {element_count} elements, "
                f"got {len(checked)} names"
            )
        if len(checked) > _MAX_ELEMENT_NAMES:
            raise InvalidInput(
                f"{parameter}: expected at most {_MAX_ELEMENT_NAMES} names, got {len(checked)}"
            )
        for name, count in Counter(checked).items():
            if count > 1:
                raise InvalidInput(f"{parameter}: expected distinct names, got {name!r} twice")
        return checked

    def _convert(self, value: Any, name: str, batch_shape: tuple[int, ...]) -> Array:
        """The general case of `check` and `check_rows`, which reports every error."""
        shape = batch_shape + self.shape
        if hasattr(value, "mask") and np.ma.is_masked(value):
            raise InvalidInput(f"{name}: only the labels of add() and score() may be masked")
        if self.kind == "SPARSE_BINARY":
            pad = self._pad_sparse_rows if batch_shape else self._pad_sparse_indices
            value = pad(value, name)
        try:
            array = convert_to_array(value)
        except ValueError:  # A ragged sequence.
            array = np.empty(0, object)
        if array.dtype.kind not in "biuf":
            raise InvalidInput(
                f"{name}: expected {self.dtype} with shape {shape}, "
                f"got {type(value).__name__} {value!r:.60}"
            )
        if array.shape != shape:
            # A scalar and a vector of one element are interchangeable.
            if math.prod(self.shape) != 1 or array.shape not in (batch_shape, (*batch_shape, 1)):
                raise InvalidInput(f"{name}: expected shape {shape}, got {array.shape}")
            array = array.reshape(shape)
        with np.errstate(all="ignore"):
            converted = array.astype(self.dtype, copy=False)
            if self.kind != "BOX":
                valid = (array == converted) & (array >= self.low) & (array <= self.high)
                expected = f"an integer from {self.low.astype(int)} to {self.high.astype(int)}"
            elif self._is_float_box and _is_within_magnitude(converted):
                return converted
            elif self.dtype.kind == "f":
                valid = np.abs(converted) < np.float32(MAX_MAGNITUDE)
                expected = f"a finite {self.dtype} below {MAX_MAGNITUDE:g}"
            elif array.dtype == self.dtype:
                return converted
            else:
                valid, expected = array == converted, f"an integer that fits {self.dtype}"
        if not valid.all():
            index = tuple(np.argwhere(~valid)[0].tolist())
            description = f"{name}: expected {expected}, got {array[index]}"
            error = InvalidElement(description + (f" at index {list(index)}" if index else ""))
            error.index, error.description = index, description
            raise error
        return converted

    def _pad_sparse_indices(self, indices: Any, name: str) -> Any:
        if np.ndim(indices) != 1 or len(indices) > self.shape[0]:
            raise InvalidInput(
                f"{name}: expected the indices of at most {self.shape[0]} ones, "
                f"got shape {np.shape(indices)}"
            )
        return np.concatenate([indices, np.full(self.shape[0] - len(indices), -1)])

    def _pad_sparse_rows(self, rows: Any, name: str) -> Any:
        if hasattr(rows, "tocsr"):  # A SciPy sparse matrix.
            ones = rows.tocsr() != 0
            rows = np.split(ones.indices, ones.indptr[1:-1])[: ones.shape[0]]
        elif getattr(rows, "shape", ())[1:] == self.shape:
            return rows
        return np.reshape([self._pad_sparse_indices(row, name) for row in rows], (-1, *self.shape))


def _flatten_space(space: Any, key: str, name: str) -> Iterator[Field]:
    # Classes are matched by name, so that the SDK does not depend on Gymnasium.
    class_names = {base.__name__ for base in type(space).__mro__}
    if "Box" in class_names:
        yield Field(key, "BOX", space.dtype, space.shape, space.low, space.high)
    elif "Discrete" in class_names:
        yield Field(key, "DISCRETE", space.dtype, (), space.start, space.start + space.n - 1)
    elif "MultiDiscrete" in class_names:
        high = space.start + space.nvec - 1
        yield Field(key, "MULTI_DISCRETE", space.dtype, space.shape, space.start, high)
    elif "MultiBinary" in class_names:
        yield Field(key, "MULTI_BINARY", space.dtype, space.shape, 0, 1)
    elif "SparseBinary" in class_names:
        yield Field(key, "SPARSE_BINARY", space.dtype, space.shape, -1, space.size - 1)
    elif class_names & {"Dict", "Tuple"} and name == "observation":
        subspaces = space.spaces.items() if "Dict" in class_names else enumerate(space.spaces)
        for part, subspace in subspaces:
            yield from _flatten_space(subspace, f"{key}/{part}" if key else str(part), name)
    else:
        containers = ", or a Dict or Tuple of them" if name == "observation" else ""
        raise InvalidInput(
            f"{name}{key and '.'}{key}: expected a Box, Discrete, MultiDiscrete or MultiBinary "
            f"space{containers}, got {space!r:.80}"
        )


class Spaces:
    """A run's observation fields, sorted by key, and its action field."""

    def __init__(self, observation: list[Field], action: Field) -> None:
        """Raises InvalidInput if an observation would exceed MAX_OBSERVATION_BYTES."""
        byte_count = sum(field.row_bytes for field in observation)
        if byte_count > MAX_OBSERVATION_BYTES:
            raise InvalidInput(
                f"observation: expected at most {MAX_OBSERVATION_BYTES >> 20} MiB "
                f"({MAX_OBSERVATION_BYTES} bytes) in one observation, got {byte_count} bytes"
            )
        self.observation = observation
        self.action = action
        self._has_large_field = any(field.row_bytes > _SMALL_VALUE_BYTES for field in observation)
        is_single = len(observation) == 1 and not observation[0].key
        self.single_field = observation[0] if is_single else None
        """The observation's field if it is one tensor, or None if it is a Dict or a Tuple."""

    @classmethod
    def from_gymnasium(cls, observation_space: Any, action_space: Any) -> Self:
        """Raises InvalidInput for an unsupported space."""
        fields = _flatten_space(observation_space, "", "observation")
        return cls(
            sorted(fields, key=lambda field: field.key), *_flatten_space(action_space, "", "action")
        )

    @classmethod
    def from_json(cls, spaces: Mapping[str, Any]) -> Self:
        """Parses `daggerfleet.v1.Spaces` in Protobuf's JSON form."""
        observation = [Field.from_json(field) for field in spaces["observation"]]
        return cls(observation, Field.from_json(spaces["action"]))

    def describe(self) -> dict[str, Any]:
        """Returns the keyword arguments of `daggerfleet.v1.Spaces`."""
        fields = [field.describe() for field in self.observation]
        return {"observation": fields, "action": self.action.describe()}

    def check(self, observation: Any) -> list[Array]:
        """Validates an observation, and returns one array for each field."""
        if self.single_field is not None:
            return [self.single_field.check(observation, "observation")]
        return [
            field.check(field.extract(observation), field.column_name) for field in self.observation
        ]

    def encode(self, observation: Any) -> bytes:
        """Validates an observation, and returns the concatenated bytes of its fields."""
        if self.single_field is not None:
            return self.single_field.encode(observation, "observation")
        return self.join_values(self.check(observation))

    def join_values(self, values: list[Array]) -> bytes:
        """Returns the concatenated bytes of the result of `check`."""
        if self._has_large_field:  # One copy instead of two.
            return b"".join([np.ascontiguousarray(value).data for value in values])
        return b"".join(map(np.ndarray.tobytes, values))

    def check_rows(self, observations: Any) -> list[Array]:
        """Like `check`, for a sequence of observations or, with a Dict, a dict of sequences."""
        columns = []
        for field in self.observation:
            if field.key and isinstance(observations, list | np.ndarray):
                values = [field.extract(row) for row in observations]
            else:
                values = field.extract(observations)
            columns.append(field.check_rows(values, field.column_name))
            if len(columns[-1]) != len(columns[0]):
                raise InvalidInput(
                    f"{field.column_name}: expected {len(columns[0])} rows, got {len(columns[-1])}"
                )
        return columns

    def assemble_observation(self, values: Any) -> Any:
        """Turns one value for each field into an observation: a tensor, or a dict by key."""
        if self.single_field:
            return values[0]
        return {field.key: value for field, value in zip(self.observation, values, strict=True)}


def check_row_count(name: str, actual: int, observation_count: int) -> None:
    """Raises InvalidInput unless the parameter `name` has one row for each observation."""
    if actual != observation_count:
        raise InvalidInput(
            f"{name}: expected one for each of {observation_count} observations, got {actual}"
        )


def check_reward(reward: Any) -> float:
    """Converts a scalar or a one-element array to a finite float, or raises InvalidInput."""
    if type(reward) is float and -MAX_MAGNITUDE < reward < MAX_MAGNITUDE:
        return reward
    try:
        if hasattr(reward, "detach"):
            reward = convert_to_array(reward)
        number = float(reward if type(reward) is not np.ndarray else reward.item())
    except (TypeError, ValueError):
        number = np.nan
    if not -MAX_MAGNITUDE < number < MAX_MAGNITUDE:
        raise InvalidInput(f"reward: expected a finite number, got {reward!r:.60}")
    return number
