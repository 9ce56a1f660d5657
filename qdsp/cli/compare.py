"""qdsp compare"""

import os
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np

from qdsp.analysis.compare import compare
from qdsp.analysis.compare.baseline import WithReals
from qdsp.analysis.compare.results import Comparison
from qdsp.cli.cluster import executor_at
from qdsp.cli.messages import note, note_state, say
from qdsp.cli.paths import check_writable
from qdsp.cli.sound import Job, open_job
from qdsp.errors import QdspValueError
from qdsp.files import write_text
from qdsp.formats.load import load
from qdsp.model.model import network_of
from qdsp.registry import Backend, get_backend
from qdsp.report.terminal import print_comparison, progress_bar
from qdsp.tensor import Tensor
from qdsp.tensor_files.samples import read_labels, read_samples
from qdsp.text import counted

_MODEL_SUFFIXES = (".tflite", ".pte", ".bpte")


def main(args: Namespace) -> int:
    backends, reports = _backends(args.backend), _reports(args)
    job = open_job(args, outputs=(args.json, args.html))
    for path, _ in reports:
        check_writable(path, args.labels, args.baseline)
    model, (arrays, options) = job.model, _inputs(job, args)
    note_state(bool(network_of(model).state.tensors), args.independent, job.is_sound)
    with (
        executor_at(args.scheduler, model, args.independent) as executor,
        progress_bar("Comparing") as progress,
    ):
        comparison = compare(
            model,
            *arrays,
            backends=backends,
            threads=args.threads,
            executor=executor,
            progress=progress,
            independent=args.independent,
            baseline=_baseline(job, args),
            **options,
        )
    # Files first: a reader who closes the pipe early should not cost them.
    for path, render in reports:
        write_text(path, render(comparison))
    print_comparison(comparison)
    for path, _ in reports:
        say(f"wrote {path}")
    if args.max_lsb is not None and comparison.max_steps > args.max_lsb:
        steps = counted(comparison.max_steps, "step")
        say(f"the outputs differ by up to {steps}, and --max-lsb allows {args.max_lsb}")
        return job.exit_status(1)
    return job.exit_status()


def _backends(names: list[str]) -> tuple[Backend, Backend]:
    if len(names) > 2:
        raise QdspValueError(f"-b was given {len(names)} times; give at most two backends")
    first, second = ["reference", *(names or ["hifi"])][-2:]
    return get_backend(first), get_backend(second)


def _reports(args: Namespace) -> list[tuple[str, Callable[[Comparison], str]]]:
    reports: list[tuple[str, Callable[[Comparison], str]]] = []
    if args.json is not None:
        reports.append((args.json, Comparison.to_json))
    if args.html is not None:
        from qdsp.report.html import render_page

        reports.append((args.html, render_page))
    if len({os.path.realpath(path) for path, _ in reports}) < len(reports):
        raise QdspValueError(f"--json and --html both name {args.html}; give each its own file")
    return reports


def _inputs(job: Job, args: Namespace) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if args.input is None:
        if args.labels is not None:
            raise QdspValueError("--labels needs INPUT, since random samples have no labels")
        return (), {"samples": args.samples, "seed": args.seed}
    if args.samples is not None or args.seed is not None:
        raise QdspValueError("--samples and --seed make random samples; drop them, or INPUT")
    samples = job.samples
    labels = None if args.labels is None else read_labels(args.labels, samples.count)
    return samples.arrays, {"labels": labels}


def _baseline(job: Job, args: Namespace) -> Any:
    if args.baseline is None:
        return None
    if args.baseline.lower().endswith(_MODEL_SUFFIXES):
        # The float model gets a file's floats as they were, before they were quantized.
        return WithReals(load(args.baseline), () if args.input is None else job.samples.reals)
    floats = np.dtype(np.float32)
    reals = [Tensor(t.shape, floats if t.quantization else t.dtype) for t in job.model.outputs]
    outputs = read_samples(args.baseline, reals, role="output")
    note(outputs.notes)
    return outputs.arrays
