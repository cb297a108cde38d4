import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose

import jgscm
from jgscm import GSCM, SCM
from tests import enzyme, slopes


@pytest.mark.parametrize(("model", "target"), [(enzyme.ode, "C"), (enzyme.gscm, "S")], ids=["ode", "gscm"])
def test_table_2(model, target):
    assert slopes.table_2_error(model, target) < 1e-6


def test_control_coefficients_and_their_picture():
    root = GSCM({"x": jgscm.positive, "y": jgscm.real}, {"root": lambda v: v.x**2 * v.b - v.y * v.a}, {"a": 3, "b": 5})
    table = jgscm.sensitivities(root.do(y=2.0), log=True)
    assert list(table.index) == ["x", "y"] and list(table.columns) == ["a", "b", "y"]
    assert_allclose(table, [[0.5, -0.5, 0.5], [0, 0, 1]], atol=1e-12)
    axes = jgscm.plot.sensitivities(table).axes[0]
    assert [text.get_text() for text in axes.texts] == ["0.5", "-0.5", "0.5", "0", "0", "1"]
    with pytest.raises(ValueError, match="its verdict is NO_SOLUTION"):
        jgscm.sensitivities(root.do(y=-2.0))
    with pytest.raises(ValueError, match="have distributions: a"):
        jgscm.sensitivities(root.with_exogenous(a=dist.LogNormal()))
    with pytest.raises(ValueError, match="Cannot vary 'x'"):
        jgscm.sensitivities(root, "x")


def test_sobol_indices_of_ishigamis_function():
    equations = {"Y": lambda v: jnp.sin(v.A) * (1 + 0.1 * v.C**4) + 7 * jnp.sin(v.B) ** 2 + 100, "C": lambda v: 0.0}
    angle = dist.Uniform(-np.pi, np.pi)
    model = SCM(equations | {"K": lambda v: 0.3}, dict.fromkeys("AB", angle)).do(C=angle)
    found = jgscm.sobol_indices(model, 0, 20_000)
    assert list(found.first.columns) == ["A", "B", "C"] and found.total.loc["K"].isna().all()
    assert (abs(found.first.loc["Y"] - [0.3139, 0.4424, 0]) < 3 * found.first_errors.loc["Y"]).all()
    assert (abs(found.total.loc["Y"] - [0.5576, 0.4424, 0.2437]) < 3 * found.total_errors.loc["Y"]).all()
    assert found.total_errors.loc["Y"].max() < 0.02 and jgscm.plot.sensitivities(found).axes


def test_sobol_indices_group_a_joint_law_and_do_not_hide_missing_values():
    joint = dist.MultivariateNormal(np.zeros(2), np.array([[1, 0.5], [0.5, 1]]))
    model = SCM({"Y": lambda v: v.U + v.V + v.W}, {("U", "V"): joint, "W": dist.Normal()})
    assert_allclose(jgscm.sobol_indices(model, 1, 20_000).total.loc["Y", ["U, V", "W"]], [0.75, 0.25], atol=0.02)
    model = model.replace("Y", lambda v: jnp.sqrt(v.W))
    found = jgscm.sobol_indices(model, 1, 20_000)
    assert found.total.isna().all(axis=None) and "give no value to Y" in repr(found)
    assert_allclose(jgscm.sobol_indices(model, 1, 20_000, fill=0.0).total, [[0, 1]], atol=0.03)
    with pytest.raises(ValueError, match="need random inputs"):
        jgscm.sobol_indices(enzyme.ode)


def test_many_scattered_inputs_and_a_marginal_model():
    """Y is the sum of i · kᵢ², and the inputs that are asked for lie apart in the solver's row."""
    values = {f"k{i}": 1.0 + i for i in range(24)}
    model = SCM({"X": lambda v: sum(i * v[f"k{i}"] ** 2 for i in range(24)), "Y": lambda v: v.X}, values)
    chosen = list(range(23, 0, -2))
    for asked in (model, jgscm.marginalize(model, "X")):
        table = jgscm.sensitivities(asked, [f"k{i}" for i in chosen], ["Y"])
        assert_allclose(table.loc["Y"], [2 * i * (1 + i) for i in chosen], rtol=1e-12)
