"""How far one graph is from another."""

import dataclasses

import numpy as np

from jgscm.graph.base import Graph
from jgscm.graph.marks import Mark


@dataclasses.dataclass(frozen=True)
class Comparison:
    """A share is 1 where there is nothing to count.

    Attributes:
        shd: The structural Hamming distance: the number of pairs of nodes whose edge is missing, extra or different.
        precision: The share of the estimate's adjacencies that the truth has.
        recall: The share of the truth's adjacencies that the estimate has.
        arrow_precision: The share of the estimate's arrowheads that the truth has.
        arrow_recall: The share of the truth's arrowheads that the estimate has.
    """

    shd: int
    precision: float
    recall: float
    arrow_precision: float
    arrow_recall: float

    def __repr__(self) -> str:
        return (
            f"Structural Hamming distance {self.shd}\n"
            f"Adjacencies: precision {self.precision:.2f}, recall {self.recall:.2f}\n"
            f"Arrowheads:  precision {self.arrow_precision:.2f}, recall {self.arrow_recall:.2f}"
        )


def compare(estimate: Graph, truth: Graph) -> Comparison:
    """Compares two graphs as they are, matching nodes by name. To judge a class, pass `dag.cpdag()` as the truth."""
    found, true = estimate.marks, truth.marks_in_order(estimate.nodes)
    differs = found != true
    return Comparison(
        int((differs | differs.T).sum()) // 2,
        *_shares(found != 0, true != 0),
        *_shares(found == Mark.ARROW, true == Mark.ARROW),
    )


def _shares(found: np.ndarray, true: np.ndarray) -> tuple[float, float]:
    return float(true[found].mean()) if found.any() else 1.0, float(found[true].mean()) if true.any() else 1.0
