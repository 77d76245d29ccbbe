"""A build hook that generates the package daggerfleet.v1 from the .proto files."""

from pathlib import Path
from typing import Any

from grpc_tools import protoc
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class GenerateMessages(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        proto_directory = Path(self.root, "proto")
        output_directory = Path(self.root, "client/python")
        exit_code = protoc.main(
            [
                "protoc",
                f"-I{proto_directory}",
                f"--python_out={output_directory}",
                f"--pyi_out={output_directory}",
                *map(str, sorted(proto_directory.glob("daggerfleet/v1/*.proto"))),
            ]
        )
        if exit_code:
            raise RuntimeError(f"protoc exited with status {exit_code}")
        (output_directory / "daggerfleet/v1/__init__.py").touch()
