"""The enzyme reaction of Blom and Mooij, with the closed forms of their Table 2."""

import itertools

import numpy as np

import jgscm
from jgscm import Constraint, only_under, unless

RATES = {"k0": 0.4, "km1": 0.3, "k1": 1.0, "k2": 1.1, "k3": 0.5}
TARGETS = ["".join(names) for size in range(5) for names in itertools.combinations("SECP", size)]


def rates(v):
    binding = v.k1 * v.S * v.E - v.km1 * v.C
    return {"S": v.k0 - binding, "E": v.k2 * v.C - binding, "C": binding - v.k2 * v.C, "P": v.k2 * v.C - v.k3 * v.P}


ode = jgscm.ODE(rates, dict.fromkeys("SECP", 1.0), RATES, jgscm.nonnegative)
gscm = jgscm.GSCM(
    dict.fromkeys("SECP", jgscm.positive),
    {
        "12": Constraint(lambda v: v.k0 + v.km1 * v.C - v.k1 * v.S * v.E, unless("S")),
        "13": Constraint(lambda v: v.k1 * v.S * v.E - (v.km1 + v.k2) * v.C, unless("C")),
        "14": Constraint(lambda v: -v.k1 * v.S * v.E + (v.km1 + v.k2) * v.C, unless("E")),
        "15": Constraint(lambda v: v.k2 * v.C - v.k3 * v.P, unless("P")),
        "16": Constraint(lambda v: v.C + v.E - (v["C(0)"] + v["E(0)"]), unless("C", "E")),
        "17": Constraint(lambda v: v.S - v.E - (v["S(0)"] - v["E(0)"]), only_under({"C"}, {"C", "P"})),
    },
    RATES | {f"{name}(0)": 1.0 for name in "SECP"},
)


def random_exogenous(seed, count):
    """Rates within a factor of 1.5 of the paper's, so that the enzyme can always keep up with the inflow."""
    generator = np.random.default_rng(seed)
    varied = {name: value * 1.5 ** generator.uniform(-1, 1, count) for name, value in RATES.items()}
    return varied | {f"{name}(0)": generator.uniform(0.5, 2, count) for name in "SECP"}


def table_2(u, doses):
    """The equilibrium under `doses`. If C is held and S and E are free, its dose must be k0 / k2."""
    k0, km1, k1, k2, k3 = (u[name] for name in RATES)
    total, gap = u["E(0)"] + u["C(0)"], u["S(0)"] - u["E(0)"]
    s, e, c = (doses.get(name) for name in "SEC")
    if c is None:
        c = k0 / k2 if s is None else k1 * s * total / (km1 + k2 + k1 * s) if e is None else k1 * s * e / (km1 + k2)
        e = total - c if e is None else e
    elif s is None and e is None:
        e = -gap / 2 + (gap**2 + 4 * k0 * (km1 + k2) / (k1 * k2)) ** 0.5 / 2
    elif e is None:
        e = (km1 + k2) * c / (k1 * s)
    return {"S": (k0 + km1 * c) / (k1 * e) if s is None else s, "E": e, "C": c, "P": doses.get("P", k2 * c / k3)}
