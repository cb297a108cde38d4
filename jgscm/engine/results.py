"""What the verbs return."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jgscm.engine.status import Status
from jgscm.model.base import Signature
from jgscm.model.names import Named
from jgscm.model.values import is_traced

if TYPE_CHECKING:
    import pandas as pd

_MOST_SHOWN = 12


class Result(eqx.Module):
    """Values by name, and a verdict for each draw of a batch."""

    status: jax.Array
    """An integer array that compares with `jgscm.Status`."""
    _values: dict[str, jax.Array]
    _exogenous: dict[str, Any]
    signature: Signature = eqx.field(static=True)

    @property
    def values(self) -> Mapping[str, jax.Array]:
        """Each variable, with the batch axes first. NaN stands where it has no value."""
        return self._named(self._values)

    @property
    def exogenous(self) -> Mapping[str, jax.Array]:
        """The exogenous values of each draw."""
        domains = self.signature.exogenous_domains
        names = [name for name in domains if name in self._exogenous]

        def read(position: int) -> jax.Array:
            array = jnp.asarray(self._exogenous[names[position]], float)
            return jnp.broadcast_to(array, self.status.shape + domains[names[position]].shape)

        return Named("exogenous variables", names, self.signature.aliases, read)

    @property
    def labels(self) -> Mapping[str, str]:
        """Display names by id."""
        return dict(self.signature.labels)

    @property
    def ok(self) -> jax.Array:
        """Whether each draw is `SOLVED`."""
        return self.status == Status.SOLVED.value

    def filled(self, value: Any = 0.0) -> Mapping[str, jax.Array]:
        """`values` with NaN replaced by `value`, which is safe to differentiate."""
        return self._named({name: jnp.where(jnp.isnan(array), value, array) for name, array in self._values.items()})

    def counts(self) -> dict[Status, int]:
        """The number of draws with each verdict that occurs."""
        counts = np.bincount(np.asarray(self.status).ravel(), minlength=len(Status))
        return {status: int(counts[status]) for status in Status if counts[status]}

    def _named(self, arrays: Mapping[str, jax.Array]) -> Named:
        names = [name for name in self.signature.variable_domains if name in arrays]
        return Named("variables in this result", names, self.signature.aliases, lambda at: arrays[names[at]])

    def _columns(self, trailing: int = 0) -> dict[str, np.ndarray]:
        """A flat column for each element of each variable. The last `trailing` axes count rows too."""
        columns = {}
        for name, array in self.values.items():
            shape, array = self.signature.variable_domains[name].shape, np.asarray(array)
            for index in np.ndindex(shape):
                column = array[(..., *index, *(slice(None),) * trailing)].ravel()
                columns[f"{name}[{','.join(map(str, index))}]" if shape else name] = column
        return columns

    def _verdicts(self) -> str:
        size, shape = self.status.size, self.status.shape
        heading = f"{type(self).__name__} of {size:,} draw{'s' * (size != 1)}" + (
            f", shape {shape}" if len(shape) > 1 else ""
        )
        if is_traced(self.status):
            return f"{heading}, traced"
        return f"{heading}: " + (", ".join(f"{n:,} {status.name}" for status, n in self.counts().items()) or "none")


class Solution(Result):
    """Where each draw settles."""

    stable: jax.Array | None
    """For an ODE, whether the draw is solved and no small deviation from its limit grows, to first order."""
    passed: frozenset[str] = eqx.field(static=True, default=frozenset())
    """The names of the exogenous values that were passed to `solve`."""

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each draw, the last batch axis varying fastest, and a column for each variable."""
        import pandas as pd

        return pd.DataFrame(self._columns(), index=pd.RangeIndex(self.status.size))

    def __repr__(self) -> str:
        if any(map(is_traced, jax.tree.leaves([self.status, self._values]))) or not self.status.size:
            return self._verdicts()
        columns, single = self._columns(), self.status.size == 1
        table = [] if single else [["", "mean", "sd", "5%", "median", "95%", "NaN"]]
        for name, column in list(columns.items())[:_MOST_SHOWN]:
            table.append([name, *([f"{column[0]:.7g}"] if single else _statistics(column))])
        widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table]
        if len(columns) > _MOST_SHOWN:
            lines.append(f"... and {len(columns) - _MOST_SHOWN} more")
        return "\n  ".join([self._verdicts(), *lines])


class Trajectories(Result):
    """Each draw's course. Time is the last axis of each of `values`, which are NaN from where a draw failed."""

    times: jax.Array
    _readouts: list[dict[str, jax.Array]] = eqx.field(default_factory=list)

    @property
    def peak(self) -> Mapping[str, jax.Array]:
        """Each variable's largest value from t = 0 to the last time."""
        return self._readout(0)

    @property
    def peak_time(self) -> Mapping[str, jax.Array]:
        """When each variable first reaches its peak."""
        return self._readout(1)

    @property
    def area(self) -> Mapping[str, jax.Array]:
        """Each variable's integral from t = 0 to the last time."""
        return self._readout(2)

    def _readout(self, kind: int) -> Mapping[str, jax.Array]:
        if not self._readouts:
            raise ValueError("Peaks and areas are found only on request: pass readouts=True to jgscm.simulate.")
        return self._named(self._readouts[kind])

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each draw and time, and a column for each variable."""
        import pandas as pd

        times = np.asarray(self.times).reshape(-1, self.times.shape[-1])[0]
        index = pd.Index(times, name="time")
        if self.status.ndim:
            index = pd.MultiIndex.from_product([range(self.status.size), times], names=["draw", "time"])
        return pd.DataFrame(self._columns(trailing=1), index=index)

    def __repr__(self) -> str:
        return f"{self._verdicts()}; {len(self._values)} variables at {self.times.shape[-1]} times"


def _statistics(column: np.ndarray) -> list[str]:
    known = column[np.isfinite(column)].astype(float)
    figures = [known.mean(), known.std(), *np.quantile(known, [0.05, 0.5, 0.95])] if known.size else [math.nan] * 5
    return [*(f"{figure:.5g}" for figure in figures), f"{np.isnan(column).sum():,}"]
