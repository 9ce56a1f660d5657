"""qdsp bench"""

from argparse import Namespace

from qdsp.analysis.benchmark import benchmark
from qdsp.cli.sound import open_job
from qdsp.registry import get_backend
from qdsp.report.timings import timing_sheet


def main(args: Namespace) -> int:
    backends = [get_backend(name) for name in args.backend or ("reference", "hifi")]
    job = open_job(args)
    inputs = () if args.input is None else job.samples.arrays
    timing_sheet(benchmark(job.model, *inputs, backends=backends, seconds=args.seconds)).print()
    return job.exit_status()
