"""QIGTreeLearn: a tree by mutual information, then its best orientation."""

import dataclasses
import itertools
import math
from typing import Literal

import numpy as np
from scipy import special
from scipy.sparse.csgraph import minimum_spanning_tree

from jgscm.discovery.checks import check_counts
from jgscm.discovery.evidence import FEWEST_ROWS
from jgscm.discovery.methods import ScoreMethod
from jgscm.discovery.scores import LocalScore
from jgscm.discovery.scores.discrete import CountScore
from jgscm.discovery.scores.gaussian import MomentScore
from jgscm.discovery.tree_orientation import Choices, by_dynamic_program, by_linear_program
from jgscm.graph.knowledge import Rules
from jgscm.graph.pattern import Pattern

MOST_SETS = 2**18
_ROWS_AT_A_TIME = 2**13
_SOLVERS = {"dynamic": by_dynamic_program, "linear": by_linear_program}


@dataclasses.dataclass(frozen=True, kw_only=True)
class QIGTreeLearn(ScoreMethod):
    """Learns a DAG whose skeleton has no cycle, from hard or soft interventions on any targets or from none.

    The skeleton is the spanning tree with the most mutual information within the settings. Its orientation is the
    exact optimum of the score (Hollering, Johnson and Solus). It takes the arguments of `ScoreMethod`, and these:

    Args:
        solver: "dynamic" is the dynamic program. "linear" is the linear program over the facets of the tree's imset
            polytope, which finds the same optimum.
        spanning: Keeps all edges of the tree. By default those that lower the score are dropped.
        max_parents: The most parents of a variable. Without it a variable can have 18 neighbours.
    """

    solver: Literal["dynamic", "linear"] = "dynamic"
    spanning: bool = False
    max_parents: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(1, max_parents=self.max_parents)
        if self.solver not in _SOLVERS:
            raise ValueError(f"`solver` must be 'dynamic' or 'linear', but is {self.solver!r}.")

    def best_dag(self, score: LocalScore, rules: Rules) -> Pattern:
        joined, targeted = _spanning_forest(score, rules), score.design.targeted().sum(0) > 0
        most = len(joined) if self.max_parents is None else self.max_parents
        for node, degree in enumerate(joined.sum(0).tolist()):
            if sum(math.comb(degree, size) for size in range(min(degree, most) + 1)) > MOST_SETS:
                raise ValueError(
                    f"{score.names[node]!r} has {degree} neighbours in the tree, which make over {MOST_SETS:,} parent "
                    "sets. Set a small `max_parents`, or use OrderSearch()."
                )
        nodes = [_choices(score, rules, node, own, most, targeted[node]) for node, own in enumerate(joined)]
        if not _has_orientation(nodes):
            raise ValueError(f"No orientation of the tree respects both the knowledge and max_parents={most}.")
        while True:
            parents = _SOLVERS[self.solver](nodes)
            if self.spanning or not (weak := _weakest(score, rules, parents)):
                return Pattern.from_parents(parents)
            for a, b in weak:
                joined[a, b] = joined[b, a] = False
            for node in {end for edge in weak for end in edge}:
                nodes[node] = _choices(score, rules, node, joined[node], most, targeted[node])


def _information(score: LocalScore) -> np.ndarray:
    """Rows times mutual information, summed over settings. Pooling them would join what different experiments shift."""
    size = len(score.names)
    total = np.zeros((size, size))
    if isinstance(score, MomentScore):
        for setting, rows in enumerate(score.moments.counts):
            covariance = score.moments.pooled(np.arange(len(score.moments.counts)) == setting)[1]
            scales = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), np.inf))
            explained = np.minimum((covariance / scales / scales[:, None]) ** 2, 1 - 1e-15)
            total -= (rows >= FEWEST_ROWS) * rows / 2 * np.log1p(-explained)  # in fewer, chance makes them near 1
    elif isinstance(score, CountScore):
        starts = np.cumsum([0, *score.codes.levels])
        for flags in np.split(score.flags[:, : starts[-1]], np.cumsum(score.counts)[:-1]):
            counts = np.zeros((starts[-1],) * 2)
            for start in range(0, len(flags), _ROWS_AT_A_TIME):
                block = flags[start : start + _ROWS_AT_A_TIME].astype(np.float32)
                counts += block.T @ block
            terms = special.xlogy(counts, counts / len(flags))
            terms = np.add.reduceat(np.add.reduceat(terms, starts[:-1], 0), starts[:-1], 1)
            total += terms - terms.diagonal() - terms.diagonal()[:, None]
    else:  # a score of the user's own says what dependence means
        total = np.array([score.toggles(node, []) for node in range(size)])
    return np.maximum(total, total.T)


def _spanning_forest(score: LocalScore, rules: Rules) -> np.ndarray:
    required, information = rules.required | rules.required.T, _information(score)
    costs = np.where(required, 1, 2 + information.max() - information) * (rules.allowed | rules.allowed.T)
    # Sorted by name, so that the order of the columns does not decide ties.
    by_name = np.ix_(*[np.argsort(score.names)] * 2)
    joined = np.zeros_like(required)
    joined[by_name] = minimum_spanning_tree(costs[by_name]).toarray() > 0
    joined |= joined.T
    for a, b in np.argwhere(rules.required & ~joined):
        raise ValueError(
            f"The required edge {score.names[a]} -> {score.names[b]} closes a loop with the other required edges, but "
            "QIGTreeLearn learns trees. Use OrderSearch()."
        )
    return joined


def _choices(score: LocalScore, rules: Rules, node: int, joined: np.ndarray, most: int, targeted: bool) -> Choices:
    neighbours = np.flatnonzero(joined)
    allowed, forced = rules.allowed[neighbours, node], ~rules.allowed[node, neighbours]
    fixed, free = np.flatnonzero(forced).tolist(), np.flatnonzero(allowed & ~forced).tolist()
    sizes = range(min(len(free), most - len(fixed)) + 1)
    sets = [[*fixed, *chosen] for size in sizes for chosen in itertools.combinations(free, size)]
    inward = np.zeros((len(sets), len(neighbours)), bool)
    for row, chosen in zip(inward, sets, strict=True):
        row[chosen] = True
    scores = np.array([score.local(node, neighbours[row].tolist()) for row in inward])
    return Choices(neighbours.tolist(), inward, scores, bool(targeted or len(free) < len(neighbours)))


def _has_orientation(nodes: list[Choices]) -> bool:
    if not all(len(own.scores) for own in nodes):
        return False
    parents = by_dynamic_program(nodes)
    return all((a in parents[b]) != (b in parents[a]) for a, own in enumerate(nodes) for b in own.neighbours)


def _weakest(score: LocalScore, rules: Rules, parents: list[list[int]]) -> list[tuple[int, int]]:
    """For each variable, the edge into it whose removal raises the score most, if there is one."""
    found = []
    for node, own in enumerate(parents):
        gains = score.toggles(node, own)
        if weak := [parent for parent in own if gains[parent] > 0 and not rules.required[parent, node]]:
            found.append((max(weak, key=gains.__getitem__), node))
    return found
