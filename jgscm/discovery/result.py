"""What `discover` returns, and what it asks of a method."""

import dataclasses
from typing import Any, Protocol, runtime_checkable

from jgscm.graph.base import Graph


@dataclasses.dataclass(frozen=True)
class Discovery:
    """
    Attributes:
        graph: What was learned. An edge is directed only where the method's assumptions identify its direction.
        score: What the method maximised, where it has a score. For BIC with `penalty=1` it equals `Fit.bic`.
        model: The fitted model, where the method learns one.
        optimal: Whether it is proven that no graph scores higher.
    """

    graph: Graph
    score: float | None = None
    model: Any = None
    optimal: bool = False

    def __repr__(self) -> str:
        score = "" if self.score is None else f" with score {self.score:.2f}" + ", the global optimum" * self.optimal
        return f"Discovery{score}\n{self.graph if self.model is None else self.model!r}"


@runtime_checkable
class Method(Protocol):
    def search(self, data: Any) -> Discovery:
        """Learns from `data` as the user gave it. `jgscm.data.Dataset.of` brings that into one form."""
        ...
