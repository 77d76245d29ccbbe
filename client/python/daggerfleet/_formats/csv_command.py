"""Imports and exports CSV by running `daggerfleet data`, which has the only CSV parser."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from daggerfleet._formats.selection import ColumnOptions, list_names
from daggerfleet._transport.channel import ERROR_TYPE_BY_CODE, Channel
from daggerfleet._transport.programs import find_program
from daggerfleet._transport.run_handle import RunHandle
from daggerfleet.errors import Error, InvalidInput, Unavailable
from daggerfleet.import_report import ImportReport
from daggerfleet.v1 import service_pb2 as pb

_ERROR_TYPE_BY_CODE = ERROR_TYPE_BY_CODE | {"UNAVAILABLE": Unavailable}


def _run_until_exit(
    command: list[Any], environment: Mapping[str, str], shows_progress: bool
) -> subprocess.CompletedProcess[str]:
    """Unlike `subprocess.run`, this lets an interrupted command remove its partial result."""
    stderr = None if shows_progress and sys.stderr.isatty() else subprocess.PIPE
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=stderr, text=True, errors="replace", env=environment
    ) as process:
        try:
            output, errors = process.communicate()
        finally:
            process.terminate()
            process.wait()
    return subprocess.CompletedProcess(command, process.returncode, output, errors or "")


def _run_data_command(channel: Channel, *arguments: str, quiet: bool = True) -> Any:
    """Returns the command's JSON result, or raises the exception for its status code."""
    environment = os.environ | {
        "DAGGERFLEET_SERVER": channel.address,
        "DAGGERFLEET_TOKEN": channel.credentials.token,
    }
    environment.pop("DAGGERFLEET_CREDENTIALS", None)
    with tempfile.NamedTemporaryFile("w") as credentials_file:  # Readable only by its owner.
        if channel.credentials.tls:
            json.dump(asdict(channel.credentials), credentials_file)
            credentials_file.flush()
            environment["DAGGERFLEET_CREDENTIALS"] = credentials_file.name
        command = [find_program("daggerfleet"), "data", *arguments, "--json"]
        process = _run_until_exit(command, environment, shows_progress=not quiet)
    result = json.loads(process.stdout or "{}")
    if process.returncode != 0:
        error_type = _ERROR_TYPE_BY_CODE.get(result.get("code", "").upper(), Error)
        raise error_type(result.get("error") or process.stderr.strip() or "interrupted")
    return result


def _make_column_flags(options: ColumnOptions) -> list[str]:
    flags = [
        f"--{option}={name}"
        for option, value in (("observation", options.observation), ("label", options.label))
        if value is not None
        for name in list_names(option, value)
    ]
    if options.label_type is not None:
        flags.append(f"--label-type={options.label_type}")
    if options.intervention is not None:
        flags.append(f"--intervention={options.intervention or 'none'}")
    return flags


def import_csv(
    channel: Channel,
    name: str,
    path: Path,
    options: ColumnOptions,
    settings: Mapping[str, Any],
    quiet: bool,
) -> tuple[RunHandle, ImportReport]:
    """`settings` are those of a new run."""
    channel.call("ListRuns", pb.ListRunsRequest())  # Waits for the server.
    arguments = ["import", f"--run={name}", str(path.absolute()), *_make_column_flags(options)]
    arguments += [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    try:
        result = _run_data_command(channel, *arguments, quiet=quiet)
    except InvalidInput as error:
        if "--observation" in str(error):
            error.add_note("To select columns in Python, pass observation=[...] and label=[...].")
        raise
    return RunHandle.open(channel, name), ImportReport(**result)


def export_csv(handle: RunHandle, path: Path, quiet: bool) -> None:
    handle.wait_for_server()
    _run_data_command(
        handle.channel, "export", f"--run={handle.name}", f"--out={path}", quiet=quiet
    )
