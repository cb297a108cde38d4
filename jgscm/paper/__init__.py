"""The models of Blom and Mooij, "Generalized Structural Causal Models" (2018), and Mooij's bathtub, ready to use.

The paper's published version calls GSCMs causal constraints models. Each function builds one model.
"""

from jgscm.paper.dynamical import (
    enzyme,
    enzyme_gscm,
    enzyme_marginal,
    lotka_volterra,
    lotka_volterra_gscm,
    network,
    network_gscm,
)
from jgscm.paper.static import bathtub, ideal_gas, market, market_scm, ohms_law

__all__ = [
    "bathtub",
    "enzyme",
    "enzyme_gscm",
    "enzyme_marginal",
    "ideal_gas",
    "lotka_volterra",
    "lotka_volterra_gscm",
    "market",
    "market_scm",
    "network",
    "network_gscm",
    "ohms_law",
]
