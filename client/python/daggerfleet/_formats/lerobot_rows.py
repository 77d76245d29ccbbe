"""Finds and reads the rows in the Parquet files of a LeRobot dataset."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from daggerfleet._formats.arrow import convert_arrow_column
from daggerfleet._formats.dataset import check_files_exist
from daggerfleet._formats.lerobot_metadata import LeRobotMetadata, open_parquet
from daggerfleet.errors import InvalidInput
from daggerfleet.import_report import format_names

INDEX_NAMES = "episode_index", "frame_index"


@dataclass(frozen=True, order=True)
class _DataFile:
    first_row: tuple[int, int]  # The values of INDEX_NAMES.
    path: Path
    is_sorted: bool


class LeRobotRows:
    def __init__(self, metadata: LeRobotMetadata, episodes: Sequence[int] | None) -> None:
        """`episodes` selects a subset. Raises InvalidInput if any of their rows is missing."""
        self._metadata = metadata
        self._selected = None if episodes is None else set(np.ravel(episodes).tolist())
        self._lengths: Counter[int] = Counter()
        paths = metadata.root.glob("data/*/*.parquet")
        # macOS adds hidden files with the same suffix to an archive.
        files = (self._scan_file(path) for path in paths if not path.name.startswith("."))
        self._files = sorted(file for file in files if file)
        self._check_lengths()
        self.episode_indices = np.array(sorted(self._lengths))
        self.row_count = self._lengths.total()

    def read_batches(self, names: Sequence[str], max_row_count: int) -> Iterator[Any]:
        """Yields Arrow batches with `names` and INDEX_NAMES, sorted by episode and frame."""
        names = list(dict.fromkeys([*names, *INDEX_NAMES]))
        for data_file in self._files:
            with open_parquet(data_file.path) as file:
                if missing := [name for name in names if name not in file.schema_arrow.names]:
                    raise InvalidInput(f"{data_file.path} is missing the columns {missing}")
                if data_file.is_sorted:
                    batches = file.iter_batches(max_row_count, columns=names, use_threads=False)
                else:  # LeRobot never writes such a file, so it is read whole.
                    table = file.read(names).sort_by([(name, "ascending") for name in INDEX_NAMES])
                    batches = table.to_batches(max_row_count)
                for batch in batches:
                    if self._selected is not None:
                        episodes = convert_arrow_column(batch["episode_index"]).ravel()
                        batch = batch.filter(np.isin(episodes, self.episode_indices))
                    if len(batch):
                        yield batch

    def _scan_file(self, path: Path) -> _DataFile | None:
        """Counts the selected rows of the file, and returns None if there are none."""
        with open_parquet(path) as file:
            table = file.read(list(INDEX_NAMES))
        episodes, frames = (convert_arrow_column(table[name]).ravel() for name in INDEX_NAMES)
        if self._selected is not None:
            is_selected = np.isin(episodes, list(self._selected))
            episodes, frames = episodes[is_selected], frames[is_selected]
        if not len(episodes):
            return None
        indices, counts = np.unique(episodes, return_counts=True)
        self._lengths.update(dict(zip(indices.tolist(), counts.tolist(), strict=True)))
        order = np.lexsort((frames, episodes))
        first_row = int(episodes[order[0]]), int(frames[order[0]])
        return _DataFile(first_row, path, is_sorted=bool((np.diff(order) == 1).all()))

    def _check_lengths(self) -> None:
        metadata, lengths = self._metadata, self._lengths
        expected = metadata.episodes.keys() if self._selected is None else self._selected
        if unknown := sorted(set(expected) - metadata.episodes.keys() - lengths.keys()):
            raise InvalidInput(f"episodes: the dataset has no episodes {unknown}")
        if missing := sorted(set(expected) - lengths.keys()):
            hint = "; to import the other episodes, list them in episodes=[...]"
            check_files_exist(metadata.root, map(metadata.get_data_path, missing), "files", hint)
            names = format_names(list(map(str, missing)))
            raise InvalidInput(f"the rows of the episodes {names} are missing{hint}")
        for episode, length in sorted(lengths.items()):
            if (declared := metadata.episodes.get(episode, {}).get("length", length)) != length:
                raise InvalidInput(
                    f"episode {episode}: rows are {'missing' if length < declared else 'repeated'}"
                    f": its metadata has the length {declared}, but the files have {length} rows"
                )
        declared = metadata.info.get("total_frames", 0) if self._selected is None else 0
        if lengths.total() < max(declared, 1):
            raise InvalidInput(
                f"rows are missing: meta/info.json has total_frames {declared}, but the Parquet "
                f"files have {lengths.total()} rows"
            )
