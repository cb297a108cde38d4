"""Drawing a causal ordering."""

from collections.abc import Container, Sequence
from typing import TYPE_CHECKING, Any

from jgscm.plot.diagrams import Box, Link, diagram
from jgscm.plot.style import GREY
from jgscm.plot.words import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from jgscm.reasoning.ordering import CausalOrdering, Cluster

_MOST_CLUSTERS = 200
_MOST_LINES, _LETTERS = 5, 32  # of one list of names


def ordering(subject: "CausalOrdering", title: str | None = None) -> "Figure":
    """Draws each cluster as a box below those that it reads, with its variables in bold and then its equations.

    Its exogenous causes and doses come last, in grey. A cluster with too many or too few equations is red. For the
    Markov ordering graph, use `graph(subject.markov_graph)`.

    Args:
        subject: What `jgscm.causal_ordering` returned, with up to 200 clusters and 1,000 edges between them.
        title: Written above the picture.
    """
    clusters = _checked(subject)
    homes = {name: at for at, cluster in enumerate(clusters) for name in cluster.variables}
    arcs = sorted({(homes[name], at) for at, c in enumerate(clusters) for name in c.parents if name in homes})
    return diagram([_box(cluster, homes) for cluster in clusters], [Link(a, b) for a, b in arcs], title)


def _box(cluster: "Cluster", variables: Container[str]) -> Box:
    fault = ["(overdetermined)" if cluster.excess > 0 else "(underdetermined)"] * bool(cluster.excess)
    lines = [
        *((line, {"weight": "bold"}) for line in _lines(cluster.variables)),
        *((line, {}) for line in _lines(cluster.equations, "by ") + fault),
        *((line, {"color": GREY}) for line in _lines([x for x in cluster.parents if x not in variables], "from ")),
    ]
    return Box(lines, fill="#fde0dd" if cluster.excess else "#eaf2fa")


def _checked(subject: Any) -> "tuple[Cluster, ...]":
    from jgscm.reasoning.ordering import CausalOrdering

    if not isinstance(subject, CausalOrdering):
        raise TypeError(f"Expected the result of jgscm.reasoning.causal_ordering, but got a {type(subject).__name__}.")
    if not 1 <= (count := len(subject.clusters)) <= _MOST_CLUSTERS:
        raise ValueError(f"From 1 to {_MOST_CLUSTERS} clusters fit, but there are {count:,}. Export .graph.to_dot().")
    return subject.clusters


def _lines(names: Sequence[str], lead: str = "") -> list[str]:
    """As many whole names as fit in a few lines, and the number of the rest."""
    lines: list[str] = []
    for at, name in enumerate(printable(name, _LETTERS) for name in names):
        if lines and len(lines[-1]) + len(name) + 2 <= _LETTERS:
            lines[-1] += f", {name}"
        elif len(lines) < _MOST_LINES:
            lines.append(name if lines else lead + name)
        else:
            return [*lines, f"and {len(names) - at:,} more"]
    return lines
