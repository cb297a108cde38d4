"""Drawing a causal ordering."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from jgscm.plot.layout import PLAIN
from jgscm.plot.words import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from jgscm.reasoning.ordering import CausalOrdering, Cluster

_MOST_CLUSTERS = 200
_MOST_LINES, _LETTERS = 5, 44  # of one list of names
_LINE, _PAD, _GAP, _ARROW = 0.16, 0.08, 0.16, 0.45  # inches
_WIDTH = 0.085  # of a letter, with room for capitals
_GREY = "#555555"


def ordering(subject: "CausalOrdering", title: str | None = None) -> "Figure":
    """Draws each cluster as a box of its variables and equations, from top to bottom in the order of solving.

    Its exogenous causes and doses stand at its left, and arcs at the right come from the clusters that it reads. A
    cluster with too many or too few equations is red. For the Markov ordering graph, use `graph(subject.markov_graph)`.

    Args:
        subject: What `jgscm.reasoning.causal_ordering` returned, with up to 200 clusters.
        title: Written above the picture.
    """
    from matplotlib.patches import FancyArrowPatch, Rectangle
    from matplotlib.path import Path

    from jgscm.plot.picture import Picture

    clusters = _checked(subject)
    homes = {name: at for at, cluster in enumerate(clusters) for name in cluster.variables}
    arcs = sorted({(homes[name], at) for at, c in enumerate(clusters) for name in c.parents if name in homes})
    causes = [_lines([name for name in cluster.parents if name not in homes]) for cluster in clusters]
    heads = [_lines(cluster.variables) for cluster in clusters]
    bodies = [_lines(cluster.equations) + _fault(cluster) for cluster in clusters]
    left, box = _extent(causes) + _ARROW + _GAP, _extent([*heads, *bodies]) + 2 * _PAD

    middles, bottom = [], _GAP + 0.35 * bool(title)
    for cause, head, body in zip(causes, heads, bodies, strict=True):
        room = _LINE * max(len(cause), len(head) + len(body)) + 2 * _PAD
        middles.append(bottom + room / 2)
        bottom += room + _GAP
    bulges = [0.5 * (middles[b] - middles[a]) ** 0.6 for a, b in arcs]
    width = max(left + box + max(bulges, default=0) + _GAP, 0.1 * len(printable(title or "", 80)))
    figure = Picture(figsize=(width, bottom))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(bottom, 0))
    axes.set_axis_off()
    if title:
        axes.text(width / 2, 0.25, printable(title, 80), ha="center", va="center", fontsize=11, **PLAIN)

    words: dict[str, Any] = {"va": "center", "fontsize": 8, **PLAIN}
    arrow: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 12, "color": _GREY}
    for cluster, cause, head, body, y in zip(clusters, causes, heads, bodies, middles, strict=True):
        half = _LINE * (len(head) + len(body)) / 2
        ink = "#fde0dd" if cluster.excess else "#eaf2fa"
        axes.add_patch(Rectangle((left, y - half - _PAD), box, 2 * (half + _PAD), facecolor=ink, edgecolor=_GREY))
        for at, line in enumerate([*head, *body]):
            weight = "bold" if at < len(head) else "normal"
            axes.text(left + box / 2, y - half + (at + 0.5) * _LINE, line, ha="center", weight=weight, **words)
        if cause:
            axes.text(left - _ARROW, y, "\n".join(cause), ha="right", **words)
            axes.add_patch(FancyArrowPatch((left - _ARROW + 0.04, y), (left, y), **arrow))
    for (a, b), bulge in zip(arcs, bulges, strict=True):
        # Arcs leave below the middle and arrive above it, so that no tail hides in an arrowhead.
        x, start, end = left + box, middles[a] + _PAD, middles[b] - _PAD
        points = [(x, start), (x + 4 / 3 * bulge, start), (x + 4 / 3 * bulge, end), (x, end)]
        axes.add_patch(FancyArrowPatch(path=Path(points, [Path.MOVETO, *[Path.CURVE4] * 3]), **arrow))
    return figure


def _checked(subject: Any) -> "tuple[Cluster, ...]":
    from jgscm.reasoning.ordering import CausalOrdering

    if not isinstance(subject, CausalOrdering):
        raise TypeError(f"Expected the result of jgscm.reasoning.causal_ordering, but got a {type(subject).__name__}.")
    if not 1 <= (count := len(subject.clusters)) <= _MOST_CLUSTERS:
        raise ValueError(f"From 1 to {_MOST_CLUSTERS} clusters fit, but there are {count:,}. Export .graph.to_dot().")
    return subject.clusters


def _lines(names: Sequence[str]) -> list[str]:
    """As many whole names as fit in a few lines, and the number of the rest."""
    lines: list[str] = []
    for at, name in enumerate(printable(name, _LETTERS) for name in names):
        if lines and len(lines[-1]) + len(name) + 2 <= _LETTERS:
            lines[-1] += f", {name}"
        elif len(lines) < _MOST_LINES:
            lines.append(name)
        else:
            return [*lines, f"and {len(names) - at:,} more"]
    return lines


def _fault(cluster: "Cluster") -> list[str]:
    return ["(overdetermined)" if cluster.excess > 0 else "(underdetermined)"] * bool(cluster.excess)


def _extent(lists: list[list[str]]) -> float:
    return _WIDTH * max((len(line) for lines in lists for line in lines), default=0)
