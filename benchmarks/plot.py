"""A run's speed-ups as a picture."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from benchmarks.goals import GOALS, MEAN, Goal, Score
from benchmarks.results import Results
from benchmarks.table import figure

# By `Score.met`.
_LOOKS = {
    True: ("#2a7ab0", "met"),
    False: ("#d9622b", "not met"),
    None: ("#9aa5ad", "no goal of its own"),
}


def save_plot(results: Results, path: Path) -> None:
    """One bar per speed-up, from 1x on a logarithmic axis, under its goal's title."""
    picture = Figure(layout="constrained")
    axes = picture.add_subplot(xscale="log")
    labels: list[str] = []
    headings = []
    for goal, scores in _headlines(results):
        headings.append(len(labels))
        labels.append(goal.title)
        for score in scores:
            _draw(axes, len(labels), goal, score)
            labels.append(score.name)
    axes.set_yticks(range(len(labels)), labels, fontsize=8)
    for row, label in enumerate(axes.get_yticklabels()):
        label.set_fontweight("bold" if row in headings else "normal")
        label.set_fontstyle("italic" if labels[row] == MEAN else "normal")
    axes.set_ylim(len(labels), -1)
    _frame(axes, results)
    picture.set_size_inches(9, 1.5 + 0.19 * len(labels))
    picture.savefig(path, dpi=110)


def _headlines(results: Results) -> list[tuple[Goal, list[Score]]]:
    """Models against LiteRT or, in a run that has none, every speed-up. The table has the rest."""
    measured = [
        (goal, scores)
        for goal in GOALS
        if (scores := [score for score in goal.scores(results.measurements) if score.value])
        and not goal.at_most
        and goal.subject != "reference"
    ]
    return [(goal, scores) for goal, scores in measured if "litert" in goal.peers] or measured


def _draw(axes: Any, row: int, goal: Goal, score: Score) -> None:
    assert score.value
    colour = _LOOKS[score.met][0]
    axes.barh(row, score.value - 1, left=1, height=0.7, color=colour)
    axes.plot(score.value, row, "o", markersize=4, color=colour)
    if score.bound:
        axes.plot([score.bound] * 2, [row - 0.5, row + 0.5], color="black", linewidth=1.2)
    end = (max(score.value, score.bound or 1, 1), row)
    text = figure(goal, score.value)
    axes.annotate(text, end, (5, 0), textcoords="offset points", va="center", fontsize=8)


def _frame(axes: Any, results: Results) -> None:
    low, high = axes.get_xlim()
    axes.set_xticks([0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200])
    axes.set_xlim(min(low, 0.8) / 1.1, max(high, 2) * 1.4)
    axes.minorticks_off()
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.axvline(1, color="grey", linewidth=0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.set_xlabel("speed of qdsp's hifi target over its peer's (higher is better)")
    axes.set_title(f"{results.machine['cpu']}, {results.machine['instruction_set']}", fontsize=10)
    keys = [Patch(color=colour, label=label) for colour, label in _LOOKS.values()]
    goal = Line2D([], [], color="black", marker="|", markersize=10, linestyle="", label="goal")
    axes.figure.legend(handles=[*keys, goal], loc="outside lower right", ncols=4, frameon=False)
