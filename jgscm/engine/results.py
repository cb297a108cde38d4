"""What the verbs return."""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jgscm.engine.status import Status
from jgscm.model.base import Signature
from jgscm.model.names import Named, element_names
from jgscm.model.values import Shape, is_traced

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
            for label, index in zip(element_names(name, shape), np.ndindex(shape), strict=True):
                columns[label] = array[(..., *index, *(slice(None),) * trailing)].ravel()
        return columns

    def _verdicts(self) -> str:
        return verdict_line(type(self).__name__, self.status.shape, None if is_traced(self.status) else self.counts())

    @classmethod
    def of(cls, *fields: Any) -> Self:
        """`cls(*fields)`, without the checks by which Equinox would take longer than a small model's solver."""
        result = object.__new__(cls)
        vars(result).update(zip(cls.__dataclass_fields__, fields, strict=True))
        return result


class Solution(Result):
    """Where each draw settles."""

    stable: jax.Array | None
    """For an ODE, whether the draw is solved and no small deviation from its limit grows, to first order."""
    passed: frozenset[tuple[str, bytes | None]] = eqx.field(static=True, default=frozenset())
    """The names of the exogenous values that were passed to `solve`, each with a trace of the model's own."""

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each draw, the last batch axis varying fastest, and a column for each variable."""
        import pandas as pd

        return pd.DataFrame(self._columns(), index=pd.RangeIndex(self.status.size))

    def __repr__(self) -> str:
        if any(map(is_traced, jax.tree.leaves([self.status, self._values]))) or not self.status.size:
            return self._verdicts()
        shown = {name: label for label, name in self.signature.aliases.items() if label.isprintable()}
        columns = {shown.get(name, name): column for name, column in self._columns().items()}
        if self.status.size > 1:
            return statistics_table(self._verdicts(), columns, figures_of)
        return _table(self._verdicts(), [], columns, lambda column: [f"{column[0]:.7g}"])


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

    @property
    def has_readouts(self) -> bool:
        return bool(self._readouts)

    def _readout(self, kind: int) -> Mapping[str, jax.Array]:
        if not self.has_readouts:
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
        variables, times = len(self._values), self.times.shape[-1]
        return f"{self._verdicts()}; {variables} variable{'s' * (variables != 1)} at {times} time{'s' * (times != 1)}"


def verdict_line(kind: str, batch: Shape, counts: Mapping[Status, int] | None) -> str:
    size = math.prod(batch)
    heading = f"{kind} of {size:,} draw{'s' * (size != 1)}" + (f", shape {batch}" if len(batch) > 1 else "")
    if counts is None:
        return f"{heading}, traced"
    return f"{heading}: " + (", ".join(f"{n:,} {status.name}" for status, n in counts.items()) or "none")


def statistics_table(heading: str, columns: Mapping[str, Any], describe: Callable[[Any], tuple[Any, int]]) -> str:
    """`describe` gives a column's mean, deviation and three quantiles, and its number of NaN."""

    def cells(column: Any) -> list[str]:
        figures, missing = describe(column)
        return [*(f"{figure:.5g}" for figure in figures), f"{missing:,}"]

    return _table(heading, [["", "mean", "sd", "5%", "median", "95%", "NaN"]], columns, cells)


def _table(heading: str, titles: list[list[str]], columns: Mapping[str, Any], cells: Callable[[Any], list[str]]) -> str:
    table = titles + [[name, *cells(column)] for name, column in list(columns.items())[:_MOST_SHOWN]]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table]
    if len(columns) > _MOST_SHOWN:
        lines.append(f"... and {len(columns) - _MOST_SHOWN} more")
    return "\n  ".join([heading, *lines])


def figures_of(column: np.ndarray) -> tuple[list[float], int]:
    """The mean, the deviation and the quantiles at 5%, 50% and 95% of the finite numbers, and the count of the rest."""
    known = column[np.isfinite(column)].astype(float)
    if not known.size:
        return [math.nan] * 5, column.size
    # Centred and scaled, so that a constant has no spread and no square overflows.
    quantiles = np.quantile(known, [0.05, 0.5, 0.95])
    known -= quantiles[1]
    scale = abs(known).max() or 1.0
    known /= scale
    return [quantiles[1] + scale * known.mean(), scale * known.std(), *quantiles], column.size - known.size
