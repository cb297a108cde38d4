"""A coloured model in other forms: an SCM, Graphviz text, and a printed summary."""

from collections.abc import Iterable, Mapping
from typing import Any

import equinox as eqx

from jgscm.gaussian.coloring import Coloring
from jgscm.graph.dag import DAG
from jgscm.graph.dot import write_dot
from jgscm.model.names import Draw, listing

_MOST_SHOWN = 30


class _Mechanism(eqx.Module):
    weights: dict[str, Any]
    noise: str = eqx.field(static=True)

    def __call__(self, draw: Draw) -> Any:
        return sum((weight * draw[parent] for parent, weight in self.weights.items()), draw[self.noise])


def scm(graph: DAG, weights: Mapping[Any, Any], exogenous: Mapping[str, Any]) -> Any:
    from jgscm.model.scm import SCM

    mechanisms = {
        name: _Mechanism({parent: weights[parent, name] for parent in graph.parents(name)}, noise)
        for name, noise in zip(graph.nodes, exogenous, strict=True)
    }
    return SCM(mechanisms, exogenous=dict(exogenous))


def dot(coloring: Coloring) -> str:
    inks = coloring.edges.inks() | coloring.vertices.inks()
    styles = {member: {"color": ink, "penwidth": "2"} for member, ink in inks.items()}
    return write_dot(coloring.graph.nodes, coloring.graph.edges, styles)


def summary(coloring: Coloring, values: tuple[Mapping[Any, Any], Mapping[Any, Any]] | None, held: Iterable[str]) -> str:
    """A heading, then a line for each colour."""
    edges, vertices = coloring.edges, coloring.vertices
    heading = (
        f"ColoredDAG: {len(vertices.labels)} variables in {len(vertices.classes)} colours, {len(edges.labels)} edges "
        f"in {len(edges.classes)} colours" + (f"; do({listing(held)})" if held else "")
    )
    lines = []
    for members in edges.classes:
        effects = {effect for _, effect in members}
        block = f"{listing(cause for cause, _ in members)} -> {members[0][1]}"
        text = block if len(effects) == 1 else listing(map(" -> ".join, members))
        lines.append(text + (f": {values[0][members[0]]:.5g}" if values else ""))
    for members in vertices.classes:
        if values or len(members) > 1:
            lines.append(f"noise variance of {listing(members)}" + (f": {values[1][members[0]]:.5g}" if values else ""))
    if len(lines) > _MOST_SHOWN:
        lines[_MOST_SHOWN:] = [f"... and {len(lines) - _MOST_SHOWN} more"]
    return "\n  ".join([heading, *lines])
