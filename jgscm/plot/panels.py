"""A grid with a panel for each variable, and the scale of an axis."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jgscm.plot.groups import Group
from jgscm.plot.style import PLAIN
from jgscm.plot.words import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PANELS = 36
_MOST_CAPTIONS, _MOST_COLOURS = 10, 50
_WIDE = 100  # the ratio of magnitudes beyond which a linear axis hides the small ones


def _colours(count: int) -> list[Any]:
    from matplotlib import colormaps

    if count <= 10:
        return [colormaps["tab10"](index) for index in range(count)]
    return list(colormaps["viridis"](np.linspace(0, 0.9, count)))


def _evenly(entries: Sequence[Any], most: int) -> list[Any]:
    return [entries[at] for at in np.linspace(0, len(entries) - 1, min(len(entries), most)).round().astype(int)]


def grid(
    groups: Sequence[Group], remarks: Sequence[str] = ()
) -> tuple["Figure", dict[str, "Axes"], list[tuple[Group, Any]]]:
    """A figure with the verdicts on top, its panels by their column's name, and each group to draw with its ink."""
    from matplotlib.layout_engine import ConstrainedLayoutEngine
    from matplotlib.patches import Patch

    from jgscm.plot.picture import Picture

    names = list(dict.fromkeys(name for group in groups for name in group.columns))
    drawn = list(zip(_evenly(groups, _MOST_COLOURS), _colours(min(len(groups), _MOST_COLOURS)), strict=True))
    count, listed = min(len(names), _MOST_PANELS), _evenly(drawn, _MOST_CAPTIONS)
    across = count if count <= 3 else math.ceil(math.sqrt(count))
    down = math.ceil(count / across)
    captions = [group.caption for group, _ in listed]
    notes = [f"the first {count} of {len(names):,} variables"] * (count < len(names))
    notes += [f"{len(drawn)} of {len(groups):,} settings drawn"] * (len(drawn) < len(groups))
    notes += [f"{len(listed)} of {len(drawn)} colours listed"] * (len(listed) < len(drawn))
    title = "; ".join([*notes, *remarks])
    width = max(3.2 * across, 4.8, 1 + 0.09 * max(map(len, [*captions, title])))
    height = 2.3 * down + 0.22 * (len(listed) + bool(title)) + 0.3
    figure = Picture((width, height), layout=ConstrainedLayoutEngine(w_pad=0.12, h_pad=0.07))
    legend = figure.legend(
        [Patch(color=ink) for _, ink in listed],
        [" "] * len(listed),
        loc="outside upper left",
        frameon=False,
        title=title,
        alignment="left",
    )
    # Set afterwards, since a legend drops labels that start with an underscore.
    for text, caption in zip(legend.get_texts(), captions, strict=True):
        text.set(text=caption, **PLAIN)
    panels = {name: figure.add_subplot(down, across, at + 1) for at, name in enumerate(names[:count])}
    for name, axes in panels.items():
        axes.set_title(printable(name, 30), fontsize=10, **PLAIN)
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
        axes.locator_params(nbins=4)
        axes.ticklabel_format(scilimits=(-3, 4), useOffset=False)
        for axis in (axes.xaxis, axes.yaxis):
            axis.get_offset_text().set_fontsize(8)
    return figure, panels, drawn


def spans_decades(values: np.ndarray) -> bool:
    sizes = abs(values[values != 0])
    return bool(sizes.size and sizes.max() / _WIDE >= sizes.min())


def make_logarithmic(axes: "Axes", which: str, values: np.ndarray) -> None:
    """Makes the axis "x" or "y" logarithmic, with a linear stretch around zero unless all `values` are positive."""
    sizes = abs(values[values != 0])
    set_scale, axis = getattr(axes, f"set_{which}scale"), getattr(axes, f"{which}axis")
    if (values > 0).all():
        set_scale("log")
    else:
        least = math.floor(max(np.log10(sizes.min()), np.log10(sizes.max()) - 30, -300))
        set_scale("symlog", linthresh=10.0**least, linscale=max(1, (np.log10(sizes.max()) - least) / 4))
    axis.get_major_locator().set_params(numticks=5)
    axis.minorticks_off()


def mark_empty(axes: "Axes") -> None:
    axes.text(0.5, 0.5, "no value", ha="center", va="center", color="grey", transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])
