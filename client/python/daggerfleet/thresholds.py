"""The doubt thresholds of a policy version. service.proto documents each field."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Calibration:
    """How well doubt predicts failure, on held-out episodes with the novice in control."""

    threshold: float | None
    """None if too few episodes failed, in which case `note` gives the counts."""
    note: str
    miss_rate: float
    lead_steps: int
    episodes: int
    failures: int
    false_alarm_rate: float | None
    curve: list[tuple[float, int, float]]
    """For each doubt bin: its lower bound, its step count, and the fraction of those steps that
    were shortly followed by a failure."""
    guard_threshold: float | None = None
    """Doubt stays above this from `2 * lead_steps` to `lead_steps` steps before a failure."""

    @classmethod
    def from_json(cls, calibration: Mapping[str, Any]) -> Self:
        """Parses the message in Protobuf's JSON form, with the field names of the .proto file."""
        return cls(
            threshold=calibration.get("threshold"),
            note=calibration.get("note", ""),
            miss_rate=calibration["miss_rate"],
            lead_steps=calibration.get("lead_steps", 0),
            episodes=calibration.get("episodes", 0),
            failures=calibration.get("failures", 0),
            false_alarm_rate=calibration.get("false_alarm_rate"),
            curve=[
                (point.get("doubt", 0.0), int(point["steps"]), point.get("failure_rate", 0.0))
                for point in calibration.get("curve", [])
            ],
            guard_threshold=calibration.get("guard_threshold"),
        )


@dataclass(frozen=True)
class Thresholds:
    """The thresholds in a policy file. Each is None if the run did not estimate it."""

    gate: float | None
    tau: float | None
    takeovers: int
    calibration: Calibration | None

    @classmethod
    def from_json(cls, thresholds: Mapping[str, Any]) -> Self:
        """Parses the message in Protobuf's JSON form, with the field names of the .proto file."""
        calibration = thresholds.get("calibration")
        return cls(
            gate=thresholds.get("gate"),
            tau=thresholds.get("tau"),
            takeovers=int(thresholds.get("takeovers", 0)),
            calibration=None if calibration is None else Calibration.from_json(calibration),
        )
