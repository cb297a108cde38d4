"""A fit's estimates with their intervals."""

from typing import TYPE_CHECKING

import numpy as np

from jgscm.plot.style import PLAIN
from jgscm.plot.words import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from jgscm.fitting.report import EquilibriumFit

_MOST_SHOWN = 200


def estimates(fit: "EquilibriumFit") -> "Figure":
    """A point and a 95% interval for each of the first 200 estimates. Those without an interval are hollow.

    Args:
        fit: What `jgscm.fit` returned for an ODE, a GSCM or an SCM.
    """
    from jgscm.fitting.report import EquilibriumFit
    from jgscm.plot.picture import Picture

    if not isinstance(fit, EquilibriumFit):
        raise TypeError(f"Expected the fit of an ODE, a GSCM or an SCM, but got a {type(fit).__name__}.")
    table = fit.to_pandas()
    shown = table.iloc[:_MOST_SHOWN]
    value, error, lower, upper = shown.to_numpy(float).T
    rows, known = np.arange(len(shown)), np.isfinite(error) & np.isfinite(lower) & np.isfinite(upper)
    figure = Picture((7, 1.6 + 0.25 * len(shown)), layout="constrained")
    axes = figure.add_subplot(xlabel="estimate and 95% interval", ylim=(len(shown) - 0.5, -0.5))
    axes.hlines(rows[known], lower[known], upper[known], color="C0")
    axes.plot(value[known], rows[known], "o", color="C0")
    if not known.all():
        axes.plot(value[~known], rows[~known], "o", color="C3", fillstyle="none", label="unidentified, or on a bound")
        figure.legend(loc="outside upper right")
    ends = np.concatenate([value, lower[known], upper[known]])
    if ends.size and 0 < 100 * ends.min() < ends.max():
        axes.set_xscale("log")
    axes.set_yticks(rows, [printable(str(name), 40) for name in shown.index], **PLAIN)
    if len(shown) < len(table):
        axes.set_title(f"The first {len(shown)} of {len(table):,} parameters")
    return figure
