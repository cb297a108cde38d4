"""A coloured model in other forms: an SCM, Graphviz text, and a printed summary."""

from collections.abc import Iterable, Mapping
from typing import Any

import equinox as eqx

from jgscm.gaussian.coloring import Coloring
from jgscm.graph.dag import DAG
from jgscm.graph.dot import write_dot
from jgscm.model.names import Draw, checked_names, listing

_MOST_SHOWN = 30


class _Mechanism(eqx.Module):
    terms: tuple[tuple[str, str], ...] = eqx.field(static=True)
    """The name of each weight, and of its parent."""
    noise: str = eqx.field(static=True)

    def __call__(self, draw: Draw) -> Any:
        return sum((draw[weight] * draw[parent] for weight, parent in self.terms), draw[self.noise])


def scm(graph: DAG, weights: Mapping[Any, Any], noises: Mapping[str, Any]) -> Any:
    from jgscm.model.scm import SCM

    names = dict(zip(weights, checked_names((f"weight({a}->{b})" for a, b in weights), "weights"), strict=True))
    mechanisms = {
        name: _Mechanism(tuple((names[parent, name], parent) for parent in graph.parents(name)), noise)
        for name, noise in zip(graph.nodes, noises, strict=True)
    }
    return SCM(mechanisms, exogenous={**noises, **{names[edge]: weight for edge, weight in weights.items()}})


def dot(coloring: Coloring) -> str:
    styles = {member: {"color": ink, "penwidth": "2"} for member, ink in coloring.inks().items()}
    return write_dot(coloring.graph.nodes, coloring.graph.edges, styles)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def summary(coloring: Coloring, values: tuple[Mapping[Any, Any], Mapping[Any, Any]] | None, held: Iterable[str]) -> str:
    """A heading, then a line for each colour."""
    edges, vertices = coloring.edges, coloring.vertices
    heading = (
        f"ColoredDAG: {counted(len(vertices.labels), 'variable')} in {counted(len(vertices.classes), 'colour')}, "
        f"{counted(len(edges.labels), 'edge')} in {counted(len(edges.classes), 'colour')}"
    ) + (f"; do({listing(held)})" if held else "")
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
