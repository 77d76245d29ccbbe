"""A connection to a server."""

import os
from pathlib import Path
from typing import Any, Self

from daggerfleet._transport.channel import Channel
from daggerfleet._transport.policy_transfer import ModelSource, create_run_from_policy
from daggerfleet._transport.run_handle import RunHandle
from daggerfleet.credentials import Credentials
from daggerfleet.run import Run
from daggerfleet.spaces import Spaces
from daggerfleet.v1 import service_pb2 as pb

DEFAULT_ADDRESS = "127.0.0.1:7420"


class Client:
    """Created by `connect`. Thread-safe. Its runs are unusable after `close`."""

    def __init__(
        self,
        address: str | None = None,
        *,
        timeout: float | None = 30.0,
        credentials: str | os.PathLike[str] | Credentials | None = None,
    ) -> None:
        self.address = address or os.environ.get("DAGGERFLEET_SERVER") or DEFAULT_ADDRESS
        if not isinstance(credentials, Credentials):
            credentials = Credentials.load(credentials)
        self.channel = Channel(self.address, timeout, credentials)
        """For the SDK's own modules. Not part of the stable API."""

    def create_run(
        self,
        name: str,
        observation_space: Any,
        action_space: Any,
        *,
        exist_ok: bool = False,
        initial_policy: ModelSource | None = None,
        **settings: Any,
    ) -> Run:
        """Creates a run for Gymnasium spaces. `settings` are the keys of a config file.

        Sections are dicts: `method="dagger", labels=4000, model={"members": 3}`. `eval_episodes`
        is short for `evaluation.episodes`. Raises AlreadyExists if the name is in use, unless
        `exist_ok` is set and that run has the same settings and spaces.

        `initial_policy` is a Policy or the path of a policy file. It becomes the first version, and
        training starts from its weights. If it does not fit the run, no run is created.
        """
        spaces = Spaces.from_gymnasium(observation_space, action_space)
        handle = create_run_from_policy(
            self.channel, name, spaces, settings, initial_policy, exist_ok=exist_ok
        )
        return Run(handle)

    def fork_run(self, source: str | Run, name: str, **settings: Any) -> Run:
        """Creates a run that starts with the dataset of `source`, without copying it.

        `settings` override those of `source`, as in `Run.update`. The fork trains from new weights,
        and the shared labels count towards its budget. Later changes to either run, including its
        deletion, do not affect the other. Raises AlreadyExists if `name` is in use.
        """
        source_name = source.name if isinstance(source, Run) else source
        return Run(RunHandle.open(self.channel, source_name).fork(name, settings))

    def import_data(self, name: str, path: str | os.PathLike[str], **options: Any) -> Run:
        """Adds a dataset to the run `name`, which is created with the data's spaces if necessary.

        The import is atomic, and stores nothing if the run has already imported the same data.
        It prints a report to stderr unless `quiet=True`, and returns it as `Run.import_report`.
        `options` are `observation` and `label`, which select columns by name, `label_type`,
        `intervention` and the format's own options. Any others are the settings of a new run.
        """
        from daggerfleet._formats.importer import import_data

        return Run(*import_data(self.channel, name, Path(path).expanduser(), options))

    def run(self, name: str) -> Run:
        """Opens an existing run. Raises NotFound, with the existing names in its message."""
        return Run(RunHandle.open(self.channel, name))

    def runs(self) -> list[str]:
        """Returns the names of the server's runs."""
        return [run.config.name for run in self.channel.call("ListRuns", pb.ListRunsRequest()).runs]

    def close(self) -> None:
        self.channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(
    address: str | None = None,
    *,
    timeout: float | None = 30.0,
    credentials: str | os.PathLike[str] | None = None,
) -> Client:
    """Returns a client for a server. The connection is made by the first call.

    Args:
        address: HOST:PORT. By default `DAGGERFLEET_SERVER`, or else 127.0.0.1:7420.
        timeout: How many seconds each call waits for an unreachable server. None is no limit.
        credentials: For a server with TLS and tokens, a file from `daggerfleet cluster init` or
            `daggerfleet tokens create`. By default `DAGGERFLEET_CREDENTIALS`.
    """
    return Client(address, timeout=timeout, credentials=credentials)
