"""Imports a dataset into a run."""

import inspect
import logging
import sys
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from daggerfleet._formats.conversion import Converter
from daggerfleet._formats.csv_command import import_csv
from daggerfleet._formats.dataset import Dataset
from daggerfleet._formats.detection import find_reader
from daggerfleet._formats.element_names import match_element_names
from daggerfleet._formats.infer_spaces import infer_spaces
from daggerfleet._formats.progress import TransferProgress
from daggerfleet._formats.selection import ColumnOptions, Selection, select_arrays
from daggerfleet._transport.channel import Channel
from daggerfleet._transport.run_handle import RunHandle
from daggerfleet.errors import Error, InvalidInput, NotFound, Unavailable
from daggerfleet.import_report import ImportReport
from daggerfleet.v1.data_pb2 import Batch

_MAX_SOURCE_BYTES = 128
# What libraries raise for a file that is truncated, or that lacks what its format requires.
_READ_ERRORS = OSError, EOFError, LookupError, ValueError, TypeError, zipfile.BadZipFile, zlib.error

_logger = logging.getLogger("daggerfleet")


def import_data(
    channel: Channel, name: str, path: Path, options: Mapping[str, Any]
) -> tuple[RunHandle, ImportReport]:
    """Implements `Client.import_data`."""
    settings = dict(options)
    quiet = bool(settings.pop("quiet", False))
    column_options = ColumnOptions(
        **_pop_options(settings, [f.name for f in fields(ColumnOptions)])
    )
    with _translate_errors(path):
        reader, data_path = find_reader(path)
    if reader is None:
        handle, report = import_csv(channel, name, path, column_options, settings, quiet)
    else:
        reader_options = _pop_options(settings, list(inspect.signature(reader).parameters)[1:])
        with _translate_errors(path):
            dataset = reader(data_path, **reader_options)
            handle, report = _import_dataset(
                channel, name, path, dataset, column_options, settings, quiet
            )
    if not quiet:
        _print_report(path, report)
    return handle, report


def _pop_options(options: dict[str, Any], names: list[str]) -> dict[str, Any]:
    return {name: options.pop(name) for name in names if name in options}


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from error.__cause__
    except Error:
        raise
    except _READ_ERRORS as error:
        cause = str(error) if isinstance(error, OSError | ValueError) else repr(error)
        raise InvalidInput(f"{path}: the dataset cannot be read: {cause}") from error


def _print_report(path: Path, report: ImportReport) -> None:
    if report.repeated:
        _logger.warning("run %r has already imported %s, so nothing was added", report.run, path)
        return
    print(report.format_summary(), file=sys.stderr)
    for line in report.list_omissions():
        _logger.warning("%s", line)


def _import_dataset(
    channel: Channel,
    name: str,
    path: Path,
    dataset: Dataset,
    options: ColumnOptions,
    settings: Mapping[str, Any],
    quiet: bool,
) -> tuple[RunHandle, ImportReport]:
    handle = None
    with suppress(NotFound):
        handle = RunHandle.open(channel, name)
    is_new_run = handle is None
    selection = select_arrays(dataset, options, handle.spaces if handle else None)
    spaces, element_orders = match_element_names(
        selection, handle.spaces if handle else infer_spaces(selection)
    )
    converter = Converter(selection, spaces, element_orders)
    converter.convert_chunk(selection.first_row)  # Most errors are found before a run is created.
    if handle is None or settings:
        handle = RunHandle.create(channel, name, spaces, settings, exist_ok=not is_new_run)
    hello, jpeg_quality = handle.make_hello(spaces), handle.config.storage.jpeg_quality
    source = f"import:{path.resolve().name}".encode(errors="replace")[:_MAX_SOURCE_BYTES]
    hello.source = source.decode(errors="ignore")
    progress = TransferProgress("Importing", dataset.row_count, enabled=not quiet)

    def generate_batches() -> Iterator[Batch]:
        nonlocal converter
        converter = Converter(selection, spaces, element_orders)
        return converter.generate_batches(jpeg_quality, progress.update)

    try:
        with progress:
            was_added = handle.add_batches(
                generate_batches, hello, get_stream_id=lambda: converter.content_hash
            )
    except BaseException as error:
        if is_new_run and not isinstance(error, Unavailable):
            _delete_run_if_empty(handle)
        raise
    handle = RunHandle(channel, handle.call("GetRun"))  # The run may have gained element names.
    return handle, _make_report(handle, hello.source, selection, converter, not was_added)


def _delete_run_if_empty(handle: RunHandle) -> None:
    """Another client may have added data to the run since this one created it."""
    with suppress(Error):
        if not handle.call("GetRun").status.steps:
            handle.call("DeleteRun")


def _list_ignored_arrays(selection: Selection) -> list[str]:
    """A large group of which nothing was read is listed once, as GROUP/*."""
    used = {name.removeprefix("#") for name in selection.list_array_names()}
    used.update(selection.dataset.structural_names)
    used_groups = {name.partition("/")[0] for name in used}
    names, ignored = selection.dataset.array_names, []
    group_sizes = Counter(name.partition("/")[0] for name in names)
    for name in names:
        group = name.partition("/")[0]
        if name not in used:
            is_abbreviated = group_sizes[group] > 3 and group not in used_groups
            ignored.append(f"{group}/*" if is_abbreviated else name)
    return list(dict.fromkeys(ignored))


def _make_report(
    handle: RunHandle, source: str, selection: Selection, converter: Converter, is_repeated: bool
) -> ImportReport:
    dataset, warnings = selection.dataset, converter.list_warnings()
    columns = dict(selection.tensors)
    for column, name in selection.array_by_column.items():
        if name.removeprefix("#") in dataset.array_names and [name] != columns["label"]:
            columns[column] = [name.removeprefix("#")]
    columns |= {column: [name] for name, column in dataset.structural_names.items() if column}
    intervention = columns["expert_in_control"][0] if selection.labels_only_interventions else ""
    if intervention and not converter.label_count:
        warnings.append("No step is an intervention. To label every step, pass intervention=False.")
    return ImportReport(
        run=handle.name,
        source=source,
        repeated=is_repeated,
        format=dataset.format_name,
        steps=converter.step_count,
        labels=converter.label_count,
        episodes=converter.episode_count,
        columns=columns,
        label_type="numbers" if handle.spaces.action.kind == "BOX" else "classes",
        intervention=intervention,
        ignored=_list_ignored_arrays(selection),
        warnings=[*dataset.warnings, *warnings],
    )
