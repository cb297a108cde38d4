import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jgscm.numerics.calculus import jacobian, magnitudes
from jgscm.numerics.expressions import OPERATIONS, Graph
from jgscm.numerics.program import Program
from jgscm.numerics.scalarize import scalarize
from tests.numerics.running import natively

pytestmark = pytest.mark.usefixtures("x64")
MATRIX = np.random.default_rng(0).normal(size=(3, 3))
POINTS = np.random.default_rng(1).uniform(0.1, 0.9, (11, 3))


def every_operation(x):
    binary = {"add", "sub", "mul", "div", "pow", "rem", "atan2", "max", "min", "lt", "le", "gt", "ge", "eq", "ne"}
    arguments = dict.fromkeys(binary, (x[0], x[1])) | {"acosh": (1 + x[0],), "abs": (x[0] - x[1],)}
    results = [getattr(lax, op)(*arguments.get(op, (x[2],))) for op in OPERATIONS if op != "select"]
    return jnp.stack(results)


FUNCTIONS = {
    "operations": every_operation,
    "products": lambda x: jnp.tanh(MATRIX @ x) @ jnp.outer(x, x**-2) + jnp.prod(x) * jnp.max(x),
    "indexing": lambda x: jnp.pad(jnp.roll(x[::-1], 1).at[1].set(x[0] ** 3)[np.array([2, 1, 1])], 1) + jnp.arange(5),
    "sums": lambda x: (
        jnp.cumsum(x) * jnp.mean(jnp.tile(x, (2, 1)).T, axis=1) + jnp.zeros(3).at[np.array([0, 0])].add(x[1:])
    ),
    "branches": lambda x: lax.cond(x[0] > 0.5, jnp.sin, jnp.exp, x) + jnp.where((x > 0.3) & ~(x > 0.6), x**2, 0.0),
    "activations": lambda x: jax.nn.softplus(x) + jax.nn.sigmoid(x) * jax.nn.relu(x - 0.5) + jnp.clip(x, 0.2, 0.7),
    "long": lambda x: jnp.stack([jnp.sin(x[0] * k) * x[1] / (k + x[2]) for k in range(1, 120)]),
}


def expressions(function):
    graph = Graph()
    unknowns = graph.unknowns(3)
    (outputs,) = scalarize(graph, jax.make_jaxpr(function)(np.ones(3)), [np.array(unknowns, object)])
    return graph, unknowns, list(outputs)


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_values_and_slopes_agree_with_jax_in_both_compilers(function):
    graph, unknowns, outputs = expressions(function)
    slopes = [row.get(j, graph.zero) for row in jacobian(outputs) for j in range(3)]
    program = Program([unknowns], [outputs + slopes])
    expected = jax.jit(jax.vmap(lambda x: jnp.append(function(x), jax.jacfwd(function)(x))))(POINTS)
    np.testing.assert_allclose(jax.vmap(program)(POINTS)[0], expected, rtol=1e-11, atol=1e-13)
    np.testing.assert_allclose(natively(lambda x: program(x)[0], POINTS), expected, rtol=1e-11, atol=1e-13)


def test_an_operation_without_scalar_form_is_opaque_and_keeps_its_dependence():
    *_, outputs = expressions(lambda x: jnp.append(jnp.sort(x[:2]), x[2]))
    assert [(node.opaque, node.support) for node in outputs] == [(True, 0b011), (True, 0b011), (False, 0b100)]


def test_the_bits_of_whole_numbers_are_opaque():
    *_, outputs = expressions(lambda x: jnp.append(((x[:2] > 0).astype(int) & 1) * 1.0, x[2]))
    assert [node.opaque for node in outputs] == [True, True, False]


def test_the_magnitude_of_a_polynomial_is_the_sum_of_its_terms():
    _, unknowns, outputs = expressions(lambda x: jnp.array([x[0] * (x[1] - x[2]) - 2 * x[1] / x[0] + 1]))
    found = Program([unknowns], [magnitudes(outputs)])(np.array([2.0, -3.0, 5.0]))
    assert found[0].item() == 6 + 10 + 3 + 1


def test_the_vector_forms_of_exp_log_and_pow_agree_with_the_c_library():
    random = np.random.default_rng(0)
    special = [0.0, 1.0, -1.0, 2.0, -2.0, 3.0, -3.0, 0.5, -0.5, 1e-300, 1e300, 709.0, 800.0, -800.0, np.inf, np.nan]
    pairs = np.stack([10 ** random.uniform(-30, 30, 4000), random.uniform(-6, 6, 4000)], axis=1)
    pairs[:2000, 0] = random.uniform(-3, 3, 2000)
    pairs[::5, 1] = random.integers(-2, 18, 800)
    pairs = np.concatenate([pairs, [(x, y) for x in special for y in special]])
    found = natively(lambda x: jnp.concatenate([lax.exp(x[:1]), lax.log(x[:1]), lax.pow(x[:1], x[1:])]), pairs)
    with np.errstate(all="ignore"):
        expected = np.stack([np.exp(pairs[:, 0]), np.log(pairs[:, 0]), np.power(*pairs.T)], axis=1)
    is_modest = ~(abs(pairs[:, 1]) > 6)
    np.testing.assert_allclose(found[is_modest], expected[is_modest], rtol=1.5e-15, atol=3e-308)
    np.testing.assert_allclose(found, expected, rtol=2e-13, atol=3e-308)
