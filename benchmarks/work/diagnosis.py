"""How often `identify` names a planted mistake. Run it as `python -m benchmarks.work.diagnosis`.

Every plant of tests/builders/firmware.py is tried on every shared .tflite model, with the real
TFLite Micro interpreter as the board.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import qdsp
from benchmarks.work import Trial, Work
from benchmarks.work.models import recording
from tests.builders.firmware import PLANTS, Firmware, Planted, differ
from tests.builders.small_models import BUILT
from tests.support import AUDIO_MODELS, TFLITE_MODELS

SAMPLES = 20
_LEAST_SHARE = 0.95


@dataclass(frozen=True)
class Outcome:
    model: str
    plant: str
    kind: str
    # "named", "missed", "wrong" (another mistake was confirmed), or why it does not count.
    result: str
    found: str = ""
    is_confirmed: bool = False
    seconds: float = 0


def boards(seed: int, pattern: str) -> Iterator[tuple[str, Firmware]]:
    rng = np.random.default_rng(seed)
    folders = TFLITE_MODELS, TFLITE_MODELS.with_name("tflite-more"), AUDIO_MODELS / "microwakeword"
    for path in (path for folder in folders for path in sorted(folder.glob(f"{pattern}.tflite"))):
        try:
            tensor = qdsp.load(path).inputs[0]
        except qdsp.QdspError as error:
            print(f"{path.name} is left out: {str(error).splitlines()[0]}")
            continue
        if path.with_suffix(".npz").exists():
            xs = rng.permutation(np.load(path.with_suffix(".npz"))["input_0"])[:SAMPLES]
        elif path.with_suffix(".json").exists():
            # The end of the wake word, where the score rises.
            pipeline, clip = (
                qdsp.AudioPipeline(path.with_suffix(".json")),
                f"{path.stem}_{seed % 3 + 1}.wav",
            )
            rows = pipeline.features(path.with_name(clip))
            xs = rows[: len(rows) // 3 * 3].reshape(-1, *tensor.shape)
        elif tensor.dtype.kind == "f":
            xs = rng.uniform(0, 255 if "resnet8" in path.name else 1, (SAMPLES, *tensor.shape))
        else:
            xs = rng.normal(0, np.iinfo(tensor.dtype).max / 8, (SAMPLES, *tensor.shape))
        yield path.stem, Firmware(path.read_bytes(), xs.astype(tensor.dtype), seed)


def judge(model: str, plant: str, kind: str, board: Firmware, planted: Planted | None) -> Outcome:
    if planted is None or not differ(planted.dump, planted.healthy or board.healthy):
        return Outcome(model, plant, kind, "no effect")
    is_constant = all((values == values[0]).all() for values in planted.dump.values())
    varies = any((values != values[0]).any() for values in board.healthy.values())
    if (is_constant and varies) != (kind == "output_constant") and (is_constant or varies):
        return Outcome(model, plant, kind, "constant")
    xs = board.given(board.xs if planted.xs is None else planted.xs)
    loaded, start = qdsp.load(planted.model or board.data), time.process_time()
    found = qdsp.identify(loaded, xs, planted.dump, independent=planted.independent).diagnoses
    seconds = time.process_time() - start
    right = [d.kind == kind and planted.layer in (None, d.layer) for d in found]
    result = "named" if right[:1] == [True] else "missed"
    if any(d.confirmed and not is_right for d, is_right in zip(found, right, strict=True)):
        result = "wrong"
    words = "; ".join(f"{d.kind} {d.layer} {d.confirmed}: {d.message}" for d in found[:1])
    return Outcome(model, plant, kind, result, words, any(d.confirmed for d in found[:1]), seconds)


def outcomes(seed: int, models: str, plants: str) -> Iterator[Outcome]:
    for model, board in boards(seed, models):
        for name, (kind, plant) in PLANTS.items():
            if plants in name:
                yield judge(model, name, kind, board, plant(board))
    for name, (kind, build) in BUILT.items() if models == "*" else ():
        yield judge("built for it", name, kind, *build())


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.work.diagnosis", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the samples and the parameters")
    parser.add_argument("--models", default="*", metavar="GLOB", help="their names")
    parser.add_argument("--plants", default="", metavar="TEXT", help="a part of their names")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", qdsp.QdspWarning)
    every = []
    for each in outcomes(arguments.seed, arguments.models, arguments.plants):
        every.append(each)
        if each.result in ("missed", "wrong"):
            print(f"{each.result}: {each.plant} on {each.model}: {each.found}", flush=True)
    shown = [each for each in every if each.result in ("named", "missed", "wrong")]
    print("\n| Kind | Planted | Named first | Confirmed | Wrongly confirmed | Slowest, s |")
    print("|---|--:|--:|--:|--:|--:|")
    for kind in *dict.fromkeys(each.kind for each in shown), "all":
        own = [each for each in shown if kind in (each.kind, "all")]
        named = [each for each in own if each.result == "named"]
        confirmed, wrong = sum(e.is_confirmed for e in named), sum(e.result == "wrong" for e in own)
        slowest = max(each.seconds for each in own)
        print(f"| {kind} | {len(own)} | {len(named)} | {confirmed} | {wrong} | {slowest:.1f} |")
    seconds = {m: max(e.seconds for e in shown if e.model == m) for m in {e.model for e in shown}}
    print("\nSlowest by model, s:", ", ".join(f"{m} {s:.1f}" for m, s in sorted(seconds.items())))
    constant = sum(each.result == "constant" for each in every)
    print(f"{constant} more made every output the same, which is rightly called output_constant.")
    return int(wrong > 0 or len(named) < _LEAST_SHARE * len(shown))


def _unexplained() -> Trial:
    """The slowest case: every mistake is replayed, and none gives the dump."""
    file, inputs, outputs = recording("resnet8")
    model, dump = qdsp.load(file), outputs[SAMPLES : 2 * SAMPLES]

    def check(found: Any) -> None:
        assert not found.fits
        assert not any(each.confirmed for each in found.diagnoses)

    return Trial(lambda: qdsp.identify(model, inputs[:SAMPLES], dump), check)


DIAGNOSIS = Work(f"identify resnet8, {SAMPLES} samples", {"identify": _unexplained}, laps=1)

if __name__ == "__main__":
    sys.exit(main())
