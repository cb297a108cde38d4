"""Which theorem says how much of a coloured DAG its distribution reveals."""

import dataclasses

from jgscm.gaussian.model import ColoredDAG
from jgscm.graph.dag import CPDAG
from jgscm.model.names import listing

_BOEGE = "Boege–Kubjas–Misra–Solus"


@dataclasses.dataclass(frozen=True)
class Identifiability:
    """What is known about the other DAGs of a family that have the same set of covariance matrices.

    Attributes:
        theorem: The theorem that applies, or None.
        family: What the DAG is compared with. Of other models, and of special parameter values, nothing is said.
        graph: The DAGs that cannot be told apart, or None if no theorem applies.
    """

    theorem: str | None
    family: str | None
    graph: CPDAG | None

    @property
    def identifiable(self) -> bool | None:
        """Whether the DAG is the only one. None means that no theorem decides."""
        return None if self.graph is None else not self.graph.undirected_edges

    def __repr__(self) -> str:
        if self.graph is None:
            return "No known theorem applies to this colouring. `is_equivalent` compares it with any given model."
        if self.identifiable:
            return f"The DAG is identifiable among {self.family} ({self.theorem})."
        edges = listing(map(" --- ".join, sorted(self.graph.undirected_edges)))
        return (
            f"The DAG is not identifiable among {self.family} ({self.theorem}): {self.graph.count():,} DAGs give the "
            f"same model. They differ in {edges}."
        )


def identifiability(model: ColoredDAG) -> Identifiability:
    """Reports the first theorem that covers the model's colouring, for observational data."""
    coloring, graph = model.coloring, model.graph
    edges, vertices = coloring.edges, coloring.vertices
    alone = CPDAG.from_marks(graph.marks, graph.nodes)
    if len(vertices.classes) == 1:
        return Identifiability("Peters–Bühlmann", "DAGs with one vertex colour", alone)
    if edges.is_plain and vertices.is_plain:
        return Identifiability("Verma–Pearl", "DAGs with no shared colour", graph.cpdag())
    if edges.is_plain:
        # A shared variance fixes a vertex's parents, just as an intervention on it does.
        shared = [name for members in vertices.classes if len(members) > 1 for name in members]
        return Identifiability("Wu–Drton", "DAGs with these vertex colours", graph.cpdag(shared))
    if vertices.is_plain and len(edges.classes) == 1:
        return Identifiability(f"{_BOEGE}, one edge colour", "DAGs with one edge colour", alone)
    if coloring.is_bpec:
        return Identifiability(f"{_BOEGE}, BPEC", "BPEC-DAGs", alone)
    return Identifiability(None, None, None)
