"""Samples of BioModels against libroadrunner, and of the SBML Test Suite against its expected results."""

import jax
import jax.numpy as jnp
import libsbml
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import jgscm
from tests.io.documents import start
from tests.shared_data import SHARED, needs_shared

pytestmark = needs_shared


def homes(path):
    """Each species' compartment."""
    document = libsbml.readSBMLFromFile(str(path))
    return {species.getId(): species.getCompartment() for species in document.getModel().getListOfSpecies()}


@pytest.mark.parametrize("number", [9, 19, 39, 59, 64, 507])
def test_biomodels(number):
    roadrunner = pytest.importorskip("roadrunner")
    path = SHARED / "biomodels" / f"BIOMD{number:010}.xml"
    model, peer, home = jgscm.read_sbml(path), roadrunner.RoadRunner(str(path)), homes(path)
    selections = {name: f"[{name}]" if name in home else name for name in model.variables}
    assert start(model) == pytest.approx({name: peer[key] for name, key in selections.items()}, 1e-12, 0)

    # Away from the initial state, where many terms are zero.
    random = np.random.default_rng(number)
    state = {name: (peer[selections[name]] + 1e-3) * random.uniform(0.5, 1.5) for name in model.states}
    for name, value in state.items():
        peer[selections[name]] = value
    changes = {peer.model.getStateVectorId(i): change for i, change in enumerate(peer.getRatesOfChange())}
    expected = {name: changes.get(name, 0.0) / (peer[home[name]] if name in home else 1) for name in state}
    found = {name: float(rate) for name, rate in model.rates(state, dict(model.exogenous)).items()}
    assert found == pytest.approx(expected, 1e-10, 0)


@pytest.mark.parametrize("case", [1, 49, 53, 61, 69, 105, 141, 313, 517, 977, 989, 1249, 1457, 1645])
def test_sbml_test_suite(case):
    stem = SHARED / "sbml-suite" / f"{case:05}"
    lines = stem.with_name(f"{stem.name}-settings.txt").read_text().replace(" ", "").split()
    settings = dict(line.split(":") for line in lines)
    times, *columns = np.loadtxt(f"{stem}-results.csv", delimiter=",", skiprows=1).T
    model, home = jgscm.read_sbml(f"{stem}.xml"), homes(f"{stem}.xml")
    exogenous = dict(model.exogenous)

    def named(state):
        return dict(zip(model.states, state, strict=True))

    field = jax.jit(lambda _, state: jnp.stack(list(model.rates(named(state), exogenous).values())))
    first = list(model.initial_state(exogenous).values())
    path = solve_ivp(field, (0.0, times[-1]), first, "LSODA", times, rtol=1e-10, atol=1e-16).y
    values = exogenous | jax.jit(jax.vmap(lambda state: model.values(named(state), exogenous)))(path.T)
    for name, expected in zip(settings["variables"].split(","), columns, strict=True):
        size = values.get(home[name], 1.0) if name in home and name in settings["amount"].split(",") else 1.0
        tolerances = float(settings["relative"]), float(settings["absolute"])
        np.testing.assert_allclose(values[name] * size, expected, *tolerances, err_msg=name)
