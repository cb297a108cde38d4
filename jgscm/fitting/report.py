"""What `fit` returns for a model at equilibrium."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import equinox as eqx
import numpy as np

from jgscm.fitting.identifiability import Identifiability
from jgscm.fitting.inference import Inference
from jgscm.fitting.result import Fit
from jgscm.fitting.search import TIE

if TYPE_CHECKING:
    import pandas as pd

_MOST_SHOWN = 40


class EquilibriumFit(Fit):
    """A `Fit` whose standard errors are infinite where the data does not identify a parameter."""

    estimates: Mapping[str, Any]
    """By exogenous name. A parameter of a distribution is named like "U.scale"."""
    noise: Mapping[str, float]
    """The standard deviation of each measured variable's noise."""
    start_log_likelihoods: np.ndarray
    """Where the search from each start ended, best first."""
    inference: Inference = eqx.field(static=True)

    @property
    def identifiability(self) -> Identifiability:
        """Which parameters the data cannot identify. It prints in plain words."""
        return self.inference.identifiability

    @property
    def converged(self) -> bool:
        """Whether no further step promises to raise the log-likelihood by as much as 0.01."""
        return self.inference.converged

    def intervals(self, level: float = 0.95) -> dict[str, tuple[float, float]]:
        """A confidence interval for each estimated number, symmetric on its scale and cut at its bounds."""
        from scipy.special import ndtri, stdtrit

        if not 0 < level < 1:
            raise ValueError(f"`level` must lie between 0 and 1, as 0.95 does, but is {level!r}.")
        freedom, share = self.inference.freedom, (1 + level) / 2
        quantile = float(stdtrit(freedom, share) if 0 < freedom < np.inf else ndtri(share))
        return {name: row.interval(quantile) for name, row in self.inference.rows.items()}

    def to_pandas(self, level: float = 0.95) -> "pd.DataFrame":
        """A row for each estimated number, noise included, with its standard error and interval."""
        import pandas as pd

        rows, intervals = self.inference.rows, self.intervals(level)
        cells = [(row.estimate, row.standard_error, *intervals[name]) for name, row in rows.items()]
        return pd.DataFrame(cells, pd.Index(rows, name="parameter"), ["estimate", "standard_error", "lower", "upper"])

    def __repr__(self) -> str:
        lines = [
            f"Fit of {len(self.inference.rows)} parameters to {int(self.rows):,} rows: "
            f"log-likelihood {self.log_likelihood:.6f}, BIC {self.bic:.2f}"
        ]
        if len(table := self.to_pandas().rename_axis(None)):
            table.columns = ["estimate", "standard error", "2.5%", "97.5%"]
            text = table.to_string(max_rows=_MOST_SHOWN, float_format="{:.6g}".format, na_rep="-")
            lines += [f"  {line}" for line in text.splitlines()]
        if len(ends := self.start_log_likelihoods) > 1:
            lines.append(f"{np.sum(ends > ends.max() - 10 * TIE)} of {len(ends)} starts reached the best value.")
        if not self.converged:
            lines.append("Not converged: the steps ran out, or better values have no equilibrium.")
        return "\n".join([*lines, repr(self.identifiability)])
