"""Square matrices of one fixed pattern: sparse ones as straight-line code, dense ones through LAPACK or the GPU."""

import heapq
from collections.abc import Collection
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import jax.scipy.linalg

from jgscm.numerics.control import repeat, when
from jgscm.numerics.expressions import Graph, Node
from jgscm.numerics.pivoting import solve_pivoted
from jgscm.numerics.program import Program

Position = tuple[int, int]


class Matrices(Protocol):
    """Operations on the stored entries of a matrix."""

    def factor(self, entries: jax.Array) -> Any: ...

    def solve(self, factors: Any, rhs: jax.Array) -> jax.Array: ...

    def times(self, entries: jax.Array, vector: jax.Array) -> jax.Array: ...

    def solve_checked(self, entries: jax.Array, factors: Any, rhs: jax.Array, sizes: jax.Array) -> jax.Array:
        """Solves with a small backward error, for unknowns whose typical sizes are `sizes`."""
        ...


class DenseMatrices:
    def factor(self, entries: jax.Array) -> Any:
        factors, _, permutation = jax.lax.linalg.lu(entries)
        return factors, permutation

    def solve(self, factors: Any, rhs: jax.Array) -> jax.Array:
        packed, permutation = factors
        half = jax.scipy.linalg.solve_triangular(packed, rhs[permutation], lower=True, unit_diagonal=True)
        return jax.scipy.linalg.solve_triangular(packed, half)

    def times(self, entries: jax.Array, vector: jax.Array) -> jax.Array:
        return entries @ vector

    def solve_checked(self, entries: jax.Array, factors: Any, rhs: jax.Array, sizes: jax.Array) -> jax.Array:
        return self.solve(factors, rhs)


def elimination_order(size: int, pattern: Collection[Position], most_work: float) -> list[int] | None:
    """Diagonal pivots in Markowitz's order, or None if factoring takes more than `most_work` operations."""
    rows: list[set[int]] = [set() for _ in range(size)]
    columns: list[set[int]] = [set() for _ in range(size)]
    for i, j in pattern:
        if i != j:
            rows[i].add(j)
            columns[j].add(i)
    queue = sorted((len(rows[k]) * len(columns[k]), k) for k in range(size))
    order: dict[int, None] = {}
    while queue:
        cost, k = heapq.heappop(queue)
        if k in order or cost != len(rows[k]) * len(columns[k]):
            continue
        order[k] = None
        if (most_work := most_work - cost) < 0:
            return None
        for i in columns[k]:
            rows[i] = (rows[i] | rows[k]) - {i, k}
        for j in rows[k]:
            columns[j] = (columns[j] | columns[k]) - {j, k}
        for touched in rows[k] | columns[k]:
            heapq.heappush(queue, (len(rows[touched]) * len(columns[touched]), touched))
    return list(order)


class SparseMatrices:
    """LU factors in a fixed pivot order. The pattern includes the diagonal."""

    def __init__(self, pattern: list[Position], order: list[int]) -> None:
        graph, size = Graph(), len(order)
        entries, vector = graph.inputs(len(pattern)), graph.inputs(size)
        matrix: list[dict[int, Node]] = [{} for _ in range(size)]
        for (i, j), entry in zip(pattern, entries, strict=True):
            matrix[i][j] = entry
        lower, upper, inverses = _factors(matrix, order)
        stored = [node for k in order for node in (*lower[k].values(), inverses[k], *upper[k].values())]
        solution = list(vector)
        for k in order:
            for j, entry in lower[k].items():
                solution[k] -= entry * solution[j]
        for k in reversed(order):
            for j, entry in reversed(upper[k].items()):
                solution[k] -= entry * solution[j]
            solution[k] *= inverses[k]
        self._pattern, self._order = pattern, order
        self._factor = Program([entries], [stored])
        self._solve = Program([stored, vector], [solution])
        self._times = Program([entries, vector], [[graph.sum(e * vector[j] for j, e in row.items()) for row in matrix]])
        nudges = graph.inputs(size)
        nudged = [entry + nudges[i] if i == j else entry for (i, j), entry in zip(pattern, entries, strict=True)]
        self._nudged = Program([entries, nudges], [nudged])

    def transposed(self) -> "SparseMatrices":
        """The same operations with the transpose, on the same entries."""
        return SparseMatrices([(j, i) for i, j in self._pattern], self._order)

    def factor(self, entries: jax.Array) -> jax.Array:
        return self._factor(entries)[0]

    def solve(self, factors: jax.Array, rhs: jax.Array) -> jax.Array:
        return self._solve(factors, rhs)[0]

    def times(self, entries: jax.Array, vector: jax.Array) -> jax.Array:
        return self._times(entries, vector)[0]

    def solve_checked(self, entries: jax.Array, factors: jax.Array, rhs: jax.Array, sizes: jax.Array) -> jax.Array:
        row_sizes = self.times(abs(entries), sizes)

        def is_unsound(solution: jax.Array) -> jax.Array:
            missed = jnp.max(abs(self.times(entries, solution) - rhs) / row_sizes)
            is_sound = (missed <= 1e-7 * jnp.max(abs(solution) / sizes)) & jnp.isfinite(missed)
            return ~is_sound & jnp.isfinite(jnp.sum(rhs))

        def pivoted(_: jax.Array) -> jax.Array:
            rows, columns = zip(*self._pattern, strict=True)
            return solve_pivoted((rows, columns), entries, rhs, row_sizes)

        def mend(_: jax.Array) -> jax.Array:
            # A nudge takes a pivot off zero, and refinement against the true matrix takes the nudge back.
            nudged = self.factor(self._nudged(entries, 1e-8 * row_sizes / sizes)[0])
            refined = repeat(4, lambda _, x: x + self.solve(nudged, rhs - self.times(entries, x)), 0 * rhs)
            return when(is_unsound(refined), pivoted, refined)

        solution = self.solve(factors, rhs)
        return when(is_unsound(solution), mend, solution)


def _factors(matrix: list[dict[int, Node]], order: list[int]) -> tuple[dict, dict, dict[int, Node]]:
    """The rows of L and U without their diagonals, and the reciprocal pivots."""
    rank = {k: position for position, k in enumerate(order)}
    lower, upper, inverses = {}, {}, {}
    for i in order:
        row, lower[i] = dict(matrix[i]), {}
        while (k := min(row, key=rank.__getitem__)) != i:
            lower[i][k] = multiplier = row.pop(k) * inverses[k]
            for j, entry in upper[k].items():
                row[j] = row.get(j, entry.graph.zero) - multiplier * entry
        inverses[i] = 1 / row.pop(i)
        upper[i] = dict(sorted(row.items(), key=lambda item: rank[item[0]]))
    return lower, upper, inverses
