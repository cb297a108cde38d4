import shutil

import numpy as np
import pytest
import scipy.optimize
import scipy.stats
from numpy.testing import assert_allclose

import jgscm
from tests import petab_problem
from tests.shared_data import SHARED, needs_shared


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return petab_problem.write(tmp_path_factory.mktemp("petab")).parent


@pytest.fixture(scope="module")
def problem(folder):
    return jgscm.read_petab(folder / "problem.yaml")


def closed_form(k, scale, sigma, start):
    """A and B share a total in the ratio 1 : k. `A` is an amount in a volume of 2, and `B` a concentration."""
    normal, logs = scipy.stats.norm.logpdf, scipy.stats.lognorm.logpdf
    plain, carried = 1.5 + 0.5, start / 2 + 4 * (1.5 + 0.5) / 5
    amount = 2 * np.array([plain / (1 + k), plain / (1 + k), (start / 2 + 0.5) / 5, carried / (1 + k)])
    signal = np.array([scale * plain * k / (1 + k), 2 * (start / 2 + 0.5) * 4 / 5 + 0.25])
    return -(
        normal([1.3, 1.4, 1.1, 2.4], amount, 0.1 + 0.05 * amount).sum()
        + logs([4.1, 4.3, 3.8], np.log(10) * sigma, scale=signal[[0, 0, 1]]).sum()
    )


def test_conditions_preequilibration_placeholders_and_scales(problem):
    assert problem.free == ("k", "scale", "sigma", "start") and problem.model.exogenous["k"] == 1.5
    for values in ([1.5, 2.0, 0.1, 5.0], [0.7, 3.0, 0.3, 1.0]):
        found = problem.negative_log_likelihood(dict(zip(problem.free, values, strict=True)))
        assert_allclose(found, closed_form(*values), rtol=1e-10)


def test_a_constant_keeps_the_models_value_where_no_table_sets_it(folder, tmp_path):
    table = shutil.copytree(folder, tmp_path / "changed") / "parameters.tsv"
    table.write_text("".join(line for line in table.read_text().splitlines(True) if not line.startswith("k\t")))
    found = jgscm.read_petab(table.with_name("problem.yaml")).negative_log_likelihood()
    assert_allclose(found, closed_form(1.0, 2.0, 0.1, 5.0), rtol=1e-10)


def test_the_fit_is_the_minimum_of_the_closed_form(problem):
    found = problem.fit(from_nominal=False)
    best = scipy.optimize.minimize(lambda p: closed_form(*np.exp(p)), np.log([2, 3, 0.1, 4]), tol=1e-10)
    assert_allclose([*found.estimates.values(), -found.log_likelihood], [*np.exp(best.x), best.fun], rtol=1e-4)
    assert found.model.exogenous["k"] == found.estimates["k"] and found.converged and found.identifiability.ok


@pytest.mark.parametrize(
    "formula",
    ["log10(x) - log(x, 3) / ln(x)^2", "-x^2 + max(x, 3) * abs(-x)", "sec(x) + arccot(x) + sqrt(x) * exp(-x)",
     "piecewise(1, x < 1, 2 * x, x >= 2 && !(x == 3), 5) + log2(x)"],
)  # fmt: skip
def test_formulas_agree_with_the_library(formula):
    from petab.v1.math import sympify_petab

    from jgscm.io.expression import read
    from jgscm.io.formula import Formula
    from jgscm.io.petab.formulas import expression
    from jgscm.io.petab.tables import Row
    from jgscm.io.source import Source

    translated, exact = Formula.of(expression(Row({"f": formula}, Source(""), 1), "f", read)), sympify_petab(formula)
    for x in (0.7, 2.0, 3.0):
        assert_allclose(translated.at({"x": x}), float(exact.subs(dict.fromkeys(exact.free_symbols, x))), rtol=1e-12)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("measurements.tsv", "1.4\tinf", "1.4\t10", "line 3: the time is 10. Time courses are not supported"),
        ("measurements.tsv", "1.4", "1,4", "line 3: measurement must be a number"),
        ("measurements.tsv", "4.3", "-4.3", "its observable is on a log scale"),
        ("measurements.tsv", "2;0.25", "2", "no value for observableParameter2_signal"),
        ("measurements.tsv", "2;0.25", "2;0.25;1", "more than 'signal' has placeholders for"),
        ("measurements.tsv", "2;0.25", "2;gain", "'gain' is neither a number nor in the parameter table"),
        ("measurements.tsv", "\tpushed", "\tpulled", "names the condition 'pulled'"),
        ("measurements.tsv", "\t", ",", "has no column 'observableId'"),
        ("measurements.tsv", "preequil", "preEquil", "must be spelt 'preequilibrationConditionId'"),
        ("observables.tsv", "log10\tnormal", "log10\tlaplace", "noiseDistribution laplace, which is not supported"),
        ("observables.tsv", "\tA\t", "\tAA\t", "a formula reads 'AA'"),
        ("observables.tsv", "\tA\t", "\tA * time\t", "the time in a formula"),
        ("observables.tsv", "\tA\t", "\topen('made', 'w')\t", "cannot read the observableFormula"),
        ("conditions.tsv", "\tk\t", "\tkay\t", "the column 'kay' is nothing"),
        ("parameters.tsv", "0.01\t100\t1.5\t1\t", "0.01\t100\t1.5\t1\tnormal", r"objective prior \(normal\)"),
        ("parameters.tsv", "0.01\t100\t1.5", "100\t0.01\t1.5", "bounds 100 and 0.01 must be in order"),
        ("parameters.tsv", "sigma\t", "scale\t", "parameters.tsv: .*must be unique.*'scale'"),
        ("problem.yaml", "version: 1", "version: 2.0.0", "format_version other than 1"),
        ("problem.yaml", "[model.xml]", "[model.xml, other.xml]", "several models"),
        ("problem.yaml", "[model.xml]", "['file:///model.xml']", "a URL"),
        ("problem.yaml", "[model.xml]", "[absent.xml]", "Cannot read .*absent.xml"),
        ("problem.yaml", "[model.xml]", "!!python/name:os.getcwd", "not valid YAML"),
    ],
)
def test_refusals_name_the_cause(folder, tmp_path, monkeypatch, file, old, new, message):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "changed"))
    text = (folder / file).read_text()
    assert old in text
    (tmp_path / "changed" / file).write_text(text.replace(old, new))
    with pytest.raises(ValueError, match=message):
        jgscm.read_petab("problem.yaml")
    assert not (tmp_path / "changed" / "made").exists()


@needs_shared
def test_blasi_2016_reaches_the_published_optimum():
    problem = jgscm.read_petab(SHARED / "petab" / "Blasi_CellSystems2016" / "Blasi_CellSystems2016.yaml")
    assert_allclose(problem.negative_log_likelihood(), -642.8268966, atol=1e-7, rtol=0)
    found = problem.fit(from_nominal=False)
    assert_allclose(found.log_likelihood, 1090.56182, atol=1e-5, rtol=0)
    assert_allclose([found.estimates["sigma"], found.estimates["a_basal"]], [0.253210, 0.06676], rtol=1e-4)
