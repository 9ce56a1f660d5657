"""Check, time and compare qdsp and its peers; write a table, a plot and the figures as JSON."""

import argparse
import os
import sys
from pathlib import Path

import pytest

from benchmarks.results import Collector, Results

HERE = Path(__file__).resolve().parent


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    option = parser.add_argument
    option("-k", default="", metavar="EXPRESSION", help="select by work or runner, as in pytest")
    option("--quick", action="store_true", help="one short lap, without the child processes")
    option("--check", action="store_true", help="check every result, and time nothing")
    option("--avx2", action="store_true", help="compile qdsp for a CPU with AVX2 and no more")
    option("--save", type=Path, metavar="FILE", help="keep a copy of the figures")
    option("--compare", type=Path, metavar="SAVED", help="show a saved run beside this one")
    option("-o", "--output", type=Path, default=Path("build/benchmarks"), metavar="FOLDER")
    arguments = parser.parse_args()
    try:
        arguments.saved = arguments.compare and Results.load(arguments.compare)
    except (OSError, ValueError) as error:
        parser.error(f"--compare {arguments.compare}: {error}")
    return arguments


def pytest_options(arguments: argparse.Namespace) -> list[str]:
    options = [str(HERE), "-q", "-rfE", "-k", arguments.k]
    if arguments.quick or arguments.check:
        options.append("--one-lap")
    if arguments.quick:
        options += ["-m", "not in_child"]
    if arguments.check:
        options += ["--check-only", "-rsfE"]
    return options


def main() -> int:
    arguments = parse_arguments()
    # Read when NumPy loads, hence the late imports. Idle pools spin and would disturb the timing.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    if arguments.avx2:
        os.environ.update(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx2")
    collector = Collector()
    status = pytest.main(pytest_options(arguments), plugins=[collector])
    if not collector.measurements:
        return status

    from benchmarks.machine import describe_machine
    from benchmarks.plot import save_plot
    from benchmarks.table import markdown

    command = " ".join(["python -m benchmarks", *sys.argv[1:]])
    results = Results(command, describe_machine(), collector.measurements, collector.missing)
    table = markdown(results, arguments.saved)
    results.save(arguments.output / "results.json")
    if arguments.save:
        results.save(arguments.save)
    (arguments.output / "results.md").write_text(table, encoding="utf-8")
    save_plot(results, arguments.output / "results.png")
    print(f"\n{table}\nThe table, the plot and the figures are in {arguments.output}")
    return status


if __name__ == "__main__":
    sys.exit(main())
