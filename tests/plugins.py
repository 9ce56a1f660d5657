"""Third-party targets, installed as pip would, and child processes that see them."""

import os
import subprocess
import sys

_PLUGIN = """
from typing import NamedTuple

from qdsp.registry import Resolution, Rules, Target, step

@step
class Adjust(NamedTuple):
    amount: int

    def apply(self, x, at):
        return {formula}

class Plugin(Target):
    options = dict(amount=("1", "2"))

    def resolve(self, call, options):
        stage = (Adjust(int(options["amount"])),)
        return Resolution("adjust", "definition", Rules(custom=lambda to: stage))
"""

_PRELUDE = """
import numpy as np
import qdsp

def sums(backend):
    '''The sums 10 and 20, at a scale of one half.'''
    operands = np.int8([1]), np.int8([[10], [20]])
    return qdsp.quantized_linear(*operands, out_multiplier=2**30, backend=backend).tolist()
"""


def install_plugin(folder, name, formula):
    """A target whose whole output stage is `formula`, of the sum `x` and the option `amount`."""
    (folder / f"{name}.py").write_text(_PLUGIN.format(formula=formula))
    info = folder / f"{name}-1.0.dist-info"
    info.mkdir(exist_ok=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[qdsp.targets]\n{name} = {name}:Plugin\n")


def start_python(script, folder, **environment):
    """`folder` comes first on the child's import path."""
    return subprocess.Popen(
        [sys.executable, "-B", "-c", _PRELUDE + script],
        cwd=folder,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        text=True,
    )


def output_of(child):
    try:
        output, _ = child.communicate(timeout=300)
    finally:
        child.kill()
    assert child.returncode == 0
    return output.strip()


def run_python(script, folder, **environment):
    return output_of(start_python(script, folder, **environment))
