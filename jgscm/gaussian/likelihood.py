"""The likelihood of a coloured model, and weighted least squares for it.

Each array of numbers here has a last axis over data sets, so that the arithmetic of small matrices runs across them.
The same code runs on NumPy arrays, which spares a single closed-form fit its compilation.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve

from jgscm.gaussian.moments import CONSTANT, DEPENDENT
from jgscm.gaussian.regressions import Regressions
from jgscm.model.values import namespace

_LARGEST_SWEPT = 16


def take(array: jax.Array, indices: jax.Array) -> jax.Array:
    if isinstance(array, np.ndarray) or not len(indices):
        return array[indices]
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def total(array: jax.Array, labels: jax.Array, size: int) -> jax.Array:
    """The sum of the rows with each label."""
    zeros = namespace(array).zeros((size, *array.shape[1:]))
    if isinstance(array, np.ndarray):
        np.add.at(zeros, labels, array)
        return zeros
    return zeros.at[labels].add(array, mode="promise_in_bounds", wrap_negative_indices=False)


def _indices(layout: Regressions, xp: Any) -> tuple[Any, Any, Any, Any]:
    """The variable and the regression of each head and term; then which two of these each sum of products has."""
    heads = len(layout.head)
    variable = xp.concatenate([layout.head, layout.parent])
    regression = xp.concatenate([xp.arange(heads), layout.term_regression])
    a = xp.concatenate([xp.arange(len(variable)), heads + layout.first])
    return variable, regression, a, xp.concatenate([regression, heads + layout.second])


def needed_entries(layout: Regressions) -> np.ndarray:
    """The row and the column of each covariance that `Sums` reads."""
    variable, _, a, b = _indices(layout, np)
    return np.stack([variable[a], variable[b]], 1)


class Sums(NamedTuple):
    """Of each regression's rows: their number, means, and sums of centred products."""

    rows: jax.Array
    head_mean: jax.Array
    parent_mean: jax.Array
    own: jax.Array
    cross: jax.Array
    gram: jax.Array

    @classmethod
    def of(cls, layout: Regressions, counts: jax.Array, means: jax.Array, covariances: jax.Array) -> "Sums":
        """From moments with the axes (data set, setting, ...). `covariances` are matrices, or the entries needed."""
        xp, size, heads = namespace(means), means.shape[-1], len(layout.head)
        variable, regression, a, b = _indices(layout, xp)
        products = covariances.reshape(*counts.shape, math.prod(covariances.shape[2:])).T
        if covariances.ndim > means.ndim:
            products = take(products, take(variable, a) * size + take(variable, b))
        rows = layout.uses.T[:, :, None] * counts.T[None]
        count = rows.sum(1)
        rows, apart = take(rows, regression), take(means.T, variable)
        mean = (rows * apart).sum(1) / take(count, regression)
        shift = apart - mean[:, None]
        if counts.shape[-1] > 1:
            products = products + take(shift, a) * take(shift, b)
        own, cross, gram = xp.split((take(rows, a) * products).sum(1), [heads, len(variable)])
        return cls(count, mean[:heads], mean[heads:], own, cross, gram)


class Likelihood(NamedTuple):
    """A function of the edge colours' weights, with the variances and intercepts at their best for them."""

    layout: Regressions
    sums: Sums

    def by_variance(self, array: jax.Array) -> jax.Array:
        """From regressions to their sum for each vertex colour."""
        return total(array, self.layout.variance, len(self.layout.group))

    def over_terms(self, array: jax.Array) -> jax.Array:
        return total(array, self.layout.term_regression, len(self.layout.head))

    def quadratic(self, vector: jax.Array, entries: jax.Array) -> jax.Array:
        """For each regression, the quadratic form of a `vector` over terms in a matrix with `entries` over pairs."""
        by_term = total(entries * take(vector, self.layout.second), self.layout.first, len(vector))
        return self.over_terms(vector * by_term)

    @property
    def rows(self) -> jax.Array:
        return self.by_variance(self.sums.rows)

    @property
    def marginal_variances(self) -> jax.Array:
        return self.by_variance(self.sums.own) / self.rows

    def variances(self, weights: jax.Array) -> jax.Array:
        terms = take(weights, self.layout.term_color)
        squares = self.sums.own - 2 * self.over_terms(terms * self.sums.cross) + self.quadratic(terms, self.sums.gram)
        return self.by_variance(squares) / self.rows

    def parts(self, variances: jax.Array) -> jax.Array:
        """The log-likelihood of each vertex colour, at the variances that some weights give."""
        return -self.rows / 2 * (namespace(variances).log(2 * np.pi * variances) + 1)

    def is_regular(self, variances: jax.Array) -> jax.Array:
        """Whether no variable is constant, and no variance has vanished."""
        varies = self.sums.own > CONSTANT * self.sums.rows * self.sums.head_mean**2
        return varies.all(0) & (variances > DEPENDENT * self.marginal_variances).all(0)

    def normal_equations(self, variances: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The buffers of matrices and of right-hand sides, with each regression divided by its noise variance."""
        layout = self.layout
        precision = take(1 / variances, take(layout.variance, layout.term_regression))
        entries = sum(len(padding) * padding.size for padding in layout.padding)
        matrices = total(self.sums.gram * take(precision, layout.first), layout.slot, entries)
        places = take(layout.place, layout.term_color)
        return matrices, total(self.sums.cross * precision, places, sum(padding.size for padding in layout.padding))

    def least_squares(self, variances: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The best weights for `variances`, and the buffer of their covariances. Both are NaN where undetermined."""
        xp = namespace(variances)
        matrices, sides = self.normal_equations(variances)
        solutions, inverses = [sides[:0]], [matrices[:0]]
        for padding in self.layout.padding:
            size, count = padding.shape
            matrix, matrices = xp.split(matrices, [size * size * count])
            side, sides = xp.split(sides, [size * count])
            matrix = matrix.reshape(size, size, count, -1) + (xp.eye(size)[:, :, None] * padding[None])[..., None]
            solve = _sweep if size <= _LARGEST_SWEPT or xp is np else _factor
            solution, inverse = solve(matrix.reshape(size, size, -1), side.reshape(size, -1))
            solutions.append(solution.reshape(size * count, -1))
            inverses.append(inverse.reshape(size * size * count, -1))
        return take(xp.concatenate(solutions), self.layout.place), xp.concatenate(inverses)


def _sweep(matrix: jax.Array, side: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Gauss-Jordan elimination across the last axis, where LAPACK would take a call for each small matrix."""
    xp = namespace(matrix)
    index = xp.arange(len(matrix))

    def eliminate(swept: jax.Array, k: Any) -> jax.Array:
        pivot = swept[k, k]
        reciprocal = xp.where(pivot > DEPENDENT * matrix[k, k], 1 / pivot, np.nan)[None]
        is_pivot = (index == k)[:, None]
        row = xp.where(is_pivot, -1, swept[k])
        rest = xp.where(is_pivot[None] | is_pivot[:, None], 0, swept)
        return rest - row[:, None] * (row * reciprocal)[None]

    if xp is np:
        inverse = -functools.reduce(eliminate, index, matrix)
    else:
        inverse = -jax.lax.fori_loop(0, len(matrix), lambda k, swept: eliminate(swept, k), matrix)
    solution = (inverse * side[None]).sum(1)
    # An explicit inverse leaves a residual as large as its error, which one step of refinement removes.
    return solution + (inverse * (side - (matrix * solution[None]).sum(1))[None]).sum(1), inverse


def _factor(matrix: jax.Array, side: jax.Array) -> tuple[jax.Array, jax.Array]:
    def solve(one: jax.Array, vector: jax.Array) -> tuple[jax.Array, jax.Array]:
        factor = jnp.linalg.cholesky(one)
        factor = jnp.where((factor.diagonal() ** 2 > DEPENDENT * one.diagonal()).all(), factor, jnp.nan)
        return cho_solve((factor, True), vector), cho_solve((factor, True), jnp.eye(len(one)))

    return jax.vmap(solve, -1, -1)(matrix, side)
