"""A table of sensitivities as a heat map."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jgscm.plot.style import PLAIN
from jgscm.plot.words import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SHOWN = 30
_MOST_NUMBERED = 150  # cells


def sensitivities(table: Any, *, label: str | None = None) -> "Figure":
    """A cell for each variable and input, red for positive and blue for negative. NaN is grey.

    Of a larger table it keeps the 30 rows and the 30 columns with the largest entries.

    Args:
        table: What `jgscm.sensitivities` or `jgscm.sobol_indices` returned. Of the latter it draws the total indices.
        label: What the numbers are.
    """
    from matplotlib import colormaps

    from jgscm.plot.picture import Picture

    if type(table).__name__ == "SobolIndices":
        table, label = table.total, label or "total Sobol index"
    if not hasattr(table, "columns") or not table.size:
        raise ValueError("Give a table from jgscm.sensitivities or jgscm.sobol_indices, with at least one entry.")
    whole = table.to_numpy(float)
    sizes = np.where(np.isfinite(whole), abs(whole), 0.0)
    rows, columns = (np.sort(np.argsort(-sizes.max(axis), kind="stable")[:_MOST_SHOWN]) for axis in (1, 0))
    shown, reach = whole[np.ix_(rows, columns)], sizes.max() or 1.0
    is_numbered = shown.size <= _MOST_NUMBERED
    width = (0.7 if is_numbered else 0.25) * len(columns)
    figure = Picture((max(3.2 + width, 4.8), max(2.0 + 0.28 * len(rows), 3.0)), layout="constrained")
    axes, colours = figure.add_subplot(), colormaps["RdBu_r"].with_extremes(bad="0.7")
    image = axes.imshow(shown, colours, vmin=-reach, vmax=reach, aspect="auto")
    figure.colorbar(image, ax=axes).set_label(printable(label or "sensitivity", 40), **PLAIN)
    is_level = is_numbered and all(len(str(name)) <= 8 for name in table.columns[columns])
    for axis, names in ((axes.yaxis, table.index[rows]), (axes.xaxis, table.columns[columns])):
        turn = 90 * (axis is axes.xaxis and not is_level)
        axis.set_ticks(range(len(names)), [printable(str(x), 24) for x in names], rotation=turn, fontsize=8, **PLAIN)
    for (row, column), value in np.ndenumerate(shown if is_numbered else shown[:0]):
        text, colour = "0" if abs(value) < 1e-9 * reach else f"{value:.2g}", "w" if abs(value) > 0.6 * reach else "k"
        axes.text(column, row, text, ha="center", va="center", fontsize=8, color=colour)
    if shown.size < whole.size:
        axes.set_title(f"{len(rows)} of {len(whole)} variables, {len(columns)} of {whole.shape[1]} inputs", fontsize=10)
    return figure
