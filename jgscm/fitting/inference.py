"""Standard errors, intervals and the identifiability report, at the end of a search."""

import dataclasses
import itertools
import math
from typing import NamedTuple

import numpy as np

from jgscm.fitting.identifiability import Flats, Identifiability, describe
from jgscm.fitting.objective import Local, Objective
from jgscm.fitting.space import Space
from jgscm.fitting.trust_region import best_move

_CONVERGED = 0.01  # the log-likelihood that a further step may promise
_WEAK = math.log(10) / 1.96


class Row(NamedTuple):
    """One parameter. `standard_error` is infinite if the data does not identify it, and NaN on a bound."""

    estimate: float
    standard_error: float
    log: bool
    lower: float
    upper: float

    def interval(self, quantile: float) -> tuple[float, float]:
        with np.errstate(over="ignore"):
            reach = quantile * self.standard_error * np.array([-1, 1])
            ends = self.estimate * np.exp(reach / self.estimate) if self.log else self.estimate + reach
        return tuple(np.clip(ends, self.lower, self.upper).tolist())


@dataclasses.dataclass(frozen=True, eq=False)
class Inference:
    """
    Attributes:
        errors: The standard error of each value of the space.
        freedom: The degrees of freedom of the t distribution that intervals use.
    """

    loss: float
    converged: bool
    rows: dict[str, Row]
    errors: np.ndarray
    freedom: float
    identifiability: Identifiability


def infer(
    objective: Objective,
    space: Space,
    point: np.ndarray,
    is_noise: np.ndarray,
    *,
    measurements: int | None = None,
    information: np.ndarray | None = None,
    observed: Objective | None = None,
) -> Inference:
    """
    Args:
        is_noise: Which coordinates are standard deviations of noise.
        measurements: If the fit is a regression with unknown noise, their number. The variance of the noise is then
            corrected for the degrees of freedom that the fit used.
        information: The matrix that decides what is identified, if not the one at `point`.
        observed: The function whose Hessian gives the standard errors, if the objective's curvature is approximate.
    """
    here, box = objective(point[None]), space.box
    values, slopes = space.values(point), space.slopes(point)
    is_on_bound = (point <= box.lower) | (point >= box.upper)
    structure = here.curvature[0] if information is None else information
    # A parameter that has only drifted to a bound, along a flat direction, is not determined by it.
    is_open = ~space.known
    is_open[is_open] = Flats(structure[np.ix_(is_open, is_open)]).involved
    free = np.flatnonzero((~is_on_bound | (is_open & ~is_noise)) & ~space.known)
    flats = Flats(structure[np.ix_(free, free)])
    kept = free[flats.kept]
    root = _inverse_root(here.curvature[0][np.ix_(kept, kept)])
    if observed:
        root = _with_hessian(observed, here if observed is objective else observed(point[None]), point, kept, root)
    covariance, freedom = np.zeros((len(space),) * 2), math.inf
    covariance[np.ix_(kept, kept)] = root @ root.T
    if measurements is not None:
        freedom = measurements - int((~is_noise[kept]).sum())
        covariance *= measurements / freedom if freedom > 0 else math.nan
    errors = np.full(len(space), np.nan)
    errors[free] = np.where(flats.involved, np.inf, np.sqrt(covariance.diagonal()[free]))
    names = [space.names[at] for at in free]
    report = dataclasses.replace(
        describe(flats, names, values[free], slopes[free], covariance[np.ix_(free, free)]),
        weak=tuple(itertools.compress(space.names, space.log & ~is_noise & (errors > _WEAK) & (errors < np.inf))),
        at_bounds=tuple(itertools.compress(space.names, is_on_bound & ~space.known & ~is_noise & ~is_open)),
    )
    errors *= slopes
    rows = {
        own.name: Row(float(value), float(error), own.log, own.lower, own.upper)
        for own, value, error, known in zip(space.parameters, values, errors, space.known, strict=True)
        if not known
    }
    converged = not len(space) or best_move(here, point[None], box, np.full(1, 0.1))[1][0] < _CONVERGED
    return Inference(float(here.loss[0]), bool(converged), rows, errors, freedom, report)


def _inverse_root(information: np.ndarray) -> np.ndarray:
    """Columns that are each one standard deviation long, and uncorrelated."""
    lengths = np.sqrt(information.diagonal()) + 1e-150
    sizes, basis = np.linalg.eigh(information / lengths / lengths[:, None])
    return basis / np.sqrt(np.maximum(sizes, 1e-16)) / lengths[:, None]


def _with_hessian(
    objective: Objective, here: Local, point: np.ndarray, kept: np.ndarray, root: np.ndarray
) -> np.ndarray:
    """The same for the Hessian, from differences of gradients along the old columns, if it is positive definite."""
    if not len(kept):
        return root
    steps = np.minimum(0.05, 0.01 / abs(root).max(axis=0))
    shifted = np.tile(point, (len(kept), 1))
    shifted[:, kept] += (root * steps).T
    there = objective(shifted)
    hessian = (there.gradient - here.gradient)[:, kept] @ root / steps[:, None]
    sizes, basis = np.linalg.eigh((hessian + hessian.T) / 2)
    return root @ basis / np.sqrt(np.where(sizes > 0.01, sizes, 1.0)) if np.isfinite(there.loss).all() else root
