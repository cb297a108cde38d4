"""Graphs with named nodes: DAGs, their equivalence classes, and mixed graphs."""

from jgscm.graph.base import Graph
from jgscm.graph.dag import CPDAG, DAG
from jgscm.graph.distances import Comparison, compare
from jgscm.graph.imset import Imset
from jgscm.graph.knowledge import Knowledge
from jgscm.graph.marks import Mark

__all__ = ["CPDAG", "DAG", "Comparison", "Graph", "Imset", "Knowledge", "Mark", "compare"]
