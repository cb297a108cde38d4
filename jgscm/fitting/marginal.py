"""The likelihood of rows that each have unseen random values of their own.

Write these as a function of standard normal z, and stack z on the weighted misses of a row to get F(z). The row's
likelihood is the integral of exp(−|F|²/2), up to constants. Let Q span the columns of F's Jacobian J at the mode. In
the variable ξ = QᵀF(z) the integrand is a standard normal density times exp(−|F − Qξ|²/2) / det(QᵀJ), which is nearly
constant. So a few nodes ξ suffice, however small the noise: this is "randomize, then optimize" as a quadrature rule.
The one node ξ = 0 is Laplace's approximation. That is exact if the model is linear in z, and it is the change of
variables if the measurements are exact and determine z.
"""

import collections
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jgscm.fitting.measured import BLOCK_ELEMENTS, Measured
from jgscm.fitting.objective import Local, gram, total

_STEP = 2e-4  # of the differences of Jacobians that give second derivatives
_MOST_STEPS = 40
_CANDIDATES = 16
_MOST_GAUSS_POINTS = 11  # along one axis; more would lie too far out for quantile functions
_REMEMBERED = 12


class Nodes(NamedTuple):
    """A quadrature rule for a standard normal vector. The axes of `points` are the rows, the nodes and the vector."""

    points: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, rows: int, size: int, count: int, generator: np.random.Generator) -> "Nodes":
        """Gauss's rule in one or two dimensions. Beyond, each row has its own random one, so that errors cancel."""
        if size <= 2:
            points, weights = np.polynomial.hermite_e.hermegauss(min(round(count ** (1 / size)), _MOST_GAUSS_POINTS))
            grid = np.array(list(itertools.product(range(len(points)), repeat=size)))
            return cls(np.broadcast_to(points[grid], (rows, *grid.shape)), (weights / weights.sum())[grid].prod(axis=1))
        from scipy.special import ndtri

        half = max((count + 1) // 2, 2 * size)
        strata = generator.permuted(np.broadcast_to(np.arange(half)[:, None], (rows, half, size)), axis=1)
        normals = ndtri((strata + generator.uniform(1e-9, 1 - 1e-9, strata.shape)) / half)
        # With mirror images and exact second moments, the rule is exact for cubics.
        normals = np.linalg.solve(np.linalg.cholesky(gram(normals) / half), normals.mT).mT
        return cls(np.concatenate([normals, -normals], axis=1), np.full(2 * half, 0.5 / half))


class _Stack(NamedTuple):
    """F, and its derivatives in z and in the coordinates."""

    value: np.ndarray
    unseen: np.ndarray
    own: np.ndarray


class Marginal:
    """An `Objective` over the given rows."""

    def __init__(self, measured: Measured, rows: np.ndarray, nodes: Nodes | None = None) -> None:
        self._measured, self._rows, self._nodes, self._size = measured, rows, nodes, len(measured.active)
        self._modes: collections.deque[tuple[np.ndarray, np.ndarray]] = collections.deque(maxlen=_REMEMBERED)

    def __call__(self, points: np.ndarray) -> Local:
        with np.errstate(all="ignore"):
            return Local(*map(np.concatenate, zip(*map(self._at, points), strict=True)))

    def _at(self, point: np.ndarray) -> Local:
        measured, size = self._measured, self._size
        # The modes of the nearest earlier point are good starts.
        nearest = min(self._modes, key=lambda known: np.linalg.norm(known[0] - point), default=None)
        modes = np.full((len(self._rows), size), np.nan) if nearest is None else nearest[1].copy()
        per_row = (size + measured.seen.shape[1]) * size * (size + len(point))
        step, terms = max(1, BLOCK_ELEMENTS // (per_row * (len(self._nodes.weights) if self._nodes else 1))), []
        for block in (slice(at, at + step) for at in range(0, len(modes), step)):
            modes[block] = self._mode(point, self._rows[block], modes[block])
            if np.isnan(modes[block]).any():
                return Local(np.full(1, np.inf), np.zeros((1, len(point))), np.zeros((1, len(point), len(point))))
            terms.append(self._block(point, block, modes[block]))
        self._modes.append((point.copy(), modes))
        return total(terms)

    def _stack(self, point: np.ndarray, rows: np.ndarray, z: np.ndarray) -> _Stack:
        measured, size = self._measured, self._size
        seen, sd = measured.seen[rows], measured.sd(point)
        mean, own, unseen = measured.predict(point, rows, z)
        miss = np.where(seen, (mean - measured.values[rows]) / sd, 0.0)
        own, unseen = (np.where(seen[..., None], slopes / sd[:, None], 0.0) for slopes in (own, unseen))
        own -= miss[..., None] * measured.sd_slopes
        miss[~np.isfinite(own.sum(axis=2) + unseen.sum(axis=2))] = np.nan
        return _Stack(
            np.concatenate([z, miss], axis=1),
            np.concatenate([np.broadcast_to(np.eye(size), (len(z), size, size)), unseen], axis=1),
            np.concatenate([np.zeros((len(z), size, len(point))), own], axis=1),
        )

    def _second(self, point: np.ndarray, rows: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The derivatives of J in z and in the coordinates, along a last axis."""
        shifts = _STEP * np.eye(self._size)
        shifted = (z + np.stack([shifts, -shifts])[:, :, None]).reshape(-1, self._size)
        found = self._stack(point, np.tile(rows, 2 * self._size), shifted)
        halves = (part.reshape(2, self._size, len(z), *part.shape[1:]) for part in found[1:])
        unseen, own = (np.moveaxis(np.nan_to_num((up - down) / (2 * _STEP), nan=0.0), 0, 2) for up, down in halves)
        return unseen, own

    def _mode(self, point: np.ndarray, rows: np.ndarray, z: np.ndarray) -> np.ndarray:
        def newton(live: np.ndarray, z: np.ndarray, found: _Stack, step: int) -> tuple[np.ndarray, np.ndarray]:
            basis, triangle = np.linalg.qr(found.unseen)
            along = basis.mT @ found.value[..., None]
            if step < 2:
                return np.linalg.solve(triangle, along), along
            inverse, across = np.linalg.inv(triangle), found.value - (basis @ along)[..., 0]
            bend = _weighted(across, self._second(point, rows[live], z)[0])
            return inverse @ _bent_inverse(inverse, bend) @ along, along

        z = self._settle(point, rows, z, newton)[0]
        if len(lost := np.flatnonzero(np.isnan(z).any(axis=1))):
            candidates = np.random.default_rng(0).normal(size=(_CANDIDATES, self._size))
            candidates[0] = 0
            distances = [self._stack(point, rows[lost], np.tile(c, (len(lost), 1))).value for c in candidates]
            z[lost] = candidates[np.nan_to_num(np.linalg.norm(distances, axis=2), nan=np.inf).argmin(axis=0)]
            z = self._settle(point, rows, z, newton)[0]
        return z

    def _settle(
        self, point: np.ndarray, rows: np.ndarray, z: np.ndarray, newton: Callable[..., tuple[np.ndarray, np.ndarray]]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Steps of limited length. Returns where each row ends, or NaN, and the size of its residual there.

        No step is asked to lower |F|, which with little noise would keep it from following a curved ridge.
        """
        good, residual = np.full_like(z, np.nan), np.full(len(z), np.inf)
        z, last, reach = z.copy(), np.zeros_like(z), np.ones(len(z))
        live = np.flatnonzero(~np.isnan(z).any(axis=1))
        for step in range(_MOST_STEPS):
            if not len(live):
                break
            found = self._stack(point, rows[live], z[live])
            is_valid = np.isfinite(np.vecdot(found.value, found.value))
            back, live = live[~is_valid], live[is_valid]
            back = back[last[back].any(axis=1)]
            last[back] /= 4
            z[back], reach[back] = good[back] + last[back], np.linalg.norm(last[back], axis=1)
            move, miss = (x[..., 0] for x in newton(live, z[live], _Stack(*(x[is_valid] for x in found)), step))
            good[live], residual[live] = z[live], np.linalg.norm(miss, axis=1)
            length, before = np.linalg.norm(move, axis=1), np.linalg.norm(last[live], axis=1)
            turned = np.vecdot(move, last[live]) > 0
            reach[live] = np.where(turned, before / 2, np.maximum(reach[live], 2 * before))
            last[live] = -move * np.minimum(1, reach[live] / length)[:, None]
            z[live] += last[live]
            live = np.concatenate([live[(residual[live] > 1e-8) & (np.minimum(length, reach[live]) > 1e-13)], back])
        return good, residual

    def _block(self, point: np.ndarray, block: slice, z: np.ndarray) -> Local:
        measured, rows = self._measured, self._rows[block]
        found, second = self._stack(point, rows, z), self._second(point, rows, z)
        basis, triangle = np.linalg.qr(found.unseen)
        inverse = np.linalg.inv(triangle)
        across = found.value - (basis @ (basis.mT @ found.value[..., None]))[..., 0]
        push = basis.mT @ found.own + inverse.mT @ _weighted(across, second[1])
        mode_slopes = -inverse @ _bent_inverse(inverse, _weighted(across, second[0])) @ push
        jacobian_slopes = np.moveaxis(second[1] + second[0] @ mode_slopes[:, None], 3, 1)
        if self._nodes is None:
            loss = np.vecdot(found.value, found.value) / 2 + np.log(abs(triangle.diagonal(0, 1, 2))).sum(axis=1)
            gradient = _weighted(found.value, found.own + found.unseen @ mode_slopes)
            gradient += np.einsum("npij,nij->np", jacobian_slopes, basis @ inverse.mT)
        else:
            turn = jacobian_slopes @ inverse[:, None]
            inner = basis.mT[:, None] @ turn
            below = np.tril(inner, -1)
            basis_slopes = turn + basis[:, None] @ (below - below.mT - inner)
            # QR leaves the signs open, but the nodes must move smoothly with the parameters.
            signs = np.sign(triangle.diagonal(0, 1, 2))[:, None]
            nodes = Nodes(self._nodes.points[block] * signs, self._nodes.weights)
            loss, gradient = self._integrated(point, rows, z, nodes, basis, basis_slopes, inverse)
        seen = measured.seen[rows]
        loss = loss + seen @ (np.log(measured.sd(point)) + np.log(2 * np.pi) / 2) + measured.offset[rows]
        information = self._information(found, jacobian_slopes, seen)
        return Local(loss.sum()[None], (gradient + seen @ measured.sd_slopes).sum(axis=0)[None], information[None])

    def _integrated(
        self,
        point: np.ndarray,
        rows: np.ndarray,
        modes: np.ndarray,
        nodes: Nodes,
        basis: np.ndarray,
        basis_slopes: np.ndarray,
        inverse: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's loss and gradient. A node without an equilibrium adds nothing to the likelihood."""
        owner, goals = np.repeat(np.arange(len(rows)), len(nodes.weights)), nodes.points.reshape(-1, self._size, 1)

        def newton(live: np.ndarray, _: np.ndarray, found: _Stack, step: int) -> tuple[np.ndarray, np.ndarray]:
            onto = basis[owner[live]].mT
            miss = onto @ found.value[..., None] - goals[live]
            return _solved(onto @ found.unseen, miss), miss

        z, residual = self._settle(point, rows[owner], modes[owner] + (inverse[owner] @ goals)[..., 0], newton)
        reached = np.flatnonzero(residual < 1e-2)
        owner, z = owner[reached], z[reached]
        found, second = self._stack(point, rows[owner], z), self._second(point, rows[owner], z)
        onto, onto_slopes = basis[owner].mT, basis_slopes[owner]
        square, along = onto @ found.unseen, (onto @ found.value[..., None])[..., 0]
        square_inverse = _solved(square, np.eye(self._size))
        moves = -square_inverse @ (np.einsum("npij,ni->njp", onto_slopes, found.value) + onto @ found.own)
        pull = (square_inverse @ onto).mT
        slopes = _weighted(found.value, found.own + found.unseen @ moves)
        slopes += np.einsum("npij,nij->np", onto_slopes, found.unseen @ square_inverse)
        slopes += np.einsum("nijp,nij->np", second[1], pull)
        slopes += _weighted(np.einsum("nijk,nij->nk", second[0], pull), moves)
        shape = nodes.points.shape[:2]
        losses, gradients = np.full(shape, np.inf), np.zeros((*shape, len(point)))
        excess = np.vecdot(found.value, found.value) - np.vecdot(along, along)
        losses.flat[reached] = excess / 2 + np.linalg.slogdet(square)[1]
        gradients.reshape(-1, len(point))[reached] = slopes
        least = losses.min(axis=1)
        shares = nodes.weights * np.exp(least[:, None] - losses)
        return least - np.log(shares.sum(axis=1)), _weighted(shares / shares.sum(axis=1, keepdims=True), gradients)

    def _information(self, found: _Stack, jacobian_slopes: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """That of the normal distribution which a row has if the model is made linear at its mode."""
        size, count = self._size, found.own.shape[2]
        sd_slopes = seen[..., None] * self._measured.sd_slopes
        z, miss, jacobian = found.value[:, :size], found.value[:, size:], found.unseen[:, size:]
        # The stack's derivatives include those of its weights, which these two leave out.
        mean_slopes = found.own[:, size:] + miss[..., None] * sd_slopes
        jacobian_slopes = jacobian_slopes[:, :, size:] + sd_slopes.mT[..., None] * jacobian[:, None]
        mean_slopes = mean_slopes - (jacobian_slopes @ z[:, None, :, None])[..., 0].mT
        identity = np.broadcast_to(np.eye(seen.shape[1]), (len(seen), seen.shape[1], seen.shape[1]))
        whiten = np.linalg.inv(np.linalg.qr(np.concatenate([jacobian.mT, identity], axis=1), mode="r")).mT
        half = whiten[:, None] @ (
            jacobian_slopes @ (whiten @ jacobian).mT[:, None] + sd_slopes.mT[..., None] * whiten.mT[:, None]
        )
        spread = np.moveaxis(half + half.mT, 1, 3).reshape(-1, count)
        return gram((whiten @ mean_slopes).reshape(-1, count)) + gram(spread) / 2


def _weighted(weights: np.ndarray, arrays: np.ndarray) -> np.ndarray:
    return np.einsum("ni,ni...->n...", weights, arrays)


def _bent_inverse(inverse: np.ndarray, bend: np.ndarray) -> np.ndarray:
    """The inverse of the Hessian of |F|²/2 where JᵀJ is the identity, kept positive definite."""
    bend = inverse.mT @ (bend + bend.mT) @ inverse / 2
    if abs(bend).max(initial=0) < 1e-4:
        return np.eye(bend.shape[1]) - bend
    sizes, basis = np.linalg.eigh(np.nan_to_num(bend))
    return basis / np.maximum(1 + sizes, 0.05)[:, None] @ basis.mT


def _solved(matrices: np.ndarray, right: np.ndarray) -> np.ndarray:
    """NaN where a matrix is singular."""
    is_singular = ~np.isfinite(np.linalg.slogdet(matrices)[1])[:, None, None]
    return np.where(
        is_singular, np.nan, np.linalg.solve(np.where(is_singular, np.eye(matrices.shape[1]), matrices), right)
    )
