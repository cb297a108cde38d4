"""A score as a linear function of the characteristic imset."""

import functools
import math
from collections.abc import Iterable
from typing import Any

from jgscm.discovery.scores import bind_score
from jgscm.graph.base import Graph
from jgscm.graph.dag import DAG
from jgscm.graph.imset import Imset, subsets

MOST_IN_SET = 14


class ImsetScore:
    """score(G) = `constant` + Σ_A r(A) c_G(A). The coefficients r are worked out when they are asked for.

    Args:
        data: As for `discover`. Its settings with targets are the experiments "I0", "I1", …, in their order.
        penalty: Of the BIC. The default is 1, which gives `Fit.bic`.
        score: In place of the BIC, as for the searches. Equivalent DAGs must score alike.

    Attributes:
        constant: The score of the graph without edges.
        targets: Those of the experiments, for `Imset.of`.
    """

    def __init__(self, data: Any, penalty: float | None = None, *, score: Any = None) -> None:
        if penalty is not None and score is not None:
            raise ValueError("Give `penalty` or `score`, not both: a score carries its own, as in GaussianBIC(1).")
        bound = bind_score(data, score, 1.0 if penalty is None else penalty, "ImsetScore")
        self.targets = [targets for targets, _ in bound.design.settings if targets]
        self._empty = DAG((), bound.names).augmented(self.targets)
        self._names, self._local = bound.names, functools.cache(bound.local)
        self._sources = [frozenset(self._empty.indices(self._empty.parents(name))) for name in bound.names]
        self.constant = bound.total([()] * len(bound.names))

    def __repr__(self) -> str:
        return (
            f"ImsetScore({len(self._names)} variables, {len(self.targets)} experiments; constant {self.constant:.2f})"
        )

    def coefficient(self, names: Iterable[str]) -> float:
        """r(A), for a set of up to 14 variables and any experiments."""
        chosen = frozenset(self._empty.indices(names))
        variables = tuple(sorted(node for node in chosen if node < len(self._names)))
        if len(variables) > MOST_IN_SET:
            raise ValueError(f"A coefficient can have {MOST_IN_SET} variables, not {len(variables)}. Use jgscm.fit.")
        return self._coefficient(variables, chosen.difference(variables)) if len(variables) > 1 else 0.0

    def _coefficient(self, variables: tuple[int, ...], experiments: frozenset[int]) -> float:
        # The node that has the other variables as parents switches on their set together with each subset of its
        # experiments. So these coefficients must add up to the Möbius inverse of its local score.
        sinks = {self._sources[node]: node for node in variables}
        if experiments not in sinks:
            return 0.0
        others = [node for node in variables if node != sinks[experiments]]
        terms = [(-1) ** (len(others) - len(some)) * self._local(sinks[experiments], some) for some in subsets(others)]
        return math.fsum(terms) - sum(self._coefficient(variables, fewer) for fewer in sinks if fewer < experiments)

    def __call__(self, subject: Imset | Graph) -> float:
        """The score of an imset, or of a graph under the data's experiments."""
        imset = subject if isinstance(subject, Imset) else Imset.of(subject, self.targets)
        if set(imset.nodes) != set(self._names) or list(map(set, imset.targets)) != list(map(set, self.targets)):
            raise ValueError(
                f"The imset must have the data's {len(self._names)} columns as its nodes, and the targets "
                f"{self.targets}. Make it with Imset.of(dag, score.targets)."
            )
        # The largest come first, so that one that is too large is refused at once.
        return self.constant + math.fsum(map(self.coefficient, sorted(imset.sets, key=len, reverse=True)))
