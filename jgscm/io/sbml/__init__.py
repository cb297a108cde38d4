"""Reading SBML into an `ODE`."""

from jgscm.io.sbml.reading import read_sbml

__all__ = ["read_sbml"]
