"""The labelled DAG of a CStree."""

from collections.abc import Hashable, Mapping

from jgscm.cstree.independence import idle_contexts
from jgscm.cstree.structure import Structure
from jgscm.graph import dot
from jgscm.graph.base import Edge
from jgscm.graph.dag import DAG


class LDAG(DAG):
    """A DAG whose edges are labelled with the contexts in which they have no effect. It compares as a plain DAG."""

    labels: Mapping[Edge, tuple[dict[str, Hashable], ...]] = {}
    """The contexts by `(cause, effect)`, for the edges that have any."""

    @classmethod
    def of(cls, structure: Structure) -> "LDAG":
        """k → j where k is in a context of j. Its labels cover the contexts of j that lack k."""
        names, idle = structure.names, idle_contexts(structure)
        labels = {(names[k], names[j]): tuple(map(structure.context, faces)) for (k, j), faces in idle.items()}
        graph = cls(labels, names)
        graph.labels = {edge: contexts for edge, contexts in labels.items() if contexts}
        return graph

    def label(self, cause: str, effect: str) -> str:
        """An edge's contexts as text, one on each line."""
        contexts = self.labels.get((cause, effect), ())
        return "\n".join(", ".join(f"{name} = {value}" for name, value in context.items()) for context in contexts)

    def to_dot(self) -> str:
        return dot.write_dot(self.nodes, self.edges, {edge: {"label": self.label(*edge)} for edge in self.labels})
