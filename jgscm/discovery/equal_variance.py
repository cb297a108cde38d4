"""The search for a DAG whose noises all have one variance."""

import dataclasses
import math
from typing import Any

import numpy as np

from jgscm.discovery.families import PLAIN
from jgscm.discovery.gaussian import GaussianSearch, check_required, fit_of
from jgscm.discovery.orders import Orders
from jgscm.discovery.result import Discovery
from jgscm.fitting.result import penalized
from jgscm.gaussian.ordering import top_down_order
from jgscm.graph.knowledge import Rules


@dataclasses.dataclass(frozen=True)
class EqualVariance(GaussianSearch):
    """Learns a DAG with one vertex colour, all of whose directions are identifiable (Peters and Bühlmann).

    It starts from the top-down order, then maximises BIC over orders and over the variance in turn. The assumption is
    about the columns' own units: they are never rescaled, and standardising them destroys it. Interventions must be
    hard ones.

    Args:
        penalty: 1 is the textbook BIC. The default of 2 gives fewer false edges.
        restarts: How often the best order is perturbed and improved again. The default is 100 and 3 for each column.
        seed: Of the perturbations.
        knowledge: Required and forbidden edges, and tiers.
    """

    penalty: float = 2.0

    def search(self, data: Any) -> Discovery:
        score = self.score_of(data)
        rules = Rules.of(self.knowledge, score.names)
        targeted = score.moments.design.targeted().sum(1)
        order = top_down_order(score.moments.pooled(targeted == targeted.min())[1])

        def noise_of(families: Any) -> float:
            return float(np.average([score.variance(*entry) for entry in enumerate(families)], weights=score.rows))

        # Free variances give the first estimate of the shared one, but not the order to go on from.
        families = Orders(score, rules, order, self.seed).search(PLAIN, 0).families()
        orders = Orders(score, rules, order, self.seed)
        for budget in (0, self.restarts):
            former, restarts = 0.0, budget
            while not math.isclose(former, noise := noise_of(families), rel_tol=1e-9):
                families, former, restarts = orders.search(PLAIN, restarts, noise).families(), noise, 0
        check_required(score.names, families, rules)
        fitted = fit_of(score, families, dict.fromkeys(score.names, 0))
        value = penalized(fitted.log_likelihood, fitted.dimension, fitted.rows, self.penalty)
        return Discovery(fitted.model.graph, float(value), fitted.model)
