"""The arbiter: what the operator means, with one rounding. It stands for no real runtime."""

from qdsp.registry import Call, Options, Resolution, Rules, Target


class Exact(Target):
    """Unbounded sums times the real scale, rounded once, ties to even."""

    def resolve(self, call: Call, options: Options) -> Resolution:
        return Resolution("exact arithmetic", "definition", Rules())
