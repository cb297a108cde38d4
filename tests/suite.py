"""Runs cases of the SBML Test Suite. As a command it runs them all: python -m tests.suite [CASE...]"""

import collections
import re
import sys

import libsbml
import numpy as np

import jgscm
from tests.shared_data import SHARED

REFUSABLE = re.compile(r"delay|algebraic rules|fast reactions|package")


def failure(case):
    """How the simulation differs from the expected results, or None. A refusal raises ValueError."""
    stem = SHARED / "sbml-suite" / f"{case:05}"
    lines = stem.with_name(f"{stem.name}-settings.txt").read_text().replace(" ", "").split()
    settings = dict(line.split(":") for line in lines)
    _, *columns = np.loadtxt(f"{stem}-results.csv", delimiter=",", skiprows=1).T
    start, duration = float(settings["start"]), float(settings["duration"])
    times = start + np.arange(len(columns[0])) * duration / (len(columns[0]) - 1)
    model, document = jgscm.read_sbml(f"{stem}.xml"), libsbml.readSBMLFromFile(f"{stem}.xml")
    homes = {species.getId(): species.getCompartment() for species in document.getModel().getListOfSpecies()}
    result = jgscm.simulate(model, times)
    values = _constants(document.getModel()) | dict(model.exogenous) | dict(result.values)
    for name, expected in zip(settings["variables"].split(","), columns, strict=True):
        if name not in values:  # a reaction's rate
            continue
        is_amount = name in homes and name in settings["amount"].split(",")
        size = np.nan_to_num(values.get(homes[name], 1.0), nan=1.0) if is_amount else 1.0
        found = np.broadcast_to(values[name] * np.where(size == 0, 1.0, size), times.shape)
        close = np.isclose(found, expected, float(settings["relative"]), float(settings["absolute"]), equal_nan=True)
        if not close.all():
            at = np.argmin(close)
            return f"{name} is {found[at]:.8g} at t = {times[at]:g}, not {expected[at]:.8g}; {result}"
    return None


def _constants(model):
    """The numbers that go into formulas and have no name in the model."""
    sides = [(*r.getListOfReactants(), *r.getListOfProducts()) for r in model.getListOfReactions()]
    counts = {reference.getId(): reference.getStoichiometry() for side in sides for reference in side}
    return counts | {parameter.getId(): parameter.getValue() for parameter in model.getListOfParameters()}


def main(cases):
    import jax

    jax.config.update("jax_enable_x64", True)
    counts = collections.Counter()
    for case in cases or sorted(int(path.stem) for path in (SHARED / "sbml-suite").glob("*.xml")):
        try:
            problem = failure(case)
            outcome = "wrong" if problem else "passed"
        except ValueError as error:
            problem, outcome = error, "refused by name" if REFUSABLE.search(str(error)) else "refused otherwise"
        counts[outcome] += 1
        if outcome in ("wrong", "refused otherwise"):
            print(f"{case:05} {outcome}: {problem}", flush=True)
    print(dict(counts))
    return counts["wrong"] > 0


if __name__ == "__main__":
    sys.exit(main([int(case) for case in sys.argv[1:]]))
