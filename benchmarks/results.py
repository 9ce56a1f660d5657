"""The figures of one run, as they are collected and saved."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pytest

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Measurement:
    # Per sample: the fastest round of each lap.
    laps: list[float]
    macs: int = 0
    peak_bytes: int | None = None

    @property
    def seconds(self) -> float:
        """The best lap, since other load on a machine only ever adds time."""
        return min(self.laps)


# By work, then by runner.
Measurements = dict[str, dict[str, Measurement]]
Reasons = dict[str, dict[str, str]]


@dataclass(frozen=True)
class Results:
    command: str
    machine: dict[str, Any]
    measurements: Measurements
    missing: Reasons

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"version": FORMAT_VERSION, **asdict(self)}, indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Results":
        data = json.loads(path.read_text())
        if not isinstance(data, dict) or data.get("version") != FORMAT_VERSION:
            raise ValueError(f"not a saved run of version {FORMAT_VERSION}; make one with --save")
        measurements = {
            work: {runner: Measurement(**fields) for runner, fields in runners.items()}
            for work, runners in data["measurements"].items()
        }
        return cls(data["command"], data["machine"], measurements, data["missing"])


class Collector:
    """A pytest plugin that gathers each lap's figures, or the reason why there are none."""

    def __init__(self) -> None:
        self.measurements: Measurements = {}
        self.missing: Reasons = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when != "call":
            return
        found: dict[str, Any] = dict(report.user_properties)
        work, runner = found["entry"]
        if not report.passed:
            skip = report.longrepr if isinstance(report.longrepr, tuple) else None
            reason = skip[2].removeprefix("Skipped: ") if skip else "FAILED: see pytest's output"
            self.missing.setdefault(work, {})[runner] = reason
        elif lap := found.get("measurement"):
            first = self.measurements.setdefault(work, {}).setdefault(runner, lap)
            if first is not lap:
                first.laps.extend(lap.laps)
