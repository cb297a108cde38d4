"""Random programs of branches, loops and views, whose arrays the native compiler overwrites in place."""

import jax.numpy as jnp
import numpy as np
import pytest

from jgscm.numerics.control import repeat_while, when
from tests.numerics.running import natively

pytestmark = pytest.mark.usefixtures("x64")

FORMULAS = [
    lambda xp, a, b: a,
    lambda xp, a, b: 0.5 * a - b,
    lambda xp, a, b: xp.where(a > b, a, 1 - b),
    lambda xp, a, b: a - xp.max(b),
    lambda xp, a, b: a / (1 + xp.sum(b * b)),
    lambda xp, a, b: a + b[1:2],
    lambda xp, a, b: xp.broadcast_to(b[2:3], a.shape),
    lambda xp, a, b: xp.concatenate([a[1:], b[:1]]),
    lambda xp, a, b: xp.sum(a[:, None] * xp.minimum(b, 0.1)[None, :], axis=0) / 9,
]


def random_block(random, depth):
    kinds = random.choice(["assign", "assign", "swap", "branch", "loop"][: 5 if depth else 3], random.integers(1, 5))
    return [
        (kind, *random.integers(4, size=3), random.integers(len(FORMULAS)), depth and random_block(random, depth - 1))
        for kind in kinds
    ]


def plain_when(condition, update, state):
    return update(state) if condition else state


def plain_while(condition, update, state):
    while condition(state):
        state = update(state)
    return state


def run(block, arrays, xp, branch, loop):
    arrays = list(arrays)
    for kind, i, j, k, formula, inner in block:
        outer = arrays[k]

        def update(some, inner=inner, outer=outer):
            return run(inner, [*some, outer], xp, branch, loop)[:3]

        if kind == "assign":
            arrays[i] = FORMULAS[formula](xp, arrays[j], arrays[k])
        elif kind == "swap":
            arrays[i], arrays[j] = arrays[j], arrays[i]
        elif kind == "branch":
            arrays[:3] = branch(xp.sum(arrays[i]) > 0.123, update, arrays[:3])
        else:
            turns = xp.minimum(xp.max(arrays[i]), 2.5)
            arrays[:3] = loop(lambda s: s[1] > 0.123, lambda s: (update(s[0]), s[1] - 1), (arrays[:3], turns))[0]
    return arrays


@pytest.mark.parametrize("seed", range(24))
def test_a_random_program_gives_what_plain_python_does(seed):
    random, size = np.random.default_rng(seed), [3, 9, 14][seed % 3]
    block, rows = random_block(random, 3), random.normal(size=(19, 4 * size))

    def program(row, xp=jnp, branch=when, loop=repeat_while):
        return xp.concatenate(run(block, [row[at * size : (at + 1) * size] for at in range(4)], xp, branch, loop))

    expected = [program(row, np, plain_when, plain_while) for row in rows]
    np.testing.assert_allclose(natively(program, rows), expected, rtol=1e-9, atol=1e-9)
