"""The values and rates of a sample of BioModels against libroadrunner."""

import libsbml
import numpy as np
import pytest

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
