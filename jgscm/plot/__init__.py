"""Pictures of results. Each function returns a matplotlib `Figure`, needs no screen and changes no global setting."""

from jgscm.plot.clusters import ordering
from jgscm.plot.cstrees import ldag, staged_tree
from jgscm.plot.curves import dose_response, trajectories
from jgscm.plot.graphs import graph
from jgscm.plot.histograms import equilibria
from jgscm.plot.intervals import estimates
from jgscm.plot.sensitivity import sensitivities

__all__ = [
    "dose_response",
    "equilibria",
    "estimates",
    "graph",
    "ldag",
    "ordering",
    "sensitivities",
    "staged_tree",
    "trajectories",
]
