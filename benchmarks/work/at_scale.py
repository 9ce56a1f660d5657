"""The child process of the scale benchmarks: FUNCTION SOURCE MODEL SAMPLES.npy; prints JSON."""

import json
import resource
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import qdsp
from qdsp.tensor import Array


class Chunked:
    """A file that is read a slice at a time, as from HDF5 or Zarr."""

    def __init__(self, path: str) -> None:
        self._path = path
        whole = np.load(path, mmap_mode="r")
        self.shape, self.dtype = whole.shape, whole.dtype

    def __getitem__(self, rows: slice) -> Array:
        return np.array(np.load(self._path, mmap_mode="r")[rows])


def peak_resident_bytes() -> int:
    """It counts the pages of a mapped file too, although the system may take those back."""
    status = Path("/proc/self/status")
    if status.exists():
        # On Linux, getrusage would give the parent's peak if that was higher.
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main(function: str, source: str, model_path: str, samples_path: str) -> None:
    model = qdsp.load(model_path)
    samples = Chunked(samples_path) if source == "chunked" else np.load(samples_path, mmap_mode="r")

    def call(x: Any) -> Any:
        if function == "compare":
            return qdsp.compare(model, x)
        return model.run_batch(x, backend="hifi")

    # The samples repeat with a period that divides this, so these give the answer for all.
    known = call(samples[:1000])
    start = time.perf_counter()
    result = call(samples)
    seconds, peak = time.perf_counter() - start, peak_resident_bytes()
    if function == "compare":
        repeats = result.total // known.total
        assert result.mismatches == repeats * known.mismatches
    else:
        repeats = len(result) // len(known)
        assert (result.reshape(repeats, *known.shape) == known).all()
    print(json.dumps({"samples": repeats * 1000, "seconds": seconds, "peak_bytes": peak}))


if __name__ == "__main__":
    main(*sys.argv[1:])
