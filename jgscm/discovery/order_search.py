"""Searches over causal orders. An order stands for the DAG in which each variable has its best earlier parents."""

import abc
import dataclasses
import math

from jgscm.discovery.checks import check_counts
from jgscm.discovery.equivalence import pruned
from jgscm.discovery.methods import ScoreMethod
from jgscm.discovery.permutations.climber import Climber
from jgscm.discovery.progress import progress
from jgscm.discovery.scores import LocalScore
from jgscm.graph.knowledge import Rules
from jgscm.graph.pattern import Pattern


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
        import os

        slack = float(os.environ.get("SL", 6)) * math.log(score.rows)
        with progress("OrderSearch") as report:
            climber = Climber(score, rules, self.seed, report)
            climber.slide(slack)
            quiet = 0
            while quiet < int(os.environ.get("Q", 3)):
                quiet = (
                    0
                    if climber.restart(climber._parent_counts().sum(), slack, "", int(os.environ.get("K", 3)))
                    else quiet + 1
                )
            return pruned(score, rules, climber.dag(), report)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Multistart(ScoreMethod):
    restarts: int = 0
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(restarts=self.restarts, seed=self.seed)

    @abc.abstractmethod
    def _climb(self, climber: Climber) -> None: ...

    def best_dag(self, score: LocalScore, rules: Rules) -> Pattern:
        with progress(type(self).__name__) as report:
            climber, best, highest = Climber(score, rules, self.seed, report), Pattern(0), -math.inf
            for start in range(1 + (self.restarts or 0)):
                if start:
                    climber.shuffle()
                self._climb(climber)
                if climber.value() > highest + score.tolerance:
                    best, highest = climber.dag(), climber.value()
            return pruned(score, rules, best, report)


@dataclasses.dataclass(frozen=True, kw_only=True)
class BOSS(_Multistart):
    """Moves each variable to its best place until none moves, and ends with the backward phase of GES (Andrews et al.).

    Interventions may be hard or soft. It takes the arguments of `ScoreMethod`, and these:

    Args:
        restarts: The number of further climbs, from random orders.
        seed: Of those orders, and of the sequence in which variables move.
    """

    def _climb(self, climber: Climber) -> None:
        climber.slide()


@dataclasses.dataclass(frozen=True, kw_only=True)
class GRaSP(_Multistart):
    """Tucks edges, depth first through ties, until no chain of tucks gains (Lam et al.). It ends as `BOSS` does.

    Interventions may be hard or soft. It takes the arguments of `BOSS`, and this:

    Args:
        depth: The length of a chain. Its first tuck may be of any edge, and the others of covered ones.
    """

    depth: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(1, depth=self.depth)

    def _climb(self, climber: Climber) -> None:
        climber.tuck(self.depth)
