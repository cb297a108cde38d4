"""Exact search by integer programming."""

import dataclasses
import math
from typing import Any

import numpy as np

from jgscm.discovery.checks import check_counts, check_positive
from jgscm.discovery.imset_families import Families
from jgscm.discovery.imset_program import Program
from jgscm.discovery.methods import ScoreMethod, class_of, shifts_of
from jgscm.discovery.progress import progress
from jgscm.discovery.result import Discovery
from jgscm.discovery.scores import LocalScore, bind_score
from jgscm.discovery.scores.gaussian import MomentScore
from jgscm.graph.knowledge import Rules
from jgscm.graph.pattern import Pattern, members

_MOST_FOR_TABLES = 22


@dataclasses.dataclass(frozen=True, repr=False, kw_only=True)
class BoundedDiscovery(Discovery):
    """
    Attributes:
        gap: No DAG within `max_parents` scores higher than `score + gap`. It is 0 unless the time ran out.
        stage: Where the search ended: in the linear "relaxation", in HiGHS's "branching", or in the dynamic program
            over "subsets", which takes over on up to 20 columns, and on up to 24 if too many parent sets are left.
    """

    gap: float
    stage: str

    def __repr__(self) -> str:
        return super().__repr__() + f"\nStopped early: the optimum may be up to {self.gap:.2f} higher" * (self.gap > 0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImsetLP(ScoreMethod):
    """Maximises the score over characteristic imsets, as an integer program on HiGHS with lazy cuts.

    Without `max_parents` it takes as many columns as `Exact`. With it, it takes up to 63 columns and 2²⁵ parent sets.
    Interventions may be hard or soft. It takes the arguments of `ScoreMethod`, and these:

    Args:
        max_parents: The most parents of a variable. The result is then proven best only among such DAGs.
        time_limit: In seconds, counted from when all parent sets are scored. The best DAG so far is then returned with
            its `.gap`. None means no limit.
    """

    max_parents: int | None = None
    time_limit: float | None = 600.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(max_parents=self.max_parents)
        if self.time_limit is not None:
            check_positive("time_limit", self.time_limit, " of seconds")

    def search(self, data: Any) -> BoundedDiscovery:
        score = bind_score(data, self.score, self.penalty, "ImsetLP")
        rules = Rules.of(self.knowledge, score.names)
        dag, program = self._solve(score, rules)
        return BoundedDiscovery(
            class_of(dag, score.design, score.counts, rules),
            score.total([members(parents) for parents in dag.parents]),
            optimal=not program.gap
            and (self.max_parents is None or bool(self.max_parents >= rules.allowed.sum(0).max())),
            shifts=shifts_of(score.tests(), dag),
            gap=program.gap,
            stage=program.stage,
        )

    def best_dag(self, score: LocalScore, rules: Rules) -> Pattern:
        return self._solve(score, rules)[0]

    def _solve(self, score: LocalScore, rules: Rules) -> tuple[Pattern, Program]:
        with progress("ImsetLP") as report:
            families = Families(score, rules, self.max_parents, report)
            program = Program(
                families, _correlation(score), 1e-4 + 10 * score.tolerance, self.time_limit or math.inf, report
            )
            program.solve()
        return Pattern.from_parents(list(map(members, families.masks[program.best].tolist()))), program


def _correlation(score: LocalScore) -> np.ndarray | None:
    """Of the least disturbed settings, if the data is Gaussian and tables over all sets of its columns are small."""
    if not isinstance(score, MomentScore) or len(score.names) > _MOST_FOR_TABLES:
        return None
    targeted = score.design.targeted().sum(1)
    covariance = score.moments.pooled(targeted == targeted.min())[1]
    scales = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), np.inf))
    correlation = (1 - 1e-6) * covariance / scales / scales[:, None]  # shrunk, to be invertible whatever the rows
    np.fill_diagonal(correlation, 1)
    return correlation
