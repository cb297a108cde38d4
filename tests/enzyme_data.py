"""Simulated measurements of the enzyme reaction, made from the closed forms alone."""

import numpy as np
import pandas as pd

from tests import enzyme

TRUTH = enzyme.RATES | {f"{name}(0)": 1.0 for name in "SECP"}
# Only with C and E both held does km1 show apart from k1.
DESIGN = [{}, {"S": 0.5}, {"S": 3.0}, {"E": 1.0, "C": 2.0}]


def measurements(generator, doses, rows=25, sd=0.03, exogenous=TRUTH):
    """A setting, with normal noise on each variable that is not held."""
    exact = enzyme.table_2(exogenous, doses)
    noisy = {name: value + sd * generator.normal(size=rows) for name, value in exact.items() if name not in doses}
    return pd.DataFrame(noisy), doses


def misled(generator, names, spread=0.5):
    """The ODE with wrong values for the named rates."""
    return enzyme.ode.with_exogenous({name: TRUTH[name] * np.exp(spread * generator.normal()) for name in names})
