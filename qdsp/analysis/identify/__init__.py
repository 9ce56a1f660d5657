"""Finds the configuration that reproduces what a board, or another runtime, gave."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from qdsp.analysis.identify.results import Identification, Match
from qdsp.analysis.identify.scores import Dump, Judge
from qdsp.analysis.identify.search import Candidate, mixed, undetermined, uniform
from qdsp.errors import QdspError, QdspIndexError, QdspValueError
from qdsp.model.inputs import Batch
from qdsp.model.model import Model, network_of
from qdsp.registry import backends
from qdsp.tensor_files.samples import read_dumps, read_samples

# On fewer values than this, different arithmetic often agrees by chance.
_FEW_VALUES = 200


def identify(model: Model, xs: Any, device_outputs: Any) -> Identification:
    """Every configuration of every installed target, best first, held against a device's values.

    `xs` is an array, a tuple with one per input, or a path; the first axis is the sample.
    `device_outputs` is the same for the outputs, or a mapping, .npz or folder keyed `layer_<k>`.
    If no configuration fits as a whole, the rounding is also searched per operator. Each run
    starts from fresh state, and the model's own is left alone.
    """
    network = network_of(model)
    samples = read_samples(xs, model.inputs)
    notes = list(samples.notes)
    dumps = _read_dumps(model, device_outputs, samples.count, notes)
    judge = Judge(network, Batch(model.inputs, samples.arrays), dumps)
    candidates = list(_runnable(judge, notes))
    runtimes = [candidate for candidate in candidates if candidate.is_runtime]
    if runtimes and all(judge.score(candidate.backend).mismatches for candidate in runtimes):
        candidates += mixed(judge, runtimes)
    candidates.sort(key=lambda c: (judge.score(c.backend).mismatches, c.plainness))
    total = sum(len(dump.values) * dump.tensor.size for dump in dumps)
    if total < _FEW_VALUES:
        notes.append("So few values often agree by chance; dump more samples, or inner layers.")
    elif len({judge.score(candidate.backend).digest for candidate in runtimes}) == 1:
        notes.append("All configurations give the same here; dump more samples, or inner layers.")
    return Identification(
        model.name,
        samples.count,
        total,
        tuple(_matches(judge, candidates)),
        tuple(undetermined(judge, candidates[0])),
        tuple(judge.layer_fits(candidates[0].backend)),
        tuple(notes),
    )


def _read_dumps(model: Model, given: Any, count: int, notes: list[str]) -> list[Dump]:
    """In the order in which the model computes them."""
    firsts = {layer.index: layer.outputs[0] for layer in model.layers if layer.outputs}
    found = read_dumps(given, model.outputs, {k: t for k, t in firsts.items() if t.size})
    notes += found.notes
    dumps = [Dump(f"layer_{k}", firsts[k], values) for k, values in found.layers.items()]
    dumps += (Dump(f"output_{i}", model.outputs[i], v) for i, v in enumerate(found.outputs))
    longest = max(dumps, key=lambda dump: len(dump.values))
    if len(longest.values) != count:
        raise QdspValueError(
            f"the input has {count:,} sample(s), and the device's {longest.name} has "
            f"{len(longest.values):,}; give the samples that the device ran, in its order"
        )
    if any(len(dump.values) < count for dump in dumps):
        notes.append("Dumps with fewer samples than the input were taken to hold its first ones.")
    return dumps


def _runnable(judge: Judge, notes: list[str]) -> Iterator[Candidate]:
    """A target that cannot load, or cannot run this model, is named in a note."""
    errors: dict[str, QdspError] = {}
    found = False
    for name in backends():
        try:
            candidates = list(uniform(name, judge.network.defaults))
        except QdspError as error:
            errors[name] = error
            continue
        for candidate in candidates:
            try:
                judge.score(candidate.backend)
            except QdspIndexError:
                raise
            except QdspError as error:
                errors.setdefault(name, error)
            else:
                found = True
                yield candidate
    if not found:
        raise QdspValueError(f"no backend runs this model: {'; '.join(map(str, errors.values()))}")
    notes += (f"{name} was not searched in full: {error}." for name, error in errors.items())


def _matches(judge: Judge, candidates: list[Candidate]) -> Iterator[Match]:
    scores = {candidate.backend: judge.score(candidate.backend) for candidate in candidates}
    equals = Counter(score.mismatches for score in scores.values())
    for backend, score in scores.items():
        configuration = backend.spelled_out(judge.network.defaults)
        tied = equals[score.mismatches] > 1
        yield Match(backend, configuration, score.mismatches, score.max_abs, score.first_miss, tied)
