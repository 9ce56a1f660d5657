"""Orders the benchmarks so that the runners of one work take turns, lap after lap.

A slow spell of the machine then falls on all of them, and their ratios survive it.
"""

import pytest

from benchmarks.goals import WORKS


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--one-lap", action="store_true", help="give each runner one turn")
    parser.addoption("--check-only", action="store_true", help="check results, and time nothing")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "in_child: slow work in a child process")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    entries = [
        pytest.param(
            work,
            runner,
            id=f"{work.name}-{runner}-lap{lap}",
            marks=[pytest.mark.in_child] if work.in_child else [],
        )
        for work in WORKS
        for lap in range(1 if metafunc.config.getoption("one_lap") else work.laps)
        for runner in work.runners
    ]
    metafunc.parametrize(("work", "runner"), entries)
