"""Compares answers with the long-run outcomes of libroadrunner in the public BioModels folder."""

import json

import numpy as np

import jgscm
from jgscm import Status
from tests.shared_data import SHARED

VERDICTS = {"converged": Status.SOLVED, "diverges": Status.DIVERGES, "oscillates": Status.OSCILLATES}


def references():
    """The recorded cases of each model, by id. The first has no clamp."""
    models = json.loads((SHARED / "biomodels" / "reference.json").read_text())["models"]
    return {name: [entry["observational"], *entry["interventions"]] for name, entry in models.items()}


def read(name):
    return jgscm.read_sbml(SHARED / "biomodels" / f"{name}.xml")


def disagreement(solution, case):
    """How the solution differs from the recorded case, or None."""
    status, expected = Status(int(solution.status)), VERDICTS.get(case["outcome"])
    if expected is not None and status != expected:
        return f"{status.name}, but the reference {case['outcome']}"
    if expected == Status.SOLVED:
        for name, value in case["final"].items():
            found = float(solution.values[name])
            if value is not None and not np.isclose(found, value, rtol=1e-5, atol=1e-8 * case["scale"]):
                return f"SOLVED with {name} = {found:.8g}, but the reference has {value:.8g}"
    if named := [name for name in case.get("unbounded", ()) if not np.isnan(solution.values[name])]:
        return f"a value for the unbounded {named[0]}"
    return None
