"""The search that is sure to find the best DAG."""

import dataclasses
from typing import Any

import numpy as np

from jgscm.discovery.methods import ScoreMethod
from jgscm.discovery.progress import progress
from jgscm.discovery.result import Discovery
from jgscm.discovery.scores import LocalScore
from jgscm.discovery.subsets import best_parent_sets, permitted
from jgscm.graph.knowledge import Rules
from jgscm.graph.pattern import Pattern, members


@dataclasses.dataclass(frozen=True)
class Exact(ScoreMethod):
    """Finds the global optimum by dynamic programming over subsets, with hard or soft interventions.

    Time and memory double with each variable. It takes 24 columns of measurements, log₂(2³⁵ / rows) categorical ones,
    and 14 with a score of your own. The arguments are those of `ScoreMethod`.
    """

    def search(self, data: Any) -> Discovery:
        return dataclasses.replace(super().search(data), optimal=True)

    def best_dag(self, score: LocalScore, rules: Rules) -> Pattern:
        size = len(score.names)
        if size > score.most_for_exact:
            raise ValueError(
                f"Exact takes up to {score.most_for_exact} columns of this data, but it has {size}. Use the default, "
                "OrderSearch(), or ImsetLP()."
            )
        with progress("Exact") as report:

            def table(node: int) -> np.ndarray:
                report(f"scoring the parents of variable {node + 1} of {size}")
                return permitted(score.table(node), rules, node)

            return Pattern.from_parents([members(mask) for mask in best_parent_sets(map(table, range(size)))])
