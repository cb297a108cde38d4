import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jgscm
from jgscm.gaussian import random_dag

MODEL = random_dag(400, 2)
TABLE = pd.DataFrame(np.random.default_rng(0).normal(5, 1, (60, 400)), columns=MODEL.variables)
CAUSE, _, EFFECT = MODEL.graph.edges[0]


def test_a_sparse_model_is_fitted_without_the_whole_covariance(monkeypatch):
    monkeypatch.setattr("jgscm.gaussian.moments.MOST_NUMBERS", 1)
    found = jgscm.fit(MODEL, [(TABLE[:25], []), (TABLE[25:], [CAUSE])]).model
    for name, rows in ((CAUSE, TABLE[:25]), (EFFECT, TABLE)):
        parents = list(MODEL.graph.parents(name))
        exact, squares = np.linalg.lstsq(rows[parents].assign(one=1.0), rows[name])[:2]
        assert_allclose([*(found.weights[parent, name] for parent in parents), found.intercepts[name]], exact)
        assert_allclose(found.variances[name], squares / len(rows))


def test_its_dependent_columns_are_named():
    with pytest.raises(ValueError, match=f"mechanism of '{EFFECT}'.*'{CAUSE}'.*linearly dependent"):
        jgscm.fit(MODEL, TABLE.assign(**{EFFECT: 2 * TABLE[CAUSE]}))
