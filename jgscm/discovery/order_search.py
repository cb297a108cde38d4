"""The search for a plain Gaussian DAG."""

import dataclasses
from typing import Any

from jgscm.discovery.families import PLAIN
from jgscm.discovery.gaussian import GaussianSearch, dag_of
from jgscm.discovery.orders import Orders, correlated_order
from jgscm.discovery.result import Discovery


@dataclasses.dataclass(frozen=True)
class OrderSearch(GaussianSearch):
    """Maximises the Gaussian BIC by moving one variable at a time to its best place in a causal order.

    It returns the equivalence class under the data's interventions, which must be hard ones. Units do not matter.

    Args:
        penalty: 1 is the textbook BIC. The default of 2 gives fewer false edges.
        restarts: How often the best order is perturbed and improved again. The default is 100 and 3 for each column.
        seed: Of the perturbations.
    """

    penalty: float = 2.0

    def search(self, data: Any) -> Discovery:
        score = self.score_of(data)
        families = Orders(score, correlated_order(score), self.seed).search(PLAIN, self.restarts).families()
        return Discovery(dag_of(score.names, families).cpdag(score.targets), score.total(families))
