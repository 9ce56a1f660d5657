"""What `identify` found, for a terminal and for a notebook."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from qdsp.analysis.identify.results import Identification, Match
from qdsp.report.sheet import Section, Sheet
from qdsp.text import counted

_LEVELS_SHOWN = 5
_LEGEND = "An option that a row leaves out may have any value."
Row = tuple[tuple[str, ...], ...]


def matches_sheet(found: Identification) -> Sheet:
    levels = [list(equals) for _, equals in groupby(found, lambda match: match.mismatches)]
    rows = [
        (f"{equals[0].mismatches:,}", f"{max(match.max_abs for match in equals):g}", family)
        for equals in levels[:_LEVELS_SHOWN]
        for family in _families(equals)
    ]
    headings = ("Mismatches", "Max", "Configurations")
    option = f"-b '{found[0].configuration}'"
    sections = [
        Section("Best match" if found.fits else "Closest", list(_best(found)), code=option),
        Section("Each layer alone, fed the device's own values", list(_alone(found))),
        Section("Ranking", [_LEGEND], headings, rows, left=(2,)),
        Section("Notes", found.notes),
    ]
    subject = f"{found.model}, {counted(found.samples, 'sample')}"
    return Sheet(_verdict(found), found.fits, subject, sections)


def _verdict(found: Identification) -> str:
    values, ties = counted(found.total, "dumped value"), len(found.best)
    if not found.fits:
        return f"No configuration fits. The closest misses {found[0].mismatches:,} of {values}."
    if ties > 1:
        targets = {match.backend.name for match in found.best}
        facts = [f"the target {name}" for name in targets if len(targets) == 1]
        settled = ", ".join([*facts, *(f"{key}={value}" for key, value in found.settled.items())])
        tie = f"{ties:,} configurations tie: each reproduces the {values}, with no mismatch."
        return f"{tie} The dump settles {settled}." if settled else tie
    return f"One configuration reproduces the {values}, with no mismatch."


def _best(found: Identification) -> Iterator[str]:
    best = found[0]
    if best.tied:
        others = counted(len(found.best) - 1, "other")
        yield f"It is tied with {others}, and comes first only for being nearest the defaults."
    if miss := best.first_miss:
        yield (
            f"First miss: sample {miss.sample}, {miss.tensor}{list(miss.position)}, where the "
            f"device has {miss.device:.10g} and this configuration gives {miss.computed:.10g}."
        )
    if found.undetermined:
        yield f"Either rounding gives the same values for {', '.join(found.undetermined)}."


def _alone(found: Identification) -> Iterator[str]:
    if found.fits or not found.layers:
        return
    wrong = [fit for fit in found.layers if fit.mismatches]
    for fit in wrong:
        yield f"layer {fit.index}, {fit.op}: {fit.mismatches:,} of {fit.total:,} values differ"
    yield f"{counted(len(found.layers) - len(wrong), 'layer')} with no mismatch"


def _families(matches: Iterable[Match]) -> Iterator[str]:
    """Equally good configurations in few lines, as "hifi:rounding=double,accumulate=nnlib|wrap"."""
    groups: dict[tuple[str, str], list[Match]] = {}
    for match in matches:
        overrides = match.backend.overrides.items()
        mixed = "".join(f"; {op} rounding={other.options['rounding']}" for op, other in overrides)
        groups.setdefault((match.backend.name, mixed), []).append(match)
    for (name, mixed), members in groups.items():
        choices = members[0].backend.choices
        for row in _merged([_values(match) for match in members]):
            settings = ",".join(
                f"{option}={'|'.join(values)}"
                for option, values in zip(choices, row, strict=True)
                if len(values) < len(choices[option])
            )
            yield f"{name}{':' if settings else ''}{settings}{mixed}"


def _values(match: Match) -> Row:
    return tuple((value,) for value in match.options.values())


def _merged(rows: list[Row]) -> list[Row]:
    """Join the rows that differ in one option only, one option after the other."""
    for column in range(len(rows[0])):
        joined: dict[Row, list[str]] = {}
        for row in rows:
            joined.setdefault((*row[:column], *row[column + 1 :]), []).extend(row[column])
        rows = [(*r[:column], tuple(sorted(values)), *r[column:]) for r, values in joined.items()]
    return rows
