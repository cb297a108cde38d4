"""Compares answers with the long-run outcomes of libroadrunner in the public BioModels folder.

As a command it runs them all: python -m tests.corpus [NUMBER...]
"""

import collections
import json
import resource
import sys
import time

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


def main(numbers):
    counts, first_results = collections.Counter(), {}
    for name, cases in references().items():
        if numbers and int(name[5:]) not in numbers:
            continue
        began, model = time.perf_counter(), read(name)
        for case in cases:
            solution = jgscm.solve(model.do(case["clamp"]))
            first_results.setdefault(name, time.perf_counter() - began)
            problem = disagreement(solution, case)
            outcome = "wrongly SOLVED" if problem and solution.ok else "missed" if problem else "right"
            counts[outcome if case["outcome"] in VERDICTS else "undecided in the reference"] += 1
            if problem:
                print(f"{name}, do({', '.join(case['clamp'])}): {problem}", flush=True)
    seconds, memory = list(first_results.values()), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(dict(counts))
    print(f"From file to first result: median {np.median(seconds):.1f} s, most {max(seconds):.1f} s; {memory:.1f} GB")
    return counts["wrongly SOLVED"] > 0


if __name__ == "__main__":
    sys.exit(main([int(number) for number in sys.argv[1:]]))
