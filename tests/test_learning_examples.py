import runpy
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def run(name, argument, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name, argument])
    return runpy.run_path(str(EXAMPLES / name))


def test_training_wins_back_failed_draws_and_learns_the_law(monkeypatch):
    found = run("neural_rate_law.py", "2000", monkeypatch)
    assert found["history"][0][1] > 0 and found["history"][-1][1] == 0 and found["error"] < 0.15


def test_nuts_finds_the_rates(monkeypatch):
    draws = run("bayesian_enzyme.py", "60", monkeypatch)["chain"].get_samples()
    assert_allclose([np.mean(draws["k1"]), np.mean(draws["k3"])], [1, 0.5], rtol=0.06)


def test_the_designed_dose_brings_the_mean_of_the_cells_to_the_goal(monkeypatch):
    population = run("mapk_doses.py", "50", monkeypatch)["population"]
    assert_allclose(population.solution.values["PP_K"].mean(), 0.2, rtol=0.02)
