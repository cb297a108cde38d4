"""Greedy walks along the edges of the characteristic imset polytope (Linusson, Restadh and Solus).

An edge pair switches the coordinates {i, j} ⊆ A ⊆ S ∪ {i, j} on or off, and a turn pair reverses an edge in some member
of a class. The vectors among these that are imsets of DAGs are those that the moves of `ClassSearch` reach.
"""

import dataclasses

from jgscm.discovery.checks import require_observational
from jgscm.discovery.equivalence import TOGGLE, TURN, ClassSearch
from jgscm.discovery.methods import ScoreMethod
from jgscm.discovery.pc import PC
from jgscm.discovery.progress import progress
from jgscm.discovery.scores import LocalScore
from jgscm.graph.dag import any_member
from jgscm.graph.knowledge import Rules
from jgscm.graph.pattern import Pattern


@dataclasses.dataclass(frozen=True)
class GreedyCIM(ScoreMethod):
    """From the empty graph, takes the best edge pair while it gains, then the best turn pair, until neither does.

    It ends at a local optimum. Interventions may be hard or soft. The arguments are those of `ScoreMethod`.
    """

    def best_dag(self, score: LocalScore, rules: Rules) -> Pattern:
        with progress("GreedyCIM") as report:
            walk = ClassSearch(score, rules, Pattern.of(rules.required), report)
            while sum(map(walk.phase, (TOGGLE, TURN))):
                pass
        return walk.dag


@dataclasses.dataclass(frozen=True, kw_only=True)
class SkeletalGreedyCIM(ScoreMethod):
    """Takes the skeleton from `PC`, then the best turn pair while it gains.

    It takes observational data, the arguments of `ScoreMethod`, and this:

    Args:
        alpha: The level of the tests that go with the score.
    """

    alpha: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        PC(self.alpha)

    def best_dag(self, score: LocalScore, rules: Rules) -> Pattern:
        require_observational(score.design.settings, "SkeletalGreedyCIM", "GreedyCIM()")
        if (tests := score.tests()) is None:
            raise ValueError("SkeletalGreedyCIM needs tests, which a score of your own lacks. Use GreedyCIM().")
        start = any_member(PC(self.alpha, knowledge=self.knowledge).search(tests).graph)
        with progress("SkeletalGreedyCIM") as report:
            walk = ClassSearch(score, rules, Pattern.of(start.arrows), report)
            walk.phase(TURN)
        return walk.dag
