"""What the searches for coloured DAGs share: their settings, the way in from data, and the way out to a model."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jgscm.data.kinds import check_measurements
from jgscm.data.settings import Dataset
from jgscm.discovery.checks import check_counts, check_penalty
from jgscm.fitting.result import Fit
from jgscm.fitting.verb import fit
from jgscm.gaussian.model import ColoredDAG
from jgscm.gaussian.moments import are_moments
from jgscm.gaussian.score import Family, GaussianScore
from jgscm.graph.knowledge import Knowledge, Rules


@dataclasses.dataclass(frozen=True)
class GaussianSearch:
    penalty: float = 1.0
    _: dataclasses.KW_ONLY
    restarts: int | None = None
    seed: int = 0
    knowledge: Knowledge | None = None

    def __post_init__(self) -> None:
        check_penalty(self.penalty)
        check_counts(restarts=self.restarts, seed=self.seed)

    def score_of(self, data: Any) -> GaussianScore:
        if not are_moments(data):
            check_measurements(data := Dataset.of(data), type(self).__name__)
        return GaussianScore.of(data, self.penalty)


def edge_costs(score: GaussianScore, rules: Rules) -> np.ndarray:
    """At [parent, child]: infinity for a forbidden edge, and for a required one a reward that outweighs the data.

    A reward, unlike a constraint, lets a search pass through families that lack a partner for a required parent.
    """
    return np.where(rules.allowed, -(100 * score.rows.max() + 1000 * score.price) * rules.required, np.inf)


def check_required(names: Sequence[str], families: Sequence[Family], rules: Rules) -> None:
    for parent, node in np.argwhere(rules.required):
        if not any(parent in block for block in families[node]):
            raise ValueError(
                f"No graph was found that has the required edge {names[parent]} -> {names[node]} and keeps to the rest "
                "of the knowledge. With GECS each parent needs a second one, unless `single_edges=True`."
            )


def fit_of(score: GaussianScore, families: Sequence[Family], vertex_colors: Mapping[str, Any] | None = None) -> Fit:
    return fit(ColoredDAG(_colored_edges(score.names, families), vertex_colors, nodes=score.names), score.moments)


def _colored_edges(names: Sequence[str], families: Sequence[Family]) -> dict[tuple[str, str], int]:
    blocks = [(block, node) for node, family in enumerate(families) for block in family]
    return {(names[parent], names[node]): color for color, (block, node) in enumerate(blocks) for parent in block}
