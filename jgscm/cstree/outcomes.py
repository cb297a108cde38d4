"""What `sample` returns for a CStree."""

from typing import TYPE_CHECKING

import equinox as eqx
import jax
import numpy as np

from jgscm.cstree.categories import Variable
from jgscm.engine.results import Solution
from jgscm.model.names import listing
from jgscm.model.values import is_traced

if TYPE_CHECKING:
    import pandas as pd

_MOST_SHOWN = 12


class Outcomes(Solution):
    """`values` has the numbers that stand for the categories. `to_pandas` and the summary have the categories."""

    _variables: tuple[Variable, ...] = eqx.field(static=True, default=())

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each draw. A column is a pandas category, unless its categories are whole numbers."""
        import pandas as pd

        columns = self._columns()
        for variable in (variable for variable in self._variables if variable.name in columns):
            if variable.levels.tolist() != list(variable.categories) or set(map(type, variable.categories)) != {int}:
                columns[variable.name] = variable.labelled(variable.positions(columns[variable.name]))
        return pd.DataFrame(columns, index=pd.RangeIndex(self.status.size))

    def __repr__(self) -> str:
        lines = [self._verdicts()]
        if self.status.size and not any(map(is_traced, jax.tree.leaves([self.status, self._values]))):
            kept = [variable for variable in self._variables if variable.name in self._values]
            for variable in kept[:_MOST_SHOWN]:
                column = np.asarray(self._values[variable.name])
                pairs = zip(variable.categories, variable.levels, strict=True)
                lines.append(f"{variable.name}:  " + listing(f"{x} {np.mean(column == at):.3g}" for x, at in pairs))
            lines += [f"... and {len(kept) - _MOST_SHOWN:,} more"] * (len(kept) > _MOST_SHOWN)
        return "\n  ".join(lines)
