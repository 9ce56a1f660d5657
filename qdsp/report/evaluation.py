"""An evaluation in words and tables, for the terminal and for the page."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePath

from qdsp.analysis.evaluate.results import Clip, CurvePoint, Evaluation
from qdsp.analysis.evaluate.task import listed
from qdsp.report.sheet import Section, Sheet
from qdsp.report.wording import percent
from qdsp.text import counted

_MOST_ROWS = 20
# With more classes a matrix no longer fits, and its largest entries are listed.
_WIDEST_MATRIX = 12
_SHOWN_THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)


def evaluation_sheet(found: Evaluation, most_rows: int = _MOST_ROWS) -> Sheet:
    """The first three sections matter most: the figures, the warnings and the disagreements."""
    is_detector = found.positive is not None
    sections = [
        _detection(found) if is_detector else _accuracy(found),
        Section("Warnings", found.warnings),
        _clips("Decided differently", found, found.disagreements, most_rows),
        *([_curve(found)] if is_detector else _confusion(found, most_rows)),
        _clips("Wrong on every backend", found, found.mistakes, most_rows),
        Section("Skipped", _first([clip.reason for clip in found.skipped], most_rows)),
        Section("Notes", _first(found.notes, most_rows)),
    ]
    is_good = bool(found.accuracy) and not (found.disagreements or found.skipped)
    return Sheet(_verdict(found), is_good, _subject(found), sections, found.disclaimer)


def short_paths(found: Evaluation) -> dict[str, str]:
    """Each clip's path, without the folders that all clips share."""
    parts = {clip.path: PurePath(clip.path).parts for clip in found.clips}
    folders = zip(*(path[:-1] for path in parts.values()), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, folders)))
    return {path: "/".join(names[shared:]) for path, names in parts.items()}


def decision(prediction: str | bool, score: float) -> str:
    word = prediction if isinstance(prediction, str) else "fires" if prediction else "silent"
    return f"{word} ({score:.3f})"


def per_hour(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"


def _verdict(found: Evaluation) -> str:
    clips, count = counted(len(found.clips), "clip"), len(found.disagreements)
    *others, last = found.backends
    if not others and found.accuracy:
        graded = counted(len(found.graded), "clip")
        return f"{last} decides rightly on {percent(found.accuracy[0])} of {graded}"
    if not others:
        return f"{last} ran {clips}, and no label is a class"
    how = f"differently on {count:,} of {clips}" if count else f"alike on {clips}"
    return f"{', '.join(others)} and {last} decide {how}"


def _subject(found: Evaluation) -> str:
    parts = [found.subject + (f" behind {found.frontend}" if found.frontend else "")]
    if found.positive is not None:
        parts.append(f"it should fire on {found.positive!r}, above a score of {found.threshold:g}")
    if found.skipped:
        parts.append(f"{counted(len(found.skipped), 'unreadable clip')} skipped")
    return "; ".join(parts)


def _accuracy(found: Evaluation) -> Section:
    total = len(found.graded)
    rows = [
        (backend, percent(share), f"{round(share * total):,} of {total:,}")
        for backend, share in zip(found.backends, found.accuracy or (), strict=False)
    ]
    strays = sorted({clip.label for clip in found.clips} - set(found.classes))
    left_out = counted(len(found.clips) - total, "clip")
    line = f"Left out: {left_out} labelled {listed(strays)}, which --classes does not name."
    return Section(
        "Accuracy", [line] if strays else (), ("Backend", "Accuracy", "Right"), rows, left=(0,)
    )


def _detection(found: Evaluation) -> Section:
    positives = sum(clip.label == found.positive for clip in found.clips)
    hours, others = found.negative_hours, counted(len(found.clips) - positives, "other clip")
    counts = zip(found.backends, found.misses or (), found.false_accepts or (), strict=True)
    rows = [
        (backend, f"{misses:,} of {positives:,}", f"{accepts:,}", _rate(accepts, hours))
        for backend, misses, accepts in counts
    ]
    labels = list(dict.fromkeys(c.label for c in found.clips if c.label != found.positive))
    line = f"False accepts are counted in {others}" + (f" ({listed(labels)})" if labels else "")
    if hours:
        line += f", {_duration(hours)} of sound"
    if hours and 0 in (found.false_accepts or ()):
        # The rule of three: the 95% bound on the rate of an event that was never seen.
        line += f". None in that time shows only that the rate is below {_rate(3, hours)} an hour"
    headings = ("Backend", "Misses", "False accepts", "Per hour")
    return Section("Detection", [f"{line}."], headings, rows, left=(0,))


def _rate(count: int, hours: float | None) -> str:
    return per_hour(count / hours) if hours else "-"


def _duration(hours: float) -> str:
    if hours >= 1:
        return f"{hours:,.1f} hours"
    return f"{60 * hours:.1f} minutes" if hours >= 1 / 60 else f"{3600 * hours:.1f} seconds"


def _curve(found: Evaluation) -> Section:
    hours = found.negative_hours

    def cells(point: CurvePoint) -> list[str]:
        accepts = (_rate(n, hours) if hours else f"{n:,}" for n in point.false_accepts)
        return [f"{misses:,} / {rate}" for misses, rate in zip(point.misses, accepts, strict=True)]

    shown = (p for p in found.curve if p.threshold in (*_SHOWN_THRESHOLDS, found.threshold))
    rows = [[f"{point.threshold:g}", *cells(point)] for point in shown]
    title = f"Misses / false accepts{' per hour' if hours else ''}, by threshold"
    return Section(title, (), ("Threshold", *found.backends), rows)


def _confusion(found: Evaluation, most_rows: int) -> list[Section]:
    """Backends that have the same matrix share a table."""
    groups: dict[str, tuple[list[list[int]], list[str]]] = {}
    for backend, matrix in zip(found.backends, found.confusion or (), strict=True):
        groups.setdefault(str(matrix), (matrix, []))[1].append(backend)
    return [
        _matrix(f"Confusion on {' and '.join(backends)}", found.classes, matrix, most_rows)
        for matrix, backends in groups.values()
        if found.accuracy
    ]


def _matrix(title: str, classes: Sequence[str], matrix: list[list[int]], most: int) -> Section:
    labelled = [(name, row) for name, row in zip(classes, matrix, strict=True) if any(row)]
    if len(classes) <= _WIDEST_MATRIX:
        # Long names would not fit side by side, so the columns then go by number.
        by_number = sum(len(name) + 2 for name in classes) > 60
        headings = [str(k) if by_number else name for k, name in enumerate(classes)]
        rows = [
            [f"{classes.index(name)} {name}" if by_number else name, *(f"{n:,}" for n in row)]
            for name, row in labelled
        ]
        return Section(title, ["A column is a prediction."], ("Label", *headings), rows, left=(0,))
    pairs = Counter(
        {(label, classes[k]): n for label, row in labelled for k, n in enumerate(row) if n}
    )
    wrong = [[*pair, f"{n:,}"] for pair, n in pairs.most_common() if pair[0] != pair[1]]
    return Section(
        title, _rest(wrong, most), ("Label", "Prediction", "Clips"), wrong[:most], (0, 1)
    )


def _clips(title: str, found: Evaluation, clips: Sequence[Clip], most: int) -> Section:
    names = short_paths(found) if clips else {}
    rows = [
        [names[clip.path], clip.label, *map(decision, clip.predictions, clip.scores)]
        for clip in clips[:most]
    ]
    left = tuple(range(2 + len(found.backends)))
    return Section(title, _rest(clips, most), ("Clip", "Label", *found.backends), rows, left)


def _first(lines: Sequence[str], most: int) -> list[str]:
    return [*lines[:most], *_rest(lines, most)]


def _rest(items: Sequence[object], most: int) -> list[str]:
    return [f"And {len(items) - most:,} more, which the JSON report holds."] if items[most:] else []
