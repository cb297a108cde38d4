"""What `discover` returns, and what it asks of a method."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

from jgscm.data.kinds import is_categorical
from jgscm.data.settings import Dataset
from jgscm.graph.base import Graph
from jgscm.graph.dag import DAG, any_member


@dataclasses.dataclass(frozen=True)
class Discovery:
    """
    Attributes:
        graph: What was learned. An edge is directed only where the method's assumptions identify its direction.
        score: What the method maximised, where it has a score. For BIC with `penalty=1` it equals `Fit.bic`.
        model: The fitted model, where the method learns one.
        optimal: Whether it is proven that no graph scores higher.
        shifts: For the position of each setting that has any, the variables outside its targets whose laws given their
            parents change in it. They point to off-target effects, hidden variables or a misfit of the model.
    """

    graph: Graph
    score: float | None = None
    model: Any = None
    optimal: bool = False
    shifts: Mapping[int, tuple[str, ...]] = dataclasses.field(default_factory=dict, kw_only=True, hash=False)

    def estimate(self, data: Any, free: Any, method: Any) -> Any:
        """Serves `jgscm.fit`, which fits `.model`, or else the plain model of one DAG in the class."""
        model = _plain_model(any_member(self.graph), data) if self.model is None else self.model
        return model.estimate(data, free, method)

    def __repr__(self) -> str:
        score = "" if self.score is None else f" with score {self.score:.2f}" + ", the global optimum" * self.optimal
        shifts = "".join(f"\nSetting {at} also shifts {', '.join(names)}" for at, names in self.shifts.items())
        return f"Discovery{score}\n{self.graph if self.model is None else self.model!r}{shifts}"


def _plain_model(dag: DAG, data: Any) -> Any:
    """The DAG's Bayesian network if the columns' types say that all hold categories, or else its Gaussian model."""
    from jgscm.cstree.categories import categories_of
    from jgscm.cstree.model import CStree
    from jgscm.gaussian.model import ColoredDAG
    from jgscm.gaussian.moments import are_moments

    if not are_moments(data) and is_categorical(dataset := Dataset.of(data, dag.nodes)):
        return CStree.from_dag(dag, categories_of(dataset))
    return ColoredDAG(dag)


@runtime_checkable
class Method(Protocol):
    def search(self, data: Any) -> Discovery:
        """Learns from `data` as the user gave it. `jgscm.data.Dataset.of` brings that into one form."""
        ...
