"""Models that are given by their constraints, with no dynamics behind them."""

import jax.numpy as jnp

from jgscm.model.activation import unless
from jgscm.model.domain import positive
from jgscm.model.gscm import GSCM, Constraint
from jgscm.model.scm import SCM

_COSTS = {"slope": 2.0, "E": 1.0}


def market() -> GSCM:
    """Price, supply and demand (Examples 1 and 3), with the supply function slope · P − E."""
    constraints = {
        "clearing": Constraint(lambda v: v.S - v.D, unless("P")),
        "supply": Constraint(lambda v: v.S - (v.slope * v.P - v.E), unless("S")),
    }
    return GSCM(["P", "S", "D"], constraints, _COSTS)


def market_scm() -> SCM:
    """The same market as an SCM with self-loops (Example 4)."""
    return SCM({"P": lambda v: v.P + v.S - v.D, "S": lambda v: v.slope * v.P - v.E, "D": lambda v: v.D}, _COSTS)


def ohms_law() -> GSCM:
    """V = I · R under every intervention (Example 5)."""
    return GSCM(["R", "V", "I"], {"ohm": lambda v: v.V - v.I * v.R})


def ideal_gas() -> GSCM:
    """Pressure P, temperature T and root mean square speed v (Example 6) of a mole of helium in 22.4 l, in SI units."""
    constraints = {
        "pressure": lambda v: 3 * v.P * v.V - v.N * v.m * v.v**2,
        "temperature": lambda v: 3 * v.k_B * v.T - v.m * v.v**2,
    }
    constants = {"N": 6.02214076e23, "V": 0.0224, "m": 6.6464731e-27, "k_B": 1.380649e-23}
    return GSCM(dict.fromkeys(["P", "T", "v"], positive), constraints, constants)


def bathtub() -> GSCM:
    """Outflow O, pressure P and depth D of a tub with inflow I, drain size K and gravity g.

    An intervention must say which equation it replaces, as in `.replace("f1", lambda v: v.D - 0.5)`.
    """
    constraints = {
        "f1": lambda v: v.O - v.I,
        "f2": lambda v: v.O - v.K * jnp.sqrt(v.P),
        "f3": lambda v: v.P - v.g * v.D,
    }
    return GSCM(dict.fromkeys(["O", "P", "D"], positive), constraints, {"I": 2.0, "K": 0.5, "g": 9.81})
