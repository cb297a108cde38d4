"""The search for a DAG whose edges into each variable come in blocks of equal weight."""

import collections
import dataclasses
import math
import numbers
import warnings
from typing import Any, Literal

import numpy as np
from scipy import special

from jgscm.discovery.evidence import orienting_sets
from jgscm.discovery.families import FREE, PLAIN, PROPER
from jgscm.discovery.gaussian import GaussianSearch, check_required, fit_of
from jgscm.discovery.greedy_colors import greedy_families
from jgscm.discovery.orders import Orders
from jgscm.discovery.partitions import best_families
from jgscm.discovery.result import Discovery
from jgscm.gaussian.ordering import correlated_order
from jgscm.gaussian.score import GaussianScore
from jgscm.graph.base import Graph
from jgscm.graph.knowledge import Knowledge, Rules
from jgscm.graph.pattern import Pattern, members

_EXACT_BY_DEFAULT = 13
_MOST_FOR_BIC_ALONE = 20
_MISFIT_LEVEL = 0.001  # for all pairs together
_MOST_COLUMNS = {"exact": 14, "greedy": 40}


@dataclasses.dataclass(frozen=True, kw_only=True)
class GECS(GaussianSearch):
    """Learns the BPEC-DAG with the best BIC: each variable's parents fall into blocks of two or more equal weights.

    The result's `.model` is the fitted `ColoredDAG`, and its DAG is identifiable among BPEC-DAGs. No variable can have
    just one parent, so where that is the truth the result has false edges. A test of its fit warns of that: see
    `single_edges`. Equal weights depend on the columns' units, which are never changed. Interventions must be hard.

    Args:
        penalty: The price of a colour. 1 is the textbook BIC.
        edge_penalty: A further price for each edge, in the same unit. BIC has none, so an edge joins a block for free,
            and blocks of many tiny false edges win. Use 1 to recover a graph. The default is 0, with a warning beyond
            20 columns.
        strategy: "exact" finds the global optimum, for up to 14 columns. "order" searches over causal orders, with
            restarts. "greedy" is the published search, for up to 40 columns, and often ends at a poor local optimum.
            The default is "exact" for up to 13 columns (12 with `single_edges`), and "order" beyond.
        single_edges: Allows blocks of one edge too, so that every plain DAG is a candidate. The result scores at least
            as high as the best plain DAG found, and its `.graph` leaves reversible edges undirected.
        restarts: How often "order" perturbs its best order. The default is 100 and 3 for each column, and fewer for
            graphs of more than about 300 edges.
        seed: Of the perturbations.
        knowledge: Required and forbidden edges, and tiers.
    """

    edge_penalty: float | None = None
    strategy: Literal["exact", "order", "greedy"] | None = None
    single_edges: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.edge_penalty, numbers.Real | None) or not 0 <= (self.edge_penalty or 0) < math.inf:
            raise ValueError(f"`edge_penalty` must be a number, 0 or more, but is {self.edge_penalty!r}.")
        if self.strategy not in (None, "exact", "order", "greedy"):
            raise ValueError(f"`strategy` must be 'exact', 'order', 'greedy' or None, but is {self.strategy!r}.")
        if self.strategy == "greedy" and self.single_edges:
            raise ValueError("The greedy moves keep two edges or more in each block, so they take no `single_edges`.")

    def search(self, data: Any) -> Discovery:
        score = dataclasses.replace(self.score_of(data), edge_penalty=self.edge_penalty or 0.0)
        size = len(score.names)
        strategy = self.strategy or ("exact" if size <= _EXACT_BY_DEFAULT - self.single_edges else "order")
        if size > _MOST_COLUMNS.get(strategy, size):
            raise ValueError(
                f"The {strategy} strategy takes up to {_MOST_COLUMNS[strategy]} columns, but the data has {size}. Use "
                "GECS(strategy='order')."
            )
        if self.edge_penalty is None and size > _MOST_FOR_BIC_ALONE:
            warnings.warn(
                f"With {size} columns, the best BIC comes with many false edges. GECS(edge_penalty=1) avoids them and "
                "is faster; GECS(edge_penalty=0) maximises BIC without this warning.",
                stacklevel=3,
            )
        rules = Rules.of(self.knowledge, score.names)
        families = self._families(score, rules, strategy)
        check_required(score.names, families, rules)
        model = fit_of(score, families).model
        if self.single_edges:
            sets = orienting_sets(score.moments.design, score.moments.counts, Pattern.of(model.graph.arrows))
            graph = _identified(model, [[score.names[node] for node in own] for own in sets], self.knowledge)
        else:
            _warn_of_misfit(score, rules, families, graph := model.graph)
        return Discovery(graph, score.total(families), model, strategy == "exact")

    def _families(self, score: GaussianScore, rules: Rules, strategy: str) -> list[list[list[int]]]:
        if strategy == "exact":
            return best_families(score, rules, 1 if self.single_edges else 2)
        if strategy == "greedy":
            return greedy_families(score, rules)
        orders = Orders(score, rules, correlated_order(score.moments), self.seed).search(PLAIN, self.restarts)
        if self.single_edges:
            return orders.search(FREE, self.restarts).families()
        return orders.search(FREE, self.restarts).search(PROPER, self.restarts).families()


def _warn_of_misfit(score: GaussianScore, rules: Rules, families: list[list[list[int]]], graph: Graph) -> None:
    """Tests, for each variable and each that could be its parent, whether that edge needs a weight of its own."""
    size, pattern = len(families), Pattern.of(graph.arrows)
    statistics = np.zeros((size, size))
    for node, family in enumerate(families):
        covariance = score.covariances[score.pool[node]]
        sums = np.array([np.isin(range(size), block) for block in family], float).reshape(-1, size)
        cross = sums @ covariance
        weights = np.linalg.solve(cross @ sums.T, cross)
        rest, link = covariance.diagonal() - (cross * weights).sum(0), covariance[node] - cross[:, node] @ weights
        free = rules.allowed[:, node] & (rest > 1e-9 * covariance.diagonal())
        free[members(pattern.reach(1 << node))] = False
        statistics[free, node] = score.rows[node] * link[free] ** 2 / rest[free] / rest[node]
    if misfits := (statistics.max(0) > special.chdtri(1, _MISFIT_LEVEL / size**2)).sum():
        cause, effect = (score.names[node] for node in np.unravel_index(statistics.argmax(), statistics.shape))
        warnings.warn(
            f"The result does not fit {misfits} of the {size} variables: {cause} -> {effect}, for one, needs a weight "
            "of its own, which a BPEC-DAG cannot give it. Expect false edges and directions, and use "
            "GECS(single_edges=True, edge_penalty=1) or the default method.",
            stacklevel=4,
        )


def _identified(model: Any, targets: list[list[str]], knowledge: Knowledge | None = None) -> Graph:
    """The directions shared by the models that reversing covered single edges leads to.

    A block's sum acts as one more parent of the variables that it enters, just as an experiment on them does.
    """
    heads = collections.defaultdict(list)
    for edges in model.edge_classes:
        if len(edges) > 1:
            heads[frozenset(cause for cause, _ in edges)].append(edges[0][1])
    essential = model.graph.cpdag([*targets, *heads.values()])
    oriented = Rules.of(knowledge, essential.nodes).orient(Pattern.of(essential.to_numpy() > 0))
    return Graph.from_numpy(oriented.adjacency(), essential.nodes)
