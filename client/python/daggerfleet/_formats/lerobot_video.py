"""Decodes the videos of a LeRobot dataset, including its depth videos."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from daggerfleet._formats.images import ImageSize, resize_image
from daggerfleet._formats.lerobot_metadata import LeRobotMetadata
from daggerfleet._formats.optional import import_optional
from daggerfleet.errors import InvalidInput
from daggerfleet.spaces import Array

_DEPTH_BITS = 12


def get_feature_info(feature: Mapping[str, Any]) -> dict[str, Any]:
    return {**(feature.get("video_info") or {}), **(feature.get("info") or {})}


def is_depth_map(feature: Mapping[str, Any]) -> bool:
    info = get_feature_info(feature)
    return bool(info.get("is_depth_map") or info.get("video.is_depth_map"))


def _make_depth_table(info: Mapping[str, Any]) -> Array:
    """Returns the depth of each code: uint16 millimetres, or float32 metres, as `depth_unit` says.

    The codes are equally spaced in the depth, or in the logarithm of the depth plus a shift. The
    parameters are in metres, and the defaults are LeRobot's.
    """
    low, high = info.get("video.depth_min", 0.01), info.get("video.depth_max", 10.0)
    if info.get("video.use_log", True):
        shift = info.get("video.shift", 3.5)
        metres = np.geomspace(low + shift, high + shift, 1 << _DEPTH_BITS) - shift
    else:
        metres = np.linspace(low, high, 1 << _DEPTH_BITS)
    if info.get("depth_unit") == "m":
        return np.asarray(metres, np.float32)
    return np.asarray(np.rint(metres * 1000).clip(0, 65535), np.uint16)


class VideoReader:
    """Reads the frames of one feature. It is fastest if each episode is read in one pass."""

    def __init__(self, metadata: LeRobotMetadata, name: str, size: ImageSize) -> None:
        self._metadata, self._name, self._size = metadata, name, size
        self._av, feature = import_optional("av", "lerobot"), metadata.features[name]
        is_depth = is_depth_map(feature)
        self._depth_table = _make_depth_table(get_feature_info(feature)) if is_depth else None
        self._open_file = ExitStack()
        self._episode: int | None = None
        self._frames: Iterator[Any] = iter(())

    def read_frames(self, episodes: Array, frame_indices: Array) -> Array:
        rows = zip(episodes.tolist(), frame_indices.tolist(), strict=True)
        return np.stack([self._convert_frame(self._decode_frame(*row)) for row in rows])

    def close(self) -> None:
        self._open_file.close()

    def _decode_frame(self, episode: int, frame_index: int) -> Any:
        metadata, fps = self._metadata, self._metadata.info["fps"]
        time = metadata.get_video_start_time(self._name, episode) + frame_index / fps
        try:
            if episode != self._episode:
                self.close()
                path = metadata.get_video_path(self._name, episode)
                video = self._open_file.enter_context(self._av.open(str(path)))
                video.seek(int(time * self._av.time_base))
                self._episode, self._frames = episode, video.decode(video=0)
            frame = next((frame for frame in self._frames if frame.time > time - 0.5 / fps), None)
            cause = "the video ends before it"
        except self._av.FFmpegError as error:
            frame, cause = None, str(error)
        if frame is None:
            raise InvalidInput(
                f"{metadata.get_video_path(self._name, episode)}: frame {frame_index} of episode "
                f"{episode}, at {time:.3f} s, is missing: {cause}"
            )
        return frame

    def _convert_frame(self, frame: Any) -> Array:
        if self._depth_table is None:
            size = {"height": self._size[0], "width": self._size[1]} if self._size else {}
            return np.asarray(frame.to_ndarray(format="rgb24", **size))
        bit_count, plane = frame.format.components[0].bits, frame.planes[0]
        if bit_count <= 8:  # It has no unit.
            values = frame.to_ndarray(format="gray")
        else:  # A conversion of the pixel format would rescale the values.
            values = np.frombuffer(plane, ">u2" if frame.format.is_big_endian else "<u2")
            values = values.reshape(plane.height, -1)[:, : plane.width]
        depth = self._depth_table[values] if bit_count == _DEPTH_BITS else values
        return resize_image(depth[..., None], self._size)
