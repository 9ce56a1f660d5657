"""A fault of the runtime that a call meets, and what qdsp does about it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from qdsp.registry.rules import Rules

# reproduced  The device gives a well-defined but wrong value, and so does qdsp.
# undefined   The device halts or its value cannot be predicted, so qdsp gives the intended one.
# refused     The runtime has no kernel for the call or rejects it; qdsp gives the intended value.
# caution     Any other warning about the call's arguments.
DefectKind = Literal["reproduced", "undefined", "refused", "caution"]


class Defect(str):
    """The sentence of a DeviceWarning: the `summary`, and then the `advice` on how to avoid it."""

    summary: str
    kind: DefectKind
    advice: str
    # For each rule that imitates the defect: the names that it added to a set, or the old value.
    undo: Mapping[str, Any]

    def __new__(
        cls,
        summary: str,
        kind: DefectKind = "caution",
        advice: str = "",
        undo: Mapping[str, Any] | None = None,
    ) -> "Defect":
        self = super().__new__(cls, f"{summary}; {advice}" if advice else summary)
        self.summary, self.kind, self.advice, self.undo = summary, kind, advice, undo or {}
        return self

    def removed_from(self, rules: Rules) -> Rules:
        """The rules of a runtime in which this defect has been patched."""
        restored: dict[str, Any] = {
            name: getattr(rules, name) - value if isinstance(value, frozenset) else value
            for name, value in self.undo.items()
        }
        return replace(rules, **restored)
