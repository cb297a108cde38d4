"""Conditional covariances for many sets of variables at once. The code serves NumPy, and JAX on an accelerator."""

from typing import Any

import numpy as np

from jgscm.gaussian.precision import in_double, suits_accelerator
from jgscm.model.values import namespace

NEGLIGIBLE = 1e-14
"""A variable is skipped as a condition if the earlier ones leave less than this share of its variance."""


def conditional_covariances(covariance: np.ndarray, queries: np.ndarray, kept: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `queries`, the covariance of its first `kept` variables given the rest, and the rest's rank.

    The covariances have shape (kept, kept, query).
    """
    count, width = queries.shape
    if not suits_accelerator(count * width**3):
        return tuple(_condition(covariance, queries.T, kept=kept))  # pyright: ignore[reportReturnType]
    padded = np.resize(queries, (1 << (count - 1).bit_length(), width))  # few shapes, so few compilations
    matrices, ranks = in_double(_condition, covariance, padded.T, kept=kept)
    return matrices[..., :count], ranks[:count]


def _condition(covariance: Any, variables: Any, *, kept: int) -> list[Any]:
    xp = namespace(covariance, variables)
    flat, size, width = covariance.ravel(), len(covariance), len(variables)
    lower = [[flat[variables[i] * size + variables[j]] for j in range(i + 1)] for i in range(width)]
    floors, ranks = [NEGLIGIBLE * row[-1] for row in lower], xp.zeros(variables.shape[1], int)
    for last in reversed(range(kept, width)):
        *links, pivot = lower[last]
        usable = pivot > floors[last]
        ranks, reciprocal = ranks + usable, usable / xp.where(usable, pivot, 1)
        for i in range(last):
            factor = links[i] * reciprocal
            for j in range(i + 1):
                lower[i][j] -= factor * links[j]
    return [xp.asarray([[lower[max(i, j)][min(i, j)] for j in range(kept)] for i in range(kept)]), ranks]


def log_determinants(covariance: np.ndarray) -> np.ndarray:
    """log det Σ[S, S] for the set S in each bit mask. A constant variable is left out of it."""
    if suits_accelerator(8 * 2 ** len(covariance)):
        return in_double(_log_determinants, covariance)[0]
    return _log_determinants(covariance)[0]


def _log_determinants(covariance: Any) -> list[Any]:
    xp = namespace(covariance)
    # Each step doubles the sets. `rest` is the covariance of the variables still to come, given each set.
    rest, logs = covariance[..., None], xp.zeros(1)
    for _ in range(len(covariance)):
        pivot, links = xp.where(rest[0, 0] > 0, rest[0, 0], 1), rest[0, 1:]
        logs = xp.concatenate([logs, logs + xp.log(pivot)])
        rest = xp.concatenate([rest[1:, 1:], rest[1:, 1:] - (links / pivot[None])[:, None] * links[None]], axis=-1)
    return [logs]
