import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jgscm.numerics.elimination import least_squares
from jgscm.numerics.matrices import SparseMatrices, elimination_order
from jgscm.numerics.pivoting import solve_pivoted
from tests.numerics.running import natively

pytestmark = pytest.mark.usefixtures("x64")
compilers = pytest.mark.parametrize(
    "run", [natively, lambda f, rows: jax.jit(jax.vmap(f))(rows)], ids=["native", "xla"]
)


@compilers
@pytest.mark.parametrize("size", [2, 15])
def test_a_bad_fixed_pivot_falls_back_on_pivoting(run, size):
    generator = np.random.default_rng(size)
    mask = (generator.random((size, size)) < 0.15) | np.eye(size, dtype=bool) | np.roll(np.eye(size, dtype=bool), 1, 0)
    pattern = [(int(i), int(j)) for i, j in np.argwhere(mask)]
    matrices = SparseMatrices(pattern, elimination_order(size, pattern, np.inf))
    dense = generator.uniform(0.5, 1, (9, size, size)) * mask
    dense[:, np.arange(size), np.arange(size)] *= np.array([5, 1e-20, 0] * 3)[:, None]
    rhs = generator.normal(size=(9, size))

    def solve(row):
        entries = row[size:]
        return matrices.solve_checked(entries, matrices.factor(entries), row[:size], jnp.ones(size))

    found = run(solve, np.hstack([rhs, dense[:, mask]]))
    np.testing.assert_allclose(found, np.linalg.solve(dense, rhs[..., None])[..., 0], rtol=1e-8)


@compilers
def test_the_pivoted_solve_alone(run):
    rows = np.array([[0.0, 2, 4, 0, 6, 8], [1, 2, 2, 4, 1, 1]])
    found = run(lambda row: solve_pivoted(((0, 0, 1, 1), (0, 1, 0, 1)), row[:4], row[4:], jnp.ones(2)), rows)
    assert found[0].tolist() == [2, 3] and not np.isfinite(found[1]).any()


def test_the_order_avoids_fill_in_an_arrow_matrix():
    arrow = {(0, j) for j in range(50)} | {(i, 0) for i in range(50)}
    assert 0 in elimination_order(50, arrow, most_work=50)[-2:]
    assert elimination_order(50, set(np.ndindex(50, 50)), most_work=1000) is None


@compilers
@pytest.mark.parametrize("shape", [(5, 3), (2, 4)])
def test_damped_least_squares(run, shape):
    rows = np.random.default_rng(0).normal(size=(6, shape[0] * (shape[1] + 1)))
    found = run(lambda r: least_squares(r[shape[0] :].reshape(shape), r[: shape[0]], jnp.full(shape[1], 0.1))[0], rows)
    for row, solution in zip(rows, found, strict=True):
        matrix = row[shape[0] :].reshape(shape)
        expected = np.linalg.solve(matrix.T @ matrix + 0.01 * np.eye(shape[1]), matrix.T @ row[: shape[0]])
        np.testing.assert_allclose(solution, expected, rtol=1e-9)
