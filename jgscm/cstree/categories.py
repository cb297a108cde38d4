"""A variable's categories, and the way from users' values to positions among them."""

import dataclasses
import functools
import itertools
import numbers
import reprlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from jgscm.data.kinds import Codes
from jgscm.data.settings import Dataset
from jgscm.data.table import Table
from jgscm.model.values import is_traced, namespace

MISSING = -1
"""The position of an empty cell, and of a traced value that is no category."""

_EXACT = 2**24  # whole numbers up to here survive single precision


@dataclasses.dataclass(frozen=True)
class Variable:
    name: str
    categories: tuple[Hashable, ...]

    @classmethod
    def of(cls, name: str, declared: Any) -> "Variable":
        """From a list of categories, or from their number."""
        if isinstance(declared, numbers.Integral):
            declared = range(int(declared))
        if isinstance(declared, str | set | frozenset | Mapping) or not isinstance(declared, Iterable):
            raise TypeError(f"{name!r} needs a list of its categories or their number, but got {declared!r}.")
        categories = tuple(item.item() if isinstance(item, np.generic) else item for item in declared)
        if not categories or len(set(categories)) < len(categories):
            raise ValueError(f"{name!r} needs one or more categories, all different, but got {categories!r}.")
        if any(item is None or item != item for item in categories):
            raise ValueError(f"{name!r} cannot have None or NaN as a category, since they mark empty cells.")
        return cls(name, categories)

    def __len__(self) -> int:
        return len(self.categories)

    @functools.cached_property
    def levels(self) -> np.ndarray:
        """The number for each category in an array: itself if it is one, or else the next free of 0, 1, 2, …."""
        own: dict[Any, Any] = {}
        for item in self.categories:
            if isinstance(item, numbers.Real) and abs(float(item)) <= _EXACT and (level := np.float32(item)) not in own:
                own[level] = item
        kept = {item: float(level) for level, item in own.items()}
        free = (level for level in itertools.count() if level not in own)
        levels = np.array([kept[item] if item in kept else next(free) for item in self.categories], np.float32)
        return levels.astype(np.int32) if (levels % 1 == 0).all() else levels

    @functools.cached_property
    def _positions(self) -> dict[Any, int]:
        return {key: at for keys in (self.levels.tolist(), self.categories) for at, key in enumerate(keys)}

    def __contains__(self, value: Any) -> bool:
        return isinstance(value, Hashable) and value in self._positions

    def position(self, value: Any) -> int:
        """Of a category, or of the number that stands for it."""
        if value not in self and getattr(value, "ndim", None) == 0:
            value = value.item()
        if value not in self:
            raise ValueError(f"{self.name!r} has no category {value!r}: it has {reprlib.repr(list(self.categories))}.")
        return self._positions[value]

    def positions(self, column: Any) -> Any:
        """Of each cell, with `MISSING` for an empty one."""
        if is_traced(column):
            matches = jnp.equal(*jnp.broadcast_arrays(column[..., None].astype(np.float32), np.float32(self.levels)))
            return jnp.where(matches.any(-1), matches.argmax(-1), MISSING).astype(np.int32)
        import pandas as pd

        codes, seen = pd.factorize(column if hasattr(column, "iloc") else np.asarray(column))
        for stranger in (value for value in seen.tolist() if value not in self):
            raise ValueError(
                f"Column {self.name!r} has the value {stranger!r}, which is not among the model's categories "
                f"{reprlib.repr(list(self.categories))}. Declare all categories before learning, as with "
                "pandas.Categorical(column, categories), or drop those rows."
            )
        return np.array([*map(self._positions.__getitem__, seen.tolist()), MISSING], np.int32)[codes]

    def labelled(self, positions: np.ndarray) -> Any:
        """The categories at these positions, as a `pandas.Categorical`."""
        import pandas as pd

        return pd.Categorical.from_codes(positions, pd.Index(self.categories, tupleize_cols=False))


def categories_of(data: Any) -> dict[str, tuple[Hashable, ...]]:
    """Each column's categories, over all settings. Those of a pandas category count even if no row shows them.

    Raises:
        ValueError: For an empty cell, and for a column of identifiers or of measurements.
    """
    dataset, found = Dataset.of(data), {}
    for name in dataset.names:
        coded = [setting.table.categories(name) for setting in dataset.settings]
        found[name] = tuple(dict.fromkeys(category for _, own in coded for category in own))
        if len({own[code] for codes, own in coded for code in (codes.min(), codes.max())}) > 1:
            Codes.of(Dataset.of(dataset, [name]))  # for its checks, which would also refuse a column of one value
    return found


def encoded(variables: Sequence[Variable], table: Table) -> Any:
    """The positions of a table without empty cells, with the axes (variable, row)."""
    columns = [variable.positions(table[variable.name]) for variable in variables]
    for variable, column in zip(variables, columns, strict=True):
        if not is_traced(column) and (column == MISSING).any():
            table.categories(variable.name)  # which raises, and says where the cell is
    return namespace(*columns).stack(columns)


def observations(variables: Sequence[Variable], data: Any) -> tuple[Any, np.ndarray]:
    """The positions in all settings, and whether each cell shows its variable's own mechanism."""
    names = [variable.name for variable in variables]
    settings = Dataset.of(data, names).settings
    for position in (at for at, setting in enumerate(settings) if setting.targets is None):
        raise ValueError(f"The targets of setting {position} are unknown, but a CStree needs them. Name them.")
    parts = [encoded(variables, setting.table) for setting in settings]
    own = np.array([[name not in (setting.targets or ()) for setting in settings] for name in names])
    return namespace(*parts).concatenate(parts, 1), own.repeat([part.shape[1] for part in parts], 1)
