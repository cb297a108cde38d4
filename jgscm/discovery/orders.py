"""Iterated local search over orders, for plain DAGs and for DAGs whose parents come in blocks."""

import numpy as np

from jgscm.discovery.families import PLAIN, TOLERANCE, family_type
from jgscm.discovery.gaussian import edge_costs
from jgscm.discovery.reinsertion import ACTIVE, BEST, SCRATCH, STAY, TOUCHED, relocate
from jgscm.gaussian.score import GaussianScore
from jgscm.graph.knowledge import Rules

_FIRST_CAPACITY = 48
_EFFORT = 4e7  # restarts times squared edges, to which the time of a search with blocks is proportional
_SLACK = 10  # after a perturbation a variable slides on until that has cost as much as so many parameters
_MOVES_PER_CALL = 64  # Ctrl-C is heard between calls


class Orders:
    """An order with a family for each variable, which `search` improves in place.

    Args:
        score: What is maximised.
        rules: Background knowledge.
        order: Where to start.
        seed: Of the random perturbations.
    """

    def __init__(self, score: GaussianScore, rules: Rules, order: np.ndarray, seed: int) -> None:
        order, self._covariances = rules.sort(order), np.stack([*score.covariances, edge_costs(score, rules).T])
        self._score, self._random = score, np.random.default_rng(seed)
        self._size = size = len(order)
        # Random choices go by rank in the first order, so that they do not depend on the order of the columns.
        self._ranked = np.array(order, np.int64)
        self._order, self._position = self._ranked.copy(), np.argsort(order)
        self._flags = np.zeros((2, size), bool)
        self._allocate(_FIRST_CAPACITY)

    def _allocate(self, capacity: int) -> None:
        self._records = np.zeros(2 * self._size + SCRATCH, family_type(capacity))
        self._families = own = self._records[: self._size]
        own["node"], own["pool"], own["rows"] = np.arange(self._size), self._score.pool, self._score.rows
        own["toll"], own["fee"] = 2 * self._score.price, 2 * self._score.edge_price

    def _make_room(self) -> bool:
        """Enlarges the records if a family has filled its own. Their regressions must then be fitted anew."""
        former = self._families
        capacity = former["parent"].shape[1] - 1
        if former["parents"].max() < capacity:
            return False
        self._allocate(2 * capacity)
        for field in ("parents", "blocks", "noise"):
            self._families[field] = former[field]
        for field in ("parent", "block"):
            self._families[field][:, : capacity + 1] = former[field]
        return True

    def families(self) -> list[list[list[int]]]:
        """Each variable's parents, in blocks."""
        found = []
        for family in self._families:
            parent, block = family["parent"][: family["parents"]], family["block"][: family["parents"]]
            found.append(sorted(sorted(parent[block == k].tolist()) for k in range(family["blocks"])))
        return found

    def search(self, rule: int = PLAIN, restarts: int | None = None, noise: float = 0.0) -> "Orders":
        """Descends, then `restarts` times perturbs the best order and descends again.

        Args:
            rule: What blocks may be.
            restarts: The default grows with the number of variables, and is cut for a dense graph with blocks.
            noise: The noise variance of all variables, or 0 if each has its own.
        """
        self._families["noise"] = noise
        self._settle(rule)
        self._iterate(rule, self._default_restarts(rule) if restarts is None else restarts)
        self._settle(rule)
        return self

    def _default_restarts(self, rule: int) -> int:
        wanted, edges = 100 + 3 * self._size, self._families["parents"].sum()
        return wanted if rule == PLAIN else min(wanted, int(_EFFORT / (1 + edges) ** 2))

    def _cost(self) -> float:
        return self._families["cost"].sum()

    def _move(self, rule: int, nodes: np.ndarray, goals: np.ndarray | int, slack: float = np.inf) -> None:
        moves = np.empty((len(nodes), 2), np.int64)
        moves[:, 0], moves[:, 1] = nodes, goals
        state = self._records, self._covariances, self._order, self._position, self._flags
        for start in range(0, len(moves), _MOVES_PER_CALL):
            relocate(*state, rule, moves[start : start + _MOVES_PER_CALL], slack)

    def _descend(self, rule: int, slack: float = np.inf) -> None:
        cost = np.inf
        while self._flags[ACTIVE].any() and self._cost() < cost:
            cost = self._cost()
            self._move(rule, self._random.permutation(self._ranked), BEST, slack)

    def _settle(self, rule: int) -> None:
        """Descends until neither a new search of any family nor any reinsertion helps."""
        cost = np.inf
        while True:
            self._move(rule, self._ranked, STAY)
            self._descend(rule)
            former, cost = cost, self._cost()
            if not self._make_room() and not cost < former - TOLERANCE:
                return

    def _iterate(self, rule: int, restarts: int) -> None:
        if self._size < 2 or not restarts:
            return
        current = self._families.view(np.uint8).reshape(self._size, -1)  # bytes copy faster than fields
        best, order, least = current.copy(), self._order.copy(), self._cost()
        for _ in range(restarts):
            self._flags[:] = False
            self._perturb(rule)
            self._descend(rule, _SLACK * 2 * self._score.price)
            touched = self._flags[TOUCHED]
            # Ties are kept, which walks through an equivalence class to the members that have a way out.
            if self._cost() < least + TOLERANCE:
                best[touched], order[:], least = current[touched], self._order, min(least, self._cost())
            else:
                current[touched], self._order[:], self._position[order] = best[touched], order, np.arange(self._size)

    def _perturb(self, rule: int) -> None:
        """Swaps a few pairs of variables: any two, or two that are close in the graph."""
        node = self._ranked[self._random.integers(self._size)]
        for _ in range(self._random.integers(1, 4)):
            parents = self._families["parent"][node, : self._families["parents"][node]]
            choices = parents if len(parents) and self._random.random() < 0.7 else self._ranked
            other = choices[self._random.integers(len(choices))]
            self._move(rule, np.array([node, other]), self._position[[other, node]])
            node = other
