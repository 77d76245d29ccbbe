"""A server in a child process."""

import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, cast

from daggerfleet._local.process import describe_exit, wait_or_kill
from daggerfleet._transport.programs import find_program
from daggerfleet.credentials import Credentials
from daggerfleet.errors import Error

if TYPE_CHECKING:
    from daggerfleet.client import Client


class LocalServer:
    """Starts a server on a free port, without waiting for it.

    Args:
        data_directory: Where the runs are stored. With None, they are deleted when it closes.
        dashboard_role: "read" or "admin" serves the dashboard, with that role's token in its URL.
        host: An address to listen on, with TLS. By default it listens on loopback, without TLS.
    """

    def __init__(
        self,
        data_directory: str | os.PathLike[str] | None,
        dashboard_role: str = "",
        host: str = "",
    ) -> None:
        self.dashboard_url = ""
        """Set by `connect`."""
        command = [find_program("daggerfleet-server"), "--json", "--quiet"]
        command += [f"--listen={host or '127.0.0.1'}:0", f"--parent={os.getpid()}"]
        self._temporary_directory = self._secrets_directory = None
        if host:
            self._secrets_directory = Path(tempfile.mkdtemp(prefix="daggerfleet-"), "secrets")
            init = [find_program("daggerfleet"), "cluster", "init", str(self._secrets_directory)]
            subprocess.run(init, check=True, capture_output=True)
            command.append(f"--secrets={self._secrets_directory}/server")
        if data_directory is None:
            name = f"daggerfleet-{os.urandom(8).hex()}"
            data_directory = self._temporary_directory = Path(tempfile.gettempdir(), name)
            command.append("--temporary")
        command.append(f"--data={os.fspath(data_directory)}")
        if dashboard_role:
            command += ["--dashboard=127.0.0.1:0", f"--link={dashboard_role}"]
        # A new session keeps Ctrl-C from stopping the server before the workers have drained.
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._stdout = cast("IO[bytes]", self._process.stdout)

    def connect(self) -> "Client":
        """Waits until the server listens, and reads its token from a pipe. Call it once."""
        from daggerfleet.client import Client

        startup = json.loads(self._stdout.readline() or "{}")
        if "address" not in startup:
            exit_message = f"the server {describe_exit(self._process.wait())}"
            raise Error(startup.get("error", exit_message))
        self.dashboard_url = startup.get("dashboard", "")
        credentials = Credentials()
        if self._secrets_directory:
            credentials = Credentials.load(self._secrets_directory / "admin.json")
        return Client(startup["address"], credentials=replace(credentials, token=startup["token"]))

    def get_error(self) -> Error | None:
        """Returns an error if the server has exited."""
        return_code = self._process.poll()
        return None if return_code is None else Error(f"the server {describe_exit(return_code)}")

    def close(self) -> None:
        if self._temporary_directory:
            self._process.kill()  # It has nothing to save.
        else:
            self._process.terminate()
        wait_or_kill(self._process)
        self._stdout.close()
        if self._temporary_directory:
            shutil.rmtree(self._temporary_directory, ignore_errors=True)
        if self._secrets_directory:
            shutil.rmtree(self._secrets_directory.parent, ignore_errors=True)
