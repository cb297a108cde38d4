"""Draws of the exogenous variables, given that the model's solution g(u) has an observed value.

The posterior lies on the surface g(u) = observed. Most coordinates are drawn from the prior, and as many as there are
independent observations, a chart, are solved for. Each root has the weight prior / |det ∂g/∂chart|. Where one chart
turns singular another takes over, since they share the weight in proportion to their squared determinants.
"""

import collections
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

from jgscm.engine.verbs import solve
from jgscm.model.base import Model
from jgscm.reasoning.latent import Latent

_CHUNK = 256  # draws in one compiled call
# A chart may have several roots, so each draw of the other coordinates starts it at these quantiles of its prior.
_STARTS = (0.002, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 0.998)
_MOST_STEPS = 40
_MOST_CHARTS = 6
_REPEATS = 16  # of the search for roots, where every coordinate is solved for
_FLAT = 1e-11  # an observation that the prior's whole spread moves by less than this share is constant
_RANK = 1e-7  # singular values below this share of the largest are zero


class Posterior(NamedTuple):
    """Exogenous values by name, with a first axis over the draws, and their logarithmic weights."""

    values: dict[str, np.ndarray]
    log_weights: np.ndarray


class Abduction:
    """Use it with 64-bit types enabled. `noise` holds the standard deviations of the observations that have errors."""

    def __init__(self, model: Model, observed: Mapping[str, Any], noise: Mapping[str, Any], tolerance: float) -> None:
        self._latent, self._tolerance = Latent(model), tolerance
        self._observed, self._noise = (
            np.concatenate([np.broadcast_to(given.get(name, 0.0), model.shape(name)).ravel() for name in observed])
            for given in (observed, noise)
        )
        self._sharp = np.flatnonzero(self._noise == 0)

        # Compiling takes most of a call, and one model is often asked about many observations.
        key, memo = ("abduction", tuple(observed), tuple(self._sharp)), model.signature.memo
        if key not in memo or not is_same(memo[key][0], model):
            memo[key] = model, *_compiled(model, self._latent, list(observed), self._sharp)
        _, self._linearised, self._densities = memo[key]

    def batches(self, key: jax.Array, n: int) -> Iterator[Posterior]:
        """Weighted draws, from `n` new draws of the prior each time. The weights are on one scale."""
        pilot = self._latent.prior(jax.random.fold_in(key, 0), _CHUNK)
        self._scales = np.where(self._latent.movable, np.subtract(*np.quantile(pilot, [0.75, 0.25], axis=0)), 0.0)
        values = _in_chunks(self._linearised, pilot)[0]
        typical = np.median(abs(np.nan_to_num(values)), axis=0)
        self._units = np.where(self._observed != 0, abs(self._observed), np.where(typical > 0, typical, 1.0))
        rows, charts = self._charts(pilot)
        # With no coordinate left to draw, every draw has the same roots, so a few can stand for all.
        distinct = min(n, _REPEATS) if len(rows) == self._latent.size else n
        for number in itertools.count(1):
            prior = self._latent.prior(jax.random.fold_in(key, number), n)
            parts = [self._weighted(prior, distinct, rows, chart, charts) for chart in charts] * math.ceil(n / distinct)
            vectors, log_weights = (np.concatenate(same) for same in zip(*parts, strict=True))
            yield Posterior(self._latent.named(vectors), log_weights)

    def _state(self, vectors: np.ndarray) -> list[np.ndarray]:
        """The misses in units of the observations, their slopes in units of the prior's spread, and the densities."""
        (densities,) = _in_chunks(self._densities, vectors)
        values = np.full((len(vectors), len(self._observed)), np.nan)
        slopes = np.zeros((len(vectors), len(self._sharp), self._latent.size))
        if (possible := np.isfinite(densities).all(1)).any():
            values[possible], slopes[possible] = _in_chunks(self._linearised, vectors[possible])
        with np.errstate(invalid="ignore"):
            slopes = np.where(self._scales > 0, slopes * self._scales, 0.0) / self._units[self._sharp, None]
            slopes *= ~(np.linalg.norm(slopes, axis=2, keepdims=True) < _FLAT)
        return [(values - self._observed) / self._units, slopes, densities]

    def _projected(
        self, vectors: np.ndarray, rows: np.ndarray, columns: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Damped Gauss–Newton steps in some coordinates, towards some of the exact observations."""
        vectors, state, shares = vectors.copy(), self._state(vectors), np.ones(len(vectors))
        for _ in range(_MOST_STEPS if len(rows) and len(columns) else 0):
            misses, slopes = state[0][:, self._sharp[rows]], state[1][:, rows][:, :, columns]
            misfit = np.sum(misses**2, axis=1)
            busy = np.flatnonzero((misfit > 1e-24) & (shares > 2e-3) & np.isfinite(slopes).all((1, 2)))
            if not len(busy):
                break
            lengths = np.maximum(np.linalg.norm(slopes[busy], axis=2, keepdims=True), _FLAT)
            steps = _least_squares(slopes[busy] / lengths, misses[busy][..., None] / lengths)[..., 0]
            moved = vectors[busy]
            moved[:, columns] -= shares[busy, None] * steps * self._scales[columns]
            new = self._state(moved)
            better = np.sum(new[0][:, self._sharp[rows]] ** 2, axis=1) < misfit[busy]
            for array, update in zip([vectors, *state], [moved, *new], strict=True):
                array[busy[better]] = update[better]
            shares[busy] = np.where(better, np.minimum(1.0, 4 * shares[busy]), shares[busy] / 4)
        return vectors, state

    def _matches(self, misses: np.ndarray) -> Any:
        return (abs(misses[:, self._sharp]) <= self._tolerance).all(1) & np.isfinite(misses).all(1)

    def _charts(self, pilot: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """Independent observations, and sets of coordinates that can be solved for them."""
        _, (misses, slopes, _) = self._projected(pilot, np.arange(len(self._sharp)), np.flatnonzero(self._scales))
        slopes = slopes[self._matches(misses) & np.isfinite(slopes).all((1, 2))]
        slopes /= np.maximum(np.linalg.norm(slopes, axis=2, keepdims=True), _FLAT)
        ranks = np.linalg.matrix_rank(slopes, _RANK) if slopes.size else np.zeros(0, int)
        # An observation that has a probability of its own, as a censored one has, outweighs any density.
        if not len(ranks) or not (rank := int(np.quantile(ranks, 0.02, method="lower"))):
            return np.zeros(0, int), [np.zeros(0, int)]

        def leading(matrix: np.ndarray) -> tuple[int, ...]:
            return tuple(sorted(scipy.linalg.qr(matrix, mode="r", pivoting=True)[-1][:rank]))

        slopes = slopes[ranks == rank]
        rows = np.array(collections.Counter(leading(matrix.T) for matrix in slopes).most_common(1)[0][0])
        best, charts = [leading(matrix[rows]) for matrix in slopes], []
        volumes = {chart: abs(np.linalg.det(slopes[:, rows][:, :, list(chart)])) for chart in dict.fromkeys(best)}
        uncovered = np.ones(len(slopes), bool)
        greatest = np.max(list(volumes.values()), axis=0)
        while uncovered.any() and len(charts) < _MOST_CHARTS:
            votes = collections.Counter(itertools.compress(best, uncovered))
            charts.append(votes.most_common(1)[0][0])
            uncovered &= volumes[charts[-1]] < 0.2 * greatest
        if (np.max([volumes[chart] for chart in charts], axis=0) <= _RANK * greatest).any():
            raise ValueError("The observation is reached in too many different ways. Give it a measurement `noise`.")
        return rows, list(map(np.array, charts))

    def _weighted(
        self, prior: np.ndarray, count: int, rows: np.ndarray, chart: np.ndarray, charts: list[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        starts, generator = len(_STARTS) if len(rows) else 1, np.random.default_rng(0)
        vectors = np.repeat(prior[:count], starts, axis=0)
        for column in chart:
            quantiles = np.tile(np.quantile(prior[:, column], _STARTS), (count, 1))
            vectors[:, column] = generator.permuted(quantiles, axis=1).ravel()
        vectors, (misses, slopes, densities) = self._projected(vectors, rows, chart)
        with np.errstate(all="ignore"):
            found = (self._matches(misses) & (abs(misses[:, self._sharp[rows]]) < 1e-8).all(1)).reshape(-1, starts)
            roots = (vectors[:, chart] / self._scales[chart]).reshape(len(found), starts, -1)
            same = (abs(roots[:, :, None] - roots[:, None]) < 1e-5).all(-1) & found[:, None]
            found = (found & ~np.tril(same, -1).any(-1)).ravel()
            volumes = [np.linalg.slogdet(slopes[:, rows][:, :, c])[1] for c in (chart, *charts)]
            log_weights = volumes[0] - np.logaddexp.reduce(2 * np.array(volumes[1:]), axis=0)
            log_weights += np.sum(densities[:, chart] + np.log(self._scales[chart]), axis=1)
            log_weights -= 0.5 * np.sum(np.where(self._noise > 0, misses * self._units / self._noise, 0.0) ** 2, axis=1)
        found &= np.isfinite(log_weights)
        return vectors[found], log_weights[found]


def is_same(a: Any, b: Any) -> bool:
    (first, tree), (second, other) = jax.tree.flatten(a), jax.tree.flatten(b)
    return tree == other and all(map(np.array_equal, first, second))


def _compiled(model: Model, latent: Latent, names: list[str], sharp: np.ndarray) -> tuple[Any, Any]:
    """For a chunk of vectors: the observed variables with the slopes of the `sharp` ones, and the log densities."""

    def solved(vectors: jax.Array) -> jax.Array:
        values = solve(model, latent.named(vectors), outputs=names).values
        rows = [jnp.broadcast_to(values[name], (_CHUNK, *model.shape(name))).reshape(_CHUNK, -1) for name in names]
        return jnp.concatenate(rows, axis=1)

    def linearised(vectors: jax.Array) -> tuple[jax.Array, jax.Array]:
        # The draws are independent, so one pass for each observation gives every draw's slopes.
        values, pull = jax.vjp(solved, vectors)
        units = jnp.broadcast_to(np.eye(values.shape[1])[sharp, None], (len(sharp), *values.shape))
        slopes = jax.vmap(pull)(units)[0] if len(units) else jnp.zeros((0, *vectors.shape))
        return values, jnp.moveaxis(slopes, 0, 1)

    return jax.jit(linearised), jax.jit(lambda vectors: [latent.log_densities(vectors)])


def _least_squares(matrices: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The shortest solutions, for rows of length one. Damping does what a pseudo-inverse would, ten times faster."""
    squares = matrices @ matrices.mT + _RANK**2 * np.eye(matrices.shape[1])
    return matrices.mT @ np.linalg.solve(squares, right)


def _in_chunks(function: Any, vectors: np.ndarray) -> list[np.ndarray]:
    padded = np.pad(vectors, [(0, -len(vectors) % _CHUNK), (0, 0)], mode="edge")
    chunks = [function(padded[at : at + _CHUNK]) for at in range(0, len(padded), _CHUNK)]
    return [np.concatenate(same)[: len(vectors)] for same in zip(*chunks, strict=True)]
