"""The paper's ODEs, and the GSCMs that it derives from them by hand, with constraints named by equation number."""

from typing import Any

import jax.numpy as jnp

from jgscm.model.activation import only_under, unless
from jgscm.model.domain import nonnegative, positive
from jgscm.model.gscm import GSCM, Constraint
from jgscm.model.network import reaction_network
from jgscm.model.ode import ODE
from jgscm.model.scm import SCM


def enzyme() -> ODE:
    """The basic enzyme reaction (equations 5 to 9) at the rates of Figure 1, with all concentrations starting at 1."""
    reactions = {
        "inflow": ("-> S", "k0"),
        "binding": ("S + E -> C", "k1"),
        "unbinding": ("C -> S + E", "km1"),
        "catalysis": ("C -> E + P", "k2"),
        "outflow": ("P ->", "k3"),
    }
    rates = {"k0": 0.4, "km1": 0.3, "k1": 1.0, "k2": 1.1, "k3": 0.5}
    return reaction_network(reactions, dict.fromkeys("SECP", 1.0), rates)


def enzyme_gscm() -> GSCM:
    """Equations 12 to 17."""
    constraints = {
        "12": Constraint(lambda v: v.k0 + v.km1 * v.C - v.k1 * v.S * v.E, unless("S")),
        "13": Constraint(lambda v: v.k1 * v.S * v.E - (v.km1 + v.k2) * v.C, unless("C")),
        "14": Constraint(lambda v: (v.km1 + v.k2) * v.C - v.k1 * v.S * v.E, unless("E")),
        "15": Constraint(lambda v: v.k2 * v.C - v.k3 * v.P, unless("P")),
        "16": Constraint(lambda v: v.C + v.E - (v["C(0)"] + v["E(0)"]), unless("C", "E")),
        "17": Constraint(lambda v: v.S - v.E - (v["S(0)"] - v["E(0)"]), only_under({"C"}, {"C", "P"})),
    }
    return GSCM(dict.fromkeys("SECP", positive), constraints, enzyme().exogenous)


def enzyme_marginal() -> SCM:
    """The SCM that is left when the complex C is hidden (section 3.2.3 and appendix A.3)."""
    equations = {
        "S": lambda v: (v.k0 + v.km1 * v.k0 / v.k2) / (v.k1 * v.E),
        "E": lambda v: (v.km1 + v.k2) * (v["C(0)"] + v["E(0)"]) / (v.km1 + v.k2 + v.k1 * v.S),
        "P": lambda v: v.k2 / v.k3 * v.k1 * v.S * v.E / (v.km1 + v.k2),
    }
    return SCM(equations, enzyme().exogenous, positive)


def network() -> ODE:
    """The reaction network of appendix B.1, in which X1 is kept constant. The paper gives it no numbers."""
    reactions = {"forward": ("X1 + X2 -> X1 + X3", "k1"), "back": ("X3 -> X2", "k2")}
    return reaction_network(reactions, {"X1": 1.5, "X2": 1.0, "X3": 0.5}, {"k1": 0.8, "k2": 0.6})


def network_gscm() -> GSCM:
    """Equations 46 to 49."""
    constraints = {
        "46": Constraint(lambda v: v.k2 * v.X3 - v.k1 * v.X1 * v.X2, unless("X2")),
        "47": Constraint(lambda v: v.k1 * v.X1 * v.X2 - v.k2 * v.X3, unless("X3")),
        "48": Constraint(lambda v: v.X1 - v["X1(0)"], unless("X1")),
        "49": Constraint(lambda v: v.X2 + v.X3 - (v["X2(0)"] + v["X3(0)"]), only_under(set(), {"X1"})),
    }
    return GSCM(dict.fromkeys(["X1", "X2", "X3"], positive), constraints, network().exogenous)


def lotka_volterra() -> ODE:
    """Prey X1 and predators X2 (appendix B.2). The paper gives them no numbers."""
    return ODE(
        lambda v: {"X1": v.X1 * _prey_growth(v), "X2": v.X2 * _predator_growth(v)},
        {"X1": 1.0, "X2": 0.5},
        {"theta11": 1.5, "theta12": 1.0, "theta21": 0.5, "theta22": 1.0},
        nonnegative,
    )


def lotka_volterra_gscm() -> GSCM:
    """Equations 50 to 54, with the sign of equation 52 corrected and extinction allowed."""

    def conserved(v: Any, prey: Any, predators: Any) -> Any:
        return v.theta22 * jnp.log(prey) - v.theta21 * prey + v.theta11 * jnp.log(predators) - v.theta12 * predators

    constraints = {
        "50": Constraint(lambda v: v.X1 * _prey_growth(v), unless("X1")),
        "51": Constraint(lambda v: v.X2 * _predator_growth(v), unless("X2")),
        "52": Constraint(lambda v: conserved(v, v.X1, v.X2) - conserved(v, v["X1(0)"], v["X2(0)"]), only_under(set())),
        "53": Constraint(lambda v: v.X2 - v["X2(0)"] * (_predator_growth(v) >= 0), only_under({"X1"})),
        "54": Constraint(lambda v: v.X1 - v["X1(0)"] * (_prey_growth(v) >= 0), only_under({"X2"})),
    }
    return GSCM(dict.fromkeys(["X1", "X2"], nonnegative), constraints, lotka_volterra().exogenous)


def _prey_growth(v: Any) -> Any:
    return v.theta11 - v.theta12 * v.X2


def _predator_growth(v: Any) -> Any:
    return v.theta21 * v.X1 - v.theta22
