"""What the methods that use a score share, and those that use tests: their settings, and the way to a result."""

import abc
import dataclasses
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from jgscm.discovery.checks import check_penalty
from jgscm.discovery.evidence import orienting_sets
from jgscm.discovery.independence import Tests, bind_tests
from jgscm.discovery.independence.base import Group
from jgscm.discovery.result import Discovery
from jgscm.discovery.scores import LocalScore, bind_score
from jgscm.gaussian.moments import Design
from jgscm.graph.base import Graph
from jgscm.graph.dag import CPDAG
from jgscm.graph.knowledge import Knowledge, Rules
from jgscm.graph.marks import from_adjacency
from jgscm.graph.pattern import Pattern, mask_of, members

_SHIFT_LEVEL = 0.01  # for all variables and settings together


@dataclasses.dataclass(frozen=True)
class ScoreMethod(abc.ABC):
    """A search for the equivalence class with the highest score.

    Args:
        penalty: Of the BIC. 1 is the textbook's. The default is 2 for measurements, and 1 for categories.
        score: In place of that BIC: `GaussianBIC`, `DiscreteBIC`, `BDeu`, or a function `(table, variable, parents)`.
        knowledge: Required and forbidden edges, and tiers.
    """

    penalty: float | None = None
    _: dataclasses.KW_ONLY
    score: Any = None
    knowledge: Knowledge | None = None

    def __post_init__(self) -> None:
        _check_strategy("score", self.score, "BDeu()")
        if self.penalty is not None:
            check_penalty(self.penalty)
            if self.score is not None:
                raise ValueError("Give `penalty` or `score`, not both: a score carries its own, as in GaussianBIC(1).")

    def search(self, data: Any) -> Discovery:
        score = bind_score(data, self.score, self.penalty, type(self).__name__)
        rules = Rules.of(self.knowledge, score.names)
        dag = self.best_dag(score, rules)
        value = score.total([members(parents) for parents in dag.parents])
        return Discovery(class_of(dag, score.design, score.counts, rules), value, shifts=shifts_of(score.tests(), dag))

    @abc.abstractmethod
    def best_dag(self, score: LocalScore, rules: Rules) -> Pattern: ...


@dataclasses.dataclass(frozen=True)
class ConstraintMethod:
    """A search that is guided by tests.

    Args:
        alpha: The level of each test. A larger one keeps more edges.
        test: `FisherZ`, `GSquared`, or a function `(table, a, b, given)` that returns a p-value. The default suits the
            columns' types.
        knowledge: Required and forbidden edges, and tiers.
    """

    alpha: float = 0.01
    _: dataclasses.KW_ONLY
    test: Any = None
    knowledge: Knowledge | None = None

    def __post_init__(self) -> None:
        _check_strategy("test", self.test, "GSquared()")
        if not isinstance(self.alpha, numbers.Real) or not 0 < self.alpha < 1:
            raise ValueError(f"`alpha` must be a number between 0 and 1, but is {self.alpha!r}.")

    def bind(self, data: Any) -> tuple[Tests, Rules]:
        tests = bind_tests(data, self.test, type(self).__name__)
        return tests, Rules.of(self.knowledge, tests.names)


def _check_strategy(name: str, value: Any, example: str) -> None:
    if isinstance(value, type) or not (value is None or callable(value) or hasattr(value, "bind")):
        advice = " An oracle takes the place of the data." if isinstance(value, Tests) else ""
        raise TypeError(f"`{name}` must be a function or an object such as {example}, but is {value!r}.{advice}")


def class_of(dag: Pattern, design: Design, counts: Sequence[float], rules: Rules) -> Graph:
    """The DAGs that the design cannot tell from `dag` and that the rules permit."""
    return graph_of(rules.orient(dag.essential(map(mask_of, orienting_sets(design, counts, dag)))), design.names)


def graph_of(pattern: Pattern, names: tuple[str, ...]) -> Graph:
    """A `CPDAG`, unless knowledge or conflicting tests have made a graph that is none."""
    marks = from_adjacency(pattern.adjacency())
    try:
        return CPDAG.from_marks(marks, names)
    except ValueError:
        return Graph.from_marks(marks, names)


def shifts_of(tests: Tests | None, dag: Pattern) -> dict[int, tuple[str, ...]]:
    """For each experiment, the variables other than its targets whose laws given their parents change in it."""
    if tests is None or len(tests.settings) == 1:
        return {}
    baseline, level = tests.observational, _SHIFT_LEVEL / len(dag) / len(tests.settings)
    shifted: dict[int, list[int]] = {}
    for position, (targets, _) in enumerate(tests.settings):
        batches: dict[tuple[Group, int], list[list[int]]] = {}
        for node in (node for node, name in enumerate(tests.names) if name not in targets and position not in baseline):
            others = (
                at for at, (own, _) in enumerate(tests.settings) if at != position and tests.names[node] not in own
            )
            if reference := baseline or tuple(others):
                query = [node, *members(dag.parents[node])]
                batches.setdefault((reference, len(query)), []).append(query)
        for (reference, _), batch in batches.items():
            queries = np.array(batch)
            for node in queries[tests.invariant(reference, (position,), queries) < level, 0].tolist():
                shifted.setdefault(position, []).append(node)
    return {position: tuple(tests.names[node] for node in sorted(nodes)) for position, nodes in shifted.items()}
