import jax
import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st

from jgscm import ODE
from jgscm.numerics.expressions import OPERATIONS, ancestors
from jgscm.structure.conservation import conservation_laws
from jgscm.structure.system import traced_system
from tests import enzyme


def laws_of(model):
    """A row for each law at the model's own numbers: its weights, then its drift."""
    system = traced_system(model, [])
    parts, given = system.expressions, {**model.exogenous, **model.interventions}
    numbers = np.concatenate([[], *(np.ravel(given[entry.name]) for entry in system.inputs)])
    values = dict(zip(parts.row, numbers, strict=True))
    laws = conservation_laws(parts.graph, parts.equations)
    rows = [[*(law.weights.get(j, parts.graph.zero) for j in range(len(parts.unknowns))), law.drift] for law in laws]
    for node in ancestors(node for row in rows for node in row):
        if node not in values:
            values[node] = OPERATIONS[node.op](*map(values.get, node.args)) if node.args else node.value
    return np.array([[values[node] for node in row] for row in rows]).reshape(len(laws), len(parts.unknowns) + 1)


@pytest.mark.parametrize(
    ("doses", "expected"),
    [({}, [[0, 1, 1, 0, 0]]), ({"E": 1.0}, []), ({"S": 1.0}, [[1, 1, 0, 0]]), ({"C": 1.0}, [[1, -1, 0, 0.4 - 1.1]])],
)
def test_the_enzymes_laws_change_with_the_target(doses, expected):
    laws = laws_of(enzyme.ode.do(doses))
    assert len(laws) == len(expected)
    for law, row in zip(laws, expected, strict=True):
        np.testing.assert_allclose(law / law[np.flatnonzero(law)[0]], row)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(2, 7), st.integers(1, 6))
def test_random_networks_against_the_null_space(seed, species, reactions):
    generator = np.random.default_rng(seed)
    stoichiometry = generator.choice([-2, -1, 0, 0, 1, 0.3], (species, reactions))
    stoichiometry[:, 0] += ~stoichiometry.any(axis=1)
    volumes = generator.uniform(1, 2, species)

    def rates(v):
        fluxes = [v.k[r] * v.x[r % species] ** (1 + r // species) / (v.k[0] + v.x[0]) for r in range(reactions)]
        return {"x": stoichiometry @ jax.numpy.stack(fluxes) / v.volumes}

    # With rates of zero, laws are right only if no rate constant is left in them.
    laws = laws_of(ODE(rates, {"x": np.ones(species)}, {"k": np.zeros(reactions), "volumes": volumes}))[:, :-1]
    assert len(laws) == scipy.linalg.null_space(stoichiometry.T).shape[1]
    np.testing.assert_allclose(laws / volumes @ stoichiometry, 0, atol=1e-12)


def test_a_network_that_happens_to_output_zero_has_no_law():
    def rates(v):
        return {"x": v.outer @ jax.numpy.tanh(v.inner @ v.x)}

    model = ODE(rates, {"x": np.ones(3)}, {"outer": np.zeros((3, 5)), "inner": np.ones((5, 3))})
    assert len(laws_of(model)) == 0
