"""What `fit` returns."""

from collections.abc import Mapping
from typing import Any

import equinox as eqx
import numpy as np

from jgscm.model.values import is_traced, namespace


def penalized(log_likelihood: Any, dimension: Any, rows: Any, penalty: float = 1.0) -> Any:
    """`log_likelihood - penalty * dimension / 2 * log(rows)`: with a penalty of 1, the scale of every `.bic`."""
    return log_likelihood - penalty * dimension / 2 * namespace(rows).log(rows)


class Fit(eqx.Module):
    """A maximum-likelihood fit, or a batch of them with the batch axes first."""

    model: Any
    """The model with its estimates."""
    log_likelihood: Any
    standard_errors: Mapping[Any, Any]
    rows: Any
    """The number of observations."""
    dimension: int = eqx.field(static=True)
    """The number of parameters that were estimated, not counting means."""

    @property
    def bic(self) -> Any:
        """`log_likelihood - dimension / 2 * log(rows)`. Larger is better."""
        return penalized(self.log_likelihood, self.dimension, self.rows)

    @property
    def ok(self) -> Any:
        """Whether each fit of a batch succeeded. The estimates of the others are NaN."""
        return self.log_likelihood == self.log_likelihood

    def __repr__(self) -> str:
        if is_traced(self.log_likelihood):
            return f"Fit of {self.dimension} parameters, traced"
        if shape := np.shape(self.log_likelihood):
            return f"Fit of {self.dimension} parameters, shape {shape}: {np.sum(~self.ok):,} failed"
        return (
            f"Fit of {self.dimension} parameters to {int(self.rows):,} rows: log-likelihood {self.log_likelihood:.2f}, "
            f"BIC {self.bic:.2f}\n{self.model!r}"
        )
