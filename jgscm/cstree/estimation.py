"""Counts in stages, and the estimates and scores that follow from them."""

import dataclasses
import math
import numbers
from collections.abc import Sequence
from typing import Any

import jax.scipy.special
import numpy as np

from jgscm.cstree.categories import MISSING, observations
from jgscm.cstree.structure import Structure
from jgscm.model.values import namespace


def checked_weight(prior_weight: Any) -> float:
    if not isinstance(prior_weight, numbers.Real) or not 0 < float(prior_weight) < math.inf:
        raise ValueError(f"`prior_weight` must be a positive number of imagined rows, but is {prior_weight!r}.")
    return float(prior_weight)


@dataclasses.dataclass(frozen=True)
class PosteriorMean:
    """The `method` of `jgscm.fit` that gives a CStree its posterior means under the CS-BDeu prior. None of them is 0.

    Args:
        prior_weight: The number of imagined rows, which are spread evenly over all joint outcomes.
    """

    prior_weight: float = 1.0

    def __post_init__(self) -> None:
        checked_weight(self.prior_weight)


def require_own_rows(names: Sequence[str], own: np.ndarray) -> None:
    for node in np.flatnonzero(~own.any(1)).tolist():
        raise ValueError(
            f"{names[node]!r} is a target in every setting, so no row shows its own mechanism. Add rows in "
            "which it is left alone; or, if it was randomised and is to have no parents, do not list it."
        )


def counts_of(structure: Structure, data: Any) -> tuple[Any, int]:
    """The table of counts by stage and category, and the number of rows. A variable does not count where targeted."""
    codes, own = observations(structure.variables, data)
    require_own_rows(structure.names, own)
    xp, shape = namespace(codes), structure.cells.shape
    total = {"minlength" if xp is np else "length": math.prod(shape)}
    counts = sum(
        xp.bincount((stages * shape[1] + codes[nodes]).ravel(), own[nodes].ravel().astype(float), **total)
        for nodes, stages in structure.stages(structure.order, codes)
    )
    return xp.where((codes == MISSING).any(), np.nan, xp.reshape(counts, shape)), codes.shape[1]


def imagined_counts(structure: Structure, prior_weight: float) -> np.ndarray:
    """The Dirichlet parameters of CS-BDeu: each cell's share of the joint outcomes, times the weight."""
    sizes = structure.sizes
    shares = [
        1 / math.prod([sizes[node], *(sizes[other] for other, _ in face)])
        for node, staging in enumerate(structure.stagings)
        for face in staging
    ]
    return prior_weight * np.array(shares)[:, None] * structure.cells


def estimates(structure: Structure, counts: Any, method: PosteriorMean | None) -> tuple[Any, Any, Any]:
    """The probabilities, their standard errors, and the log-likelihood there."""
    xp, cells = namespace(counts), structure.cells
    filled = counts if method is None else counts + imagined_counts(structure, method.prior_weight)
    totals = filled.sum(1, keepdims=True)
    # Any distribution maximises the likelihood of a stage that no row reaches. The uniform one presumes least.
    filled = xp.where(totals == 0, cells, filled)
    table = filled / filled.sum(1, keepdims=True)
    errors = xp.sqrt(table * (1 - table) / (xp.where(totals == 0, np.nan, totals) + (method is not None)))
    return table, errors, (counts * xp.log(xp.where(counts > 0, table, 1))).sum()


def bdeu(structure: Structure, counts: Any, prior_weight: float) -> Any:
    """Σ over stages of lnΓ(a) − lnΓ(a + N) + Σ_v [lnΓ(a_v + N_v) − lnΓ(a_v)]."""
    import scipy.special

    log_gamma = (scipy.special if namespace(counts) is np else jax.scipy.special).gammaln
    prior, cells = imagined_counts(structure, checked_weight(prior_weight)), structure.cells

    def rising(start: np.ndarray, steps: Any) -> Any:
        return (log_gamma(start + steps) - log_gamma(start)).sum()

    return rising(prior[cells], counts[cells]) - rising(prior.sum(1), counts.sum(1))
