"""Greedy equivalence search."""

import dataclasses

from jgscm.discovery.checks import require_observational
from jgscm.discovery.equivalence import DELETE, INSERT, TURN, ClassSearch
from jgscm.discovery.methods import ScoreMethod
from jgscm.discovery.progress import progress
from jgscm.discovery.scores import LocalScore
from jgscm.graph.knowledge import Rules
from jgscm.graph.pattern import Pattern


@dataclasses.dataclass(frozen=True)
class GES(ScoreMethod):
    """Inserts the best edge while that raises the score, then deletes likewise (Chickering).

    It takes observational data. The arguments are those of `ScoreMethod`.
    """

    def best_dag(self, score: LocalScore, rules: Rules) -> Pattern:
        require_observational(score.design.settings, "GES", "GIES()")
        with progress("GES") as report:
            search = ClassSearch(score, rules, Pattern.of(rules.required), report)
            search.phase(INSERT)
            search.phase(DELETE)
        return search.dag


@dataclasses.dataclass(frozen=True)
class GIES(ScoreMethod):
    """Inserts, deletes and turns edges in rounds, until none of these raises the score (Hauser and Bühlmann).

    Interventions may be hard or soft. With them it can end at a wrong class however many rows there are, which
    `OrderSearch` does far less often. The arguments are those of `ScoreMethod`.
    """

    def best_dag(self, score: LocalScore, rules: Rules) -> Pattern:
        with progress("GIES") as report:
            search = ClassSearch(score, rules, Pattern.of(rules.required), report)
            while sum(map(search.phase, (INSERT, DELETE, TURN))):
                pass
        return search.dag
