"""Searches over causal orders. An order stands for the DAG in which each variable has its best earlier parents."""

import abc
import dataclasses
import math

from jgscm.discovery.checks import check_counts
from jgscm.discovery.equivalence import polished
from jgscm.discovery.methods import ScoreMethod
from jgscm.discovery.permutations.climber import Climber
from jgscm.discovery.progress import progress
from jgscm.discovery.scores import LocalScore
from jgscm.graph.knowledge import Rules
from jgscm.graph.pattern import Pattern

_SLACK = 3  # a variable slides on until that has cost about as much as so many edges
_PATIENCE = 10  # rounds without a gain, each with a restart for each edge
_MOST_ROUNDS = 50


@dataclasses.dataclass(frozen=True, kw_only=True)
class OrderSearch(ScoreMethod):
    """The default method: reinserts variables as `BOSS` does, and restarts from small perturbations of the best order.

    A restart turns a few neighbouring edges round and repairs only what that disturbs, so thousands are affordable.
    Interventions may be hard or soft. It takes the arguments of `ScoreMethod`, and these:

    Args:
        restarts: The default grows with the number of edges, and with how long restarts go on helping.
        seed: Of the perturbations.
    """

    restarts: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(restarts=self.restarts, seed=self.seed)

    def best_dag(self, score: LocalScore, rules: Rules) -> Pattern:
        slack = _SLACK * math.log(score.rows) * max(1, (self.penalty or 0) / 2)
        with progress("OrderSearch") as report:
            climber = Climber(score, rules, self.seed, report)
            climber.slide(slack)
            climber.tuck(1)
            if self.restarts is None:
                _restart_while_it_helps(climber, slack, len(score.names))
            else:
                climber.restart(self.restarts, slack, "restarting")
            climber.slide()
            return polished(score, rules, climber.dag(), report)


def _restart_while_it_helps(climber: Climber, slack: float, size: int) -> None:
    fruitless = 0
    for done in range(_MOST_ROUNDS):
        edges = climber.edges()
        # A restart costs more in a dense graph, and also moves more of it.
        if fruitless >= max(1, round(_PATIENCE * min(1, 2 * size / max(edges, 1)) ** 1.5)):
            return
        fruitless = 0 if climber.restart(max(size, edges), slack, f"round {done + 1} of restarts") else fruitless + 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Multistart(ScoreMethod):
    restarts: int = 0
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(restarts=self.restarts, seed=self.seed)

    @abc.abstractmethod
    def _climb(self, climber: Climber, score: LocalScore) -> None: ...

    def best_dag(self, score: LocalScore, rules: Rules) -> Pattern:
        with progress(type(self).__name__) as report:
            climber, best, highest = Climber(score, rules, self.seed, report), Pattern(0), -math.inf
            for start in range(1 + (self.restarts or 0)):
                if start:
                    climber.shuffle()
                self._climb(climber, score)
                if climber.value() > highest + score.tolerance:
                    best, highest = climber.dag(), climber.value()
            return polished(score, rules, best, report)


@dataclasses.dataclass(frozen=True, kw_only=True)
class BOSS(_Multistart):
    """Moves each variable to its best place until none moves (Andrews et al.), then deletes and turns edges as in GIES.

    Interventions may be hard or soft. It takes the arguments of `ScoreMethod`, and these:

    Args:
        restarts: The number of further climbs, from random orders.
        seed: Of those orders, and of the sequence in which variables move.
    """

    def _climb(self, climber: Climber, score: LocalScore) -> None:
        climber.slide()


@dataclasses.dataclass(frozen=True, kw_only=True)
class GRaSP(_Multistart):
    """Tucks edges, depth first through ties, until no chain of tucks gains (Lam et al.). It ends as `BOSS` does.

    Interventions may be hard or soft. They break the ties that tucks rely on, so with them it reinserts variables too.
    It takes the arguments of `BOSS`, and this:

    Args:
        depth: The length of a chain. Its first tuck may be of any edge, and the others of covered ones.
    """

    depth: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(1, depth=self.depth)

    def _climb(self, climber: Climber, score: LocalScore) -> None:
        climber.tuck(self.depth)
        while score.design.targeted().any() and climber.slide():
            climber.tuck(self.depth)
