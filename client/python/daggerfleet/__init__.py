"""Interactive imitation learning: from an environment and an expert to an ONNX policy."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from daggerfleet.errors import (
    AlreadyExists,
    DataLoss,
    Denied,
    Error,
    InvalidInput,
    NotFound,
    RunFailed,
    Unavailable,
)

if TYPE_CHECKING:
    from daggerfleet._transport.batches import ControlMode
    from daggerfleet.client import Client, connect
    from daggerfleet.comparison import compare
    from daggerfleet.episodes import EpisodeSummary
    from daggerfleet.experts import Expert, Operator
    from daggerfleet.guard import Guard
    from daggerfleet.import_report import ImportReport
    from daggerfleet.policy import Policy
    from daggerfleet.recorder import Recorder
    from daggerfleet.run import Run
    from daggerfleet.sparse import SparseBinary
    from daggerfleet.status import Head, Purge, Retraction, Score, Status, Version
    from daggerfleet.thresholds import Calibration, Thresholds
    from daggerfleet.training import Result, train

# Recent ONNX Runtime wheels report usage over the network unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"
__all__ = [
    "AlreadyExists",
    "Calibration",
    "Client",
    "ControlMode",
    "DataLoss",
    "Denied",
    "EpisodeSummary",
    "Error",
    "Expert",
    "Guard",
    "Head",
    "ImportReport",
    "InvalidInput",
    "NotFound",
    "Operator",
    "Policy",
    "Purge",
    "Recorder",
    "Result",
    "Retraction",
    "Run",
    "RunFailed",
    "Score",
    "SparseBinary",
    "Status",
    "Thresholds",
    "Unavailable",
    "Version",
    "compare",
    "connect",
    "train",
]

# Each module is imported on first use of one of its names. This lets `train` start its server
# before the slow imports, and a program that only runs a `Policy` never imports gRPC.
_MODULE_BY_NAME = {
    "Calibration": "thresholds",
    "Client": "client",
    "ControlMode": "_transport.batches",
    "EpisodeSummary": "episodes",
    "Expert": "experts",
    "Guard": "guard",
    "Head": "status",
    "ImportReport": "import_report",
    "Operator": "experts",
    "Policy": "policy",
    "Purge": "status",
    "Recorder": "recorder",
    "Result": "training",
    "Retraction": "status",
    "Run": "run",
    "Score": "status",
    "SparseBinary": "sparse",
    "Status": "status",
    "Thresholds": "thresholds",
    "Version": "status",
    "compare": "comparison",
    "connect": "client",
    "train": "training",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module 'daggerfleet' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"daggerfleet.{_MODULE_BY_NAME[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
