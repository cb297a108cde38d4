"""Each variable against time or dose."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jgscm.engine.status import Status
from jgscm.plot.groups import grouped
from jgscm.plot.panels import grid, make_logarithmic, mark_empty, spans_decades
from jgscm.plot.style import PLAIN
from jgscm.plot.words import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from jgscm.engine.results import Solution, Trajectories

_MOST_LINES, _MOST_IN_PANEL = 100, 300
_WIDE = 1e4
_FLAT = 1e-6  # a relative change this small is rounding


def trajectories(
    result: "Trajectories | Mapping[str, Trajectories]",
    variables: Iterable[str] | None = None,
    *,
    rows: Sequence[str] | None = None,
) -> "Figure":
    """Each variable against time, under the counts of verdicts.

    The first 100 draws of each colour have a line, or fewer so that a panel has at most 300.

    Args:
        result: What `simulate` returned, or several results by label.
        variables: The variables to draw. The default is all, up to 36 panels.
        rows: Labels for the first batch axis, such as the doses. Each entry then has its own colour.
    """
    from matplotlib.collections import LineCollection

    figure, panels, drawn = grid(grouped(result, "Trajectories", variables, rows))
    for name, axes in panels.items():
        for group, ink in drawn:
            lines = group.columns.get(name, np.zeros((0, 0)))[: min(_MOST_LINES, _MOST_IN_PANEL // len(drawn))]
            if lines.size and group.times is not None:
                points, alpha = np.stack(np.broadcast_arrays(group.times, lines), -1), max(0.15, len(lines) ** -0.5)
                if lines.shape[1] == 1:
                    axes.plot(*points[:, 0].T, "o", color=ink, alpha=alpha)
                else:
                    axes.add_collection(LineCollection(list(points), color=ink, alpha=alpha), autolim=False)
                    axes.update_datalim(points.reshape(-1, 2))
        axes.autoscale_view()
        _finish(axes, "time")
    return figure


def dose_response(
    solution: "Solution", doses: Any, variables: Iterable[str] | None = None, *, label: str = "dose"
) -> "Figure":
    """Each variable's median against the dose, with a band from 5% to 95% of the draws that give it a value.

    A cross on the axis marks each dose at which some draw is not `SOLVED`. A panel is shaded red where draws give its
    variable no value, the darker the more of them do.

    Args:
        solution: A `Solution` whose first batch axis runs over the doses.
        doses: The doses, in the same order.
        variables: The variables to draw. The default is all, up to 36 panels.
        label: What the dose is of.
    """
    doses = np.asarray(doses, float).ravel()
    groups = grouped(solution, "Solution", variables, ())
    if solution.status.shape[:1] != doses.shape:
        raise ValueError(f"Got {len(doses)} doses for the first axis of a batch of shape {solution.status.shape}.")
    unsolved = doses[(groups[0].status != Status.SOLVED).reshape(len(doses), -1).any(axis=1)]
    figure, panels, ((_, ink),) = grid(groups, ["×: not all solved; shaded: draws with no value"] * bool(unsolved.size))
    order, doses = np.argsort(doses), np.sort(doses)
    for name, axes in panels.items():
        draws = groups[0].columns[name].reshape(len(doses), -1)[order]
        low, median, high = _bands(draws).T
        if spans_decades(doses) and np.median(doses) < doses[-1] / 5:
            make_logarithmic(axes, "x", doses)
        axes.fill_between(doses, low, high, color=ink, alpha=0.25, linewidth=0)
        axes.plot(doses, median, color=ink, marker=".", markersize=4)
        _finish(axes, label)
        _shade(axes, doses, np.isnan(draws).mean(axis=1))
        if unsolved.size:
            axes.plot(unsolved, 0 * unsolved, "rx", transform=axes.get_xaxis_transform(), clip_on=False)
    return figure


def _shade(axes: "Axes", doses: np.ndarray, missing: np.ndarray) -> None:
    """Each dose stands for the stretch up to halfway to its neighbours."""
    scale = axes.xaxis.get_transform()
    places = scale.transform(doses)
    edges = scale.inverted().transform(np.concatenate([places[:1], (places[1:] + places[:-1]) / 2, places[-1:]]))
    shades = np.ceil(10 * missing) / 10  # few, so that neighbours join
    bounds = np.flatnonzero(np.diff(shades, prepend=-1, append=-1))
    for first, stop in (pair for pair in itertools.pairwise(bounds) if shades[pair[0]]):
        axes.axvspan(edges[first], edges[stop], color="red", alpha=0.04 + 0.26 * shades[first], linewidth=0, zorder=0)


def _bands(draws: np.ndarray) -> np.ndarray:
    """The 5%, 50% and 95% points of each row without its NaN, which sort last."""
    last = np.maximum((~np.isnan(draws)).sum(axis=1, keepdims=True) - 1, 0)
    return np.take_along_axis(np.sort(draws), (last * [0.05, 0.5, 0.95]).round().astype(int), axis=1)


def _finish(axes: "Axes", label: str) -> None:
    axes.set_xlabel(printable(label, 30), fontsize=9, **PLAIN)
    low, high = axes.dataLim.intervaly
    if not np.isfinite([low, high]).all():
        mark_empty(axes)
    elif high - low <= _FLAT * abs(high):
        axes.set_ylim(low - (abs(low) / 2 or 1), high + (abs(high) / 2 or 1))
    elif low > 0 and high / _WIDE > low:
        make_logarithmic(axes, "y", np.array([low, high]))
