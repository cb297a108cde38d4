"""What the Gaussian searches share: their settings, the way in from data, and the way out to a model."""

import dataclasses
import math
import numbers
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from jgscm.data.settings import Dataset
from jgscm.fitting.result import Fit
from jgscm.fitting.verb import fit
from jgscm.gaussian.model import ColoredDAG
from jgscm.gaussian.moments import are_moments
from jgscm.gaussian.score import Family, GaussianScore
from jgscm.graph.dag import DAG
from jgscm.model.names import listing


@dataclasses.dataclass(frozen=True)
class GaussianSearch:
    penalty: float = 1.0
    _: dataclasses.KW_ONLY
    restarts: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.penalty, numbers.Real) or not 0 < self.penalty < math.inf:
            raise ValueError(f"`penalty` must be a positive number, 1 being the textbook BIC, but is {self.penalty!r}.")
        for name, value in (("restarts", 0 if self.restarts is None else self.restarts), ("seed", self.seed)):
            if not isinstance(value, numbers.Integral) or value < 0:
                raise ValueError(f"`{name}` must be a whole number, 0 or more, but is {value!r}.")

    def score_of(self, data: Any) -> GaussianScore:
        if are_moments(data):
            return GaussianScore.of(data, self.penalty)
        dataset = Dataset.of(data)
        score, codes = GaussianScore.of(dataset, self.penalty), dataset.possible_codes()
        message = (
            f"Column {listing(map(repr, codes))} has only a few integer values, which may stand for categories, but "
            f"{type(self).__name__} takes measurements. If they are quantities, say so with .astype(float)."
        )
        if len(codes) == len(dataset.names):
            raise ValueError(message)
        if codes:
            warnings.warn(message, stacklevel=4)
        return score


def dag_of(names: Sequence[str], families: Sequence[Family]) -> DAG:
    return DAG(_colored_edges(names, families), names)


def fit_of(score: GaussianScore, families: Sequence[Family], vertex_colors: Mapping[str, Any] | None = None) -> Fit:
    return fit(ColoredDAG(_colored_edges(score.names, families), vertex_colors, nodes=score.names), score.moments)


def _colored_edges(names: Sequence[str], families: Sequence[Family]) -> dict[tuple[str, str], int]:
    blocks = [(block, node) for node, family in enumerate(families) for block in family]
    return {(names[parent], names[node]): color for color, (block, node) in enumerate(blocks) for parent in block}
