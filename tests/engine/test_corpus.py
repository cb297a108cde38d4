"""A sample of the published models and of the SBML Test Suite. `python -m tests.corpus` and `tests.suite` run all."""

import pytest

import jgscm
from tests import corpus, suite
from tests.shared_data import needs_shared

pytestmark = needs_shared


@pytest.mark.parametrize(("number", "case"), [(9, 0), (9, 1), (9, 2), (1, 0), (1, 1), (10, 0), (52, 0), (101, 0)])
def test_biomodels(number, case):
    name = f"BIOMD{number:010}"
    reference = corpus.references()[name][case]
    assert reference["outcome"] in corpus.VERDICTS
    assert corpus.disagreement(jgscm.solve(corpus.read(name).do(reference["clamp"])), reference) is None


@pytest.mark.parametrize(
    "case", [1, 49, 53, 61, 69, 105, 141, 313, 517, 929, 977, 989, 1249, 1457, 1645, 965, 1337, 1605, 405, 701]
)
def test_sbml_test_suite(case):
    assert suite.failure(case) is None
