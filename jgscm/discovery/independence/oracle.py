"""Exact answers from a known graph, in place of data."""

import functools
from collections.abc import Iterable

import numpy as np

from jgscm.discovery.independence.base import Group, Tests
from jgscm.graph.base import Nodes
from jgscm.graph.dag import DAG, as_dag
from jgscm.graph.marks import OpenWalks
from jgscm.graph.pattern import mask_of


class DSeparation(Tests):
    """Stands in for the data of a method that uses tests, as in `discover(DSeparation(dag), PC())`.

    Args:
        dag: The truth.
        hidden: Its nodes that are not observed.
        targets: The targets of each soft intervention. Setting 0 is observational, and these follow it.
    """

    def __init__(self, dag: DAG, hidden: Nodes = (), targets: Iterable[Nodes] = ()) -> None:
        dag = as_dag(dag)
        self._observed = np.setdiff1d(np.arange(len(dag.nodes)), dag.indices(hidden))
        self.names = tuple(dag.nodes[node] for node in self._observed)
        experiments = [(), *(tuple(dag.nodes[node] for node in dag.indices(target)) for target in targets)]
        for name in sorted(set().union(*experiments) - set(self.names)):
            raise ValueError(f"The target {name!r} is hidden, but targets must be observed.")
        self.settings = [(experiment, "soft") for experiment in experiments]
        self.counts = [np.inf] * len(experiments)
        marks, self._size = dag.augmented(experiments).marks, len(dag.nodes)
        sources, walks = range(self._size, len(marks)), OpenWalks(marks)
        self._connected = functools.cache(lambda start, given: walks.ends([start], {*given, *sources}))

    def __repr__(self) -> str:
        return f"DSeparation({len(self.names)} of {self._size} variables observed, {len(self.settings)} settings)"

    def independent(self, group: Group, queries: np.ndarray) -> np.ndarray:
        rows = self._observed[queries].tolist()
        return np.array([not self._connected(a, frozenset(given)) >> b & 1 for a, b, *given in rows], float)

    def invariant(self, first: Group, second: Group, queries: np.ndarray) -> np.ndarray:
        sources, rows = mask_of(first + second) << self._size, self._observed[queries].tolist()
        return np.array([not sources & self._connected(a, frozenset(given)) for a, *given in rows], float)
