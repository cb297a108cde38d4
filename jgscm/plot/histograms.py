"""The distribution of each variable at equilibrium."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jgscm.plot.groups import grouped
from jgscm.plot.panels import grid, make_logarithmic, mark_empty, spans_decades

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from jgscm.engine.results import Solution

_TAIL = 0.001
_CONSTANT = 1e-6  # a relative spread this small is rounding


def equilibria(
    solutions: "Solution | Mapping[str, Solution]",
    variables: Iterable[str] | None = None,
    *,
    rows: Sequence[str] | None = None,
) -> "Figure":
    """A histogram of each variable, in a colour for each solution, under the counts of verdicts.

    Each histogram is scaled to its own peak. A constant is a vertical line. NaN is left out, and the axis need not
    reach the outer 0.1% of the draws at either end.

    Args:
        solutions: One `Solution`, or several by label.
        variables: The variables to draw. The default is all, up to 36 panels.
        rows: Labels for the first batch axis, such as the doses. Each entry then has its own colour, as it does
            without labels if the batch has several axes.
    """
    figure, panels, drawn = grid(grouped(solutions, "Solution", variables, rows))
    for name, axes in panels.items():
        columns = [(group.columns.get(name, np.zeros(0)), ink) for group, ink in drawn]
        known = [(np.asarray(column[np.isfinite(column)], float), ink) for column, ink in columns]
        _panel(axes, [pair for pair in known if pair[0].size])
    return figure


def _panel(axes: "Axes", samples: list[tuple[np.ndarray, Any]]) -> None:
    from matplotlib.patches import StepPatch

    axes.spines["left"].set_visible(False)
    axes.set(yticks=[], ylim=(0, 1.08))
    if not samples:
        mark_empty(axes)
        return
    marks = np.array([np.quantile(x, [_TAIL, 0.1, 0.5, 0.9, 1 - _TAIL], method="nearest") for x, _ in samples])
    # A median or a tail near zero is no sign of many decades.
    if spans_decades(np.append(marks[:, [1, 3]], abs(marks).max())):
        make_logarithmic(axes, "x", marks)
    scale = axes.xaxis.get_transform()
    low, high = scale.transform(np.array([marks.min(), marks.max()]))
    margin = (abs(low) / 2 or 1) if _is_constant(marks) else (high - low) / 25
    bins = int(np.clip(3 * np.cbrt(max(len(x) for x, _ in samples)), 20, 150))
    edges = scale.inverted().transform(np.linspace(low - margin, high + margin, bins + 1))
    for at, ((values, colour), own) in enumerate(zip(samples, marks, strict=True)):
        if _is_constant(own):
            # Dashes out of step keep equal constants visible.
            dashes = (3 * at, (3, 3 * min(len(samples) - 1, 3))) if len(samples) > 1 else "-"
            axes.axvline(own[2], color=colour, linewidth=2, linestyle=dashes)
        else:
            counts = np.histogram(values, edges)[0]
            # Unlike stairs, add_artist does not work out the extent of each step, which is slow.
            axes.add_artist(StepPatch(counts / counts.max(), edges, facecolor=(colour, 0.25), edgecolor=colour))
    axes.set_xlim(edges[0], edges[-1])


def _is_constant(values: np.ndarray) -> bool:
    return bool(np.ptp(values) <= max(_CONSTANT * abs(values).max(), 1e-280))
