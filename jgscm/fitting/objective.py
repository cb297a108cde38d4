"""What the optimisers minimise."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np


class Local(NamedTuple):
    """A loss around each of a batch of points. It is infinite at a point without an equilibrium or a derivative."""

    loss: np.ndarray
    gradient: np.ndarray
    curvature: np.ndarray
    """Positive semi-definite. For a negative log-likelihood it is the Fisher information."""


Objective = Callable[[np.ndarray], Local]


def total(terms: Iterable[Local]) -> Local:
    """The sum. One term that is not finite spoils its point, so that no loss can fall by leaving data out."""
    with np.errstate(all="ignore"):
        loss, gradient, curvature = (np.sum(parts, axis=0) for parts in zip(*terms, strict=True))
    good = np.isfinite(loss) & np.isfinite(gradient).all(axis=1) & np.isfinite(curvature).all(axis=(1, 2))
    gradient[~good] = curvature[~good] = 0
    return Local(np.where(good, loss, np.inf), gradient, curvature)


def gram(rows: np.ndarray) -> np.ndarray:
    return rows.mT @ rows


class Cells(NamedTuple):
    """Repeated measurements of one quantity each, on the scale on which their noise is normal."""

    counts: np.ndarray
    mean: np.ndarray
    scatter: np.ndarray
    """The sum of squares around the mean."""

    @classmethod
    def of(cls, cell: np.ndarray, measured: np.ndarray, size: int) -> "Cells":
        count = np.bincount(cell, minlength=size)
        mean = np.bincount(cell, measured, size) / np.maximum(count, 1)
        return cls(count, mean, np.bincount(cell, (measured - mean[cell]) ** 2, size))

    def normal(self, mean: np.ndarray, mean_slopes: np.ndarray, log_sd: np.ndarray, sd_slopes: np.ndarray) -> Local:
        """The negative log-likelihood. The axes are the points, the cells and the coordinates."""
        weight, miss = np.exp(-2 * log_sd), mean - self.mean
        squares = (self.scatter + self.counts * miss**2) * weight
        loss = (squares / 2 + self.counts * (log_sd + np.log(2 * np.pi) / 2)).sum(axis=1)
        gradient = (self.counts * miss * weight)[:, None] @ mean_slopes + (self.counts - squares)[:, None] @ sd_slopes
        curvature = gram(np.sqrt(self.counts * weight)[..., None] * mean_slopes)
        return Local(loss, gradient[:, 0], curvature + gram(np.sqrt(2 * self.counts)[:, None] * sd_slopes))
