"""Gauss–Newton descent to a root within a box, for any number of equations and unknowns.

Each equation is scaled by the size of its terms and each unknown by its effect, so that units drop out.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgscm.numerics.calculus import UNDERFLOW
from jgscm.numerics.control import choose, repeat_while, when
from jgscm.numerics.elimination import least_squares

Array = jax.Array

_MOST_ITERATIONS = 100
_MOST_STRIDES = 8
_LONGEST_STRIDE = 10.0
_DEFLATED = 9.0  # the squared distance, in logarithms, within which a known root repels
_TINY = 1e-100


class Equations(NamedTuple):
    """
    Attributes:
        linearised: The residuals, the size of their terms, and the Jacobian.
        bounds: Arrays `lower`, `upper` and `closed`, and the projection `nearest`.
        tolerance: The share of its terms below which a residual is zero.
        plain_terms: The size of each equation's terms at an ordinary point.
    """

    residuals: Callable[[Array], Array]
    linearised: Callable[[Array], tuple[Array, Array, Array]]
    bounds: Any
    tolerance: Array
    plain_terms: Array


class Descent(NamedTuple):
    x: Array
    iterations: Array
    stopped: Array
    is_root: Array


def descend(equations: Equations, start: Array) -> Descent:
    no = jnp.asarray(False)
    end = repeat_while(
        lambda it: ~it.stopped & (it.iterations < _MOST_ITERATIONS),
        lambda it: _iterate(equations, it),
        Descent(start, jnp.zeros(()), no, no),
    )
    return end._replace(is_root=when(end.is_root, lambda _: ~_is_pole(equations, end.x), end.is_root))


def balanced(equations: Equations, term_slopes: Callable[[Array], Array], start: Array, known: Array) -> Array:
    """A point with the signs of `start` at which each equation's positive and negative terms nearly cancel.

    In the logarithms of the unknowns, the logarithm of their ratio is almost piecewise linear for a polynomial.
    Newton's method there reaches roots that it would otherwise pass by on its way out of the domain. It is
    deflated away from the root `known`, unless that is NaN.
    """

    def iterate(carry: Any) -> Any:
        x, count, _ = carry
        residuals, terms, slopes = equations.linearised(x)
        share = residuals / terms
        is_usable = abs(share) < 1 - 1e-13
        imbalance = jnp.where(is_usable, 0.5 * jnp.log((1 + share) / (1 - share)), 0.0)
        growth = (slopes - share[:, None] * term_slopes(x)) * x[None, :] / (terms * (1 - share * share))[:, None]
        growth = jnp.where(is_usable[:, None] & jnp.isfinite(growth), growth, 0.0)
        step, _ = least_squares(growth, -imbalance, jnp.full(len(x), 1e-3))
        away = jnp.log(x / known)
        distance = jnp.sum(away * away)
        repulsion = 1 + 2 * jnp.sum(away * step) / (distance * (1 + distance / _DEFLATED))
        step = step / jnp.where(jnp.isfinite(repulsion) & (repulsion != 0), repulsion, 1.0)
        length = jnp.max(abs(step))
        step = step * jnp.minimum(1.0, (_LONGEST_STRIDE / (1 + count)) / length)
        return jnp.where(length > 0, equations.bounds.nearest(x * jnp.exp(step)), x), count + 1, length

    is_far = lambda carry: (carry[1] < _MOST_STRIDES) & (carry[2] > 0.1)  # noqa: E731
    return repeat_while(is_far, iterate, (start, jnp.zeros(()), jnp.ones(())))[0]


def _iterate(equations: Equations, old: Descent) -> Descent:
    x, bounds = old.x, equations.bounds
    residuals, terms, slopes = equations.linearised(x)
    spread = jnp.sum(abs(slopes), axis=1)
    weights = 1 / jnp.where(terms > UNDERFLOW, terms, jnp.where(spread > 0, 1e-16 * spread, 1.0))
    scaled, left = slopes * weights[:, None], residuals * weights
    effects = jnp.max(abs(scaled), axis=0)
    units = 1 / jnp.where(effects > 0, effects, 1.0)
    # An unknown that is pressed against its bound leaves the step to the others.
    uphill = jnp.sum(scaled * left[:, None], axis=0)
    pressed = ((x <= bounds.lower) & (uphill > 0)) | ((x >= bounds.upper) & (uphill < 0))
    step, least_pivot = least_squares(scaled * units[None, :], -left, jnp.where(pressed, 1e20, 1e-12))
    step, misfit = step * units, jnp.sum(left * left)

    # Far enough out, an equation's constant is lost in the rounding of its other terms, or all its terms underflow.
    is_vague = (least_pivot < 1e-7) | jnp.any((abs(x) > 1) & (effects * abs(x) < 1e-7))
    swamped = is_vague & jnp.any(terms * equations.tolerance > 0.1 * equations.plain_terms)
    underflowed = jnp.any((terms > 0) & (terms < 1e20 * UNDERFLOW)) & (jnp.max(abs(x)) > _TINY)
    is_small = jnp.all(abs(residuals) <= equations.tolerance * terms) & jnp.isfinite(jnp.sum(terms))

    def search(_: Any) -> tuple[Array, Array]:
        return _line_search(lambda x: equations.residuals(x) * weights, bounds, x, step, misfit)

    is_final = (is_small & jnp.all(abs(step) <= 1e-12 * abs(x))) | (misfit < 1e-31)
    new, gain = when(~is_final, search, (x, jnp.zeros(())))
    stopped = ~(gain > 1e-3 * (1 + old.iterations)) | (jnp.max(abs(x)) > 1 / _TINY)
    return Descent(
        jnp.where(stopped, x, new), old.iterations + 1, stopped, stopped & is_small & ~swamped & ~underflowed
    )


def _is_pole(equations: Equations, x: Array) -> Array:
    """Beside a pole, a residual looks small only because the least change of x would alter it greatly."""
    nudge = 1e-9 * np.linspace(1, 2, len(x)) * x
    residuals = abs(equations.residuals(x))
    beside = (equations.linearised(point)[1] for point in (x + nudge, x - nudge))
    first, second = (jnp.any(residuals > 1e2 * equations.tolerance * terms) for terms in beside)
    return first | second


def _line_search(residuals: Any, bounds: Any, x: Array, step: Array, misfit: Array) -> tuple[Array, Array]:
    """A better point in the box along `step`, and the share of the misfit that it removes."""

    def tried(point: Array) -> tuple[Array, Array]:
        point = jnp.where(abs(point) < _TINY, 0.0, point)
        nearest = bounds.nearest(point)
        point = jnp.where((nearest == point) | bounds.closed, nearest, nearest + 0.01 * (x - nearest))
        left = residuals(point)
        total = jnp.sum(left * left)
        return point, jnp.where(total < jnp.inf, total, jnp.inf)

    def is_worse(carry: Any) -> Array:
        _, value, share = carry
        return (value >= misfit) & jnp.any(abs(share * step) > 1e-6 * abs(x)) & (share > 1e-60)

    def shorten(carry: Any) -> Any:
        share = carry[2] * jnp.maximum(jnp.minimum(carry[2], 0.25), 1e-4)
        return *tried(x + share * step), share

    best, least, share = repeat_while(is_worse, shorten, (*tried(x + step), jnp.ones(())))

    # Far from every root of a power, each step gains one fixed factor, and squaring it crosses the decades quickly.
    # That holds only while the misfit falls as predicted. Beyond, roots might be skipped.
    def lengthen(carry: Any) -> Any:
        best, least, factor, fall, _ = carry
        point, value = tried(jnp.where(factor > 0, best * factor, best))
        holds = (value <= 1.5 * fall * least) & (value >= 0.67 * fall * least) & (value < least)
        return *choose(holds, (point, value), (best, least)), factor * abs(factor), fall * fall, holds

    factor, fall = jnp.where(x == 0, -1.0, best / x), least / misfit
    is_slow = (share == 1) & (fall > 1e-2) & (fall < 0.5)
    best, least, *_ = repeat_while(lambda carry: carry[4], lengthen, (best, least, factor, fall, is_slow))
    return best, 1 - least / misfit
