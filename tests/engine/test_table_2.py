import jax
import numpy as np
import pytest

import jgscm
from jgscm import Status
from tests import enzyme

both_forms = pytest.mark.parametrize("model", [enzyme.ode, enzyme.gscm], ids=["ode", "gscm"])


@both_forms
@pytest.mark.parametrize("target", enzyme.TARGETS)
def test_every_target_at_random_rates(model, target):
    exogenous = enzyme.random_exogenous(seed=len(target), count=300)
    doses = {name: np.random.default_rng(ord(name)).uniform(0.2, 3, 300) for name in target}
    if target in ("C", "CP"):
        doses["C"] = exogenous["k0"] / exogenous["k2"]
    solution = jgscm.solve(model.do(doses), exogenous)
    assert solution.counts() == {Status.SOLVED: 300}
    for name, value in enzyme.table_2(exogenous, doses).items():
        np.testing.assert_allclose(solution.values[name], value, rtol=1e-6)


@pytest.mark.parametrize(("model", "verdict"), [(enzyme.ode, Status.DIVERGES), (enzyme.gscm, Status.NO_SOLUTION)])
@pytest.mark.parametrize("others", [{}, {"P": 1.0}])
def test_other_doses_of_the_complex_have_no_equilibrium(model, verdict, others):
    exogenous = enzyme.random_exogenous(seed=0, count=50)
    misses = np.array([0.1, 0.999, 1 - 1e-7, 1 + 1e-7, 1.001, 5])[:, None]
    solution = jgscm.solve(model.do(others, C=misses * exogenous["k0"] / exogenous["k2"]), exogenous)
    assert solution.counts() == {verdict: 300}
    assert np.isnan(solution.values["S"]).all() and np.isnan(solution.values["E"]).all()


@pytest.mark.parametrize(("model", "verdict"), [(enzyme.ode, Status.DIVERGES), (enzyme.gscm, Status.NO_SOLUTION)])
def test_too_little_enzyme_has_no_equilibrium(model, verdict):
    assert jgscm.solve(model, {"E(0)": 0.1, "C(0)": 0.1}).status == verdict


@both_forms
def test_the_one_dose_is_recognised_when_rounded_to_single_precision(model):
    start = {"S(0)": 1.7, "E(0)": 0.6}
    solution = jax.jit(lambda dose: jgscm.solve(model.do(C=dose), start))(np.array([1, 1.0001]) * 0.4 / 1.1)
    assert solution.ok.tolist() == [True, False]
    np.testing.assert_allclose([solution.values["S"][0], solution.values["E"][0]], [1.4508834, 0.3508834], rtol=1e-6)
