"""Tables together with the interventions under which they were measured."""

import dataclasses
import numbers
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from jgscm.data.table import Table, is_traced

Kind = Literal["hard", "soft"]


@dataclasses.dataclass(frozen=True, init=False, eq=False)
class Setting:
    """The rows from one experiment.

    Args:
        table: Anything that `Table` takes.
        targets: The names of the variables that were acted on, or a mapping from each to its value or distribution.
            Empty means observational, and None unknown. A target that was held at a number needs no column, and one
            that it has must agree with the number, up to noise.
        kind: A "hard" intervention cuts its targets off from their causes. A "soft" one changes how they respond.
    """

    table: Table
    targets: tuple[str, ...] | None
    kind: Kind
    values: Mapping[str, Any]

    def __init__(self, table: Any, targets: Iterable[str] | None = (), kind: Kind = "hard") -> None:
        if kind not in ("hard", "soft"):
            raise ValueError(f"`kind` must be 'hard' or 'soft', but is {kind!r}.")
        if targets is not None and not isinstance(targets, Iterable):
            raise ValueError(f"An intervention is a list of names or a mapping from names to values, not {targets!r}.")
        table = Table(table)
        values = {str(name): value for name, value in targets.items()} if isinstance(targets, Mapping) else {}
        held = {name: value for name, value in values.items() if kind == "hard" and isinstance(value, numbers.Real)}
        for name in values if kind == "hard" else ():
            if name in table.names and _contradicts(table, name, values[name]):
                raise ValueError(
                    f"The intervention holds {name!r} at {values[name]!r}, but its column has "
                    f"{reprlib.repr(np.asarray(table[name])[:7].tolist())}. Correct the value, drop the column, or "
                    f"give only the name, as in (table, [{name!r}]), to go by the column."
                )
        if absent := [name for name in held if name not in table.names]:
            filled = {name: np.full(len(table), float(held[name])) for name in absent}
            table = Table({name: table[name] for name in table.names} | filled)
        if targets is not None:
            targets = tuple(dict.fromkeys(map(str, [targets] if isinstance(targets, str) else targets)))
            for stranger in sorted(set(targets) - set(table.names)):
                raise ValueError(f"The target {stranger!r} is not a column of its {table}.")
        vars(self).update(table=table, targets=targets, kind=kind, values=values)

    def __repr__(self) -> str:
        targets = self.values or (None if self.targets is None else list(self.targets))
        action = "observational" if self.targets == () else f"{targets!r}, {self.kind!r}"
        return f"Setting({self.table!r}, {action})"


def _contradicts(table: Table, name: str, value: Any) -> bool:
    """Whether the column can be neither the value, nor a rounded or noisy measurement of it."""
    column = table[name]
    if isinstance(value, str):
        return table.is_categorical(name) and value not in set(map(str, column))
    if is_traced(column) or not isinstance(value, numbers.Real) or column.dtype.kind not in "iuf":
        return False
    cells = np.asarray(column, float)
    if len(cells := cells[np.isfinite(cells)]) < 2:
        return False
    gap, spread = abs(cells.mean() - float(value)) - 0.01 * abs(float(value)), cells.std(ddof=1)
    if not gap > 1.5 * spread + 1e-9:
        return False
    from scipy.special import stdtrit

    return bool(gap > -stdtrit(len(cells) - 1, 1e-6) * spread / len(cells) ** 0.5)


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """The one form that the `data` of `fit` and `discover` is brought into."""

    names: tuple[str, ...]
    settings: tuple[Setting, ...]

    @classmethod
    def of(cls, data: Any, names: Iterable[str] | None = None) -> "Dataset":
        """Takes a table, a `Setting`, or a list of settings and of pairs `(table, intervention)`.

        Args:
            data: The data. The columns of several tables are matched by name.
            names: The columns that will be used. The default is all, which every table must then have.
        """
        if isinstance(data, Dataset):
            return cls(data.names if names is None else tuple(names), data.settings)
        if isinstance(data, Setting) or (isinstance(data, tuple) and _is_pair(data)):
            data = [data]
        if isinstance(data, list | tuple) and any(isinstance(x, Setting) or _is_pair(x) or _is_table(x) for x in data):
            settings = tuple(_setting(item, position) for position, item in enumerate(data))
        else:
            settings = (Setting(data),)
        if names is None:
            names = settings[0].table.names
            for position, setting in enumerate(settings):
                for odd in sorted(set(names) ^ set(setting.table.names)):
                    raise ValueError(f"Column {odd!r} is in only one of the settings 0 and {position}.")
        return cls(tuple(names), settings)

    @property
    def counts(self) -> list[int]:
        """The number of rows in each setting."""
        return [len(setting.table) for setting in self.settings]

    @property
    def rows(self) -> int:
        return sum(self.counts)

    @property
    def interventions(self) -> tuple[tuple[tuple[str, ...] | None, Kind], ...]:
        """The targets and the kind of each setting."""
        return tuple((setting.targets, setting.kind) for setting in self.settings)

    def numbers(self) -> list[Any]:
        """Each setting's matrix of measurements, with the columns in the order of `names`."""
        matrices = []
        for position, setting in enumerate(self.settings):
            try:
                matrices.append(setting.table.numbers(self.names))
            except ValueError as error:
                if len(self.settings) == 1:
                    raise
                raise ValueError(f"Setting {position}: {error}") from error
        return matrices

    def pooled(self, settings: Sequence[int]) -> Table:
        """The rows of some settings, one after the other."""
        tables = [self.settings[setting].table for setting in settings]
        return Table({name: np.concatenate([np.asarray(table[name]) for table in tables]) for name in self.names})

    def possible_codes(self) -> list[str]:
        """The columns whose few integer values may stand for categories."""
        tables = [setting.table for setting in self.settings]
        return [name for name in self.names if all(table.may_be_codes(name) for table in tables)]


def _is_table(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return bool(item) and isinstance(item[0], list | tuple | np.ndarray) and np.ndim(item[0]) == 1
    is_matrix = (is_traced(item) or hasattr(item, "ndim")) and item.ndim == 2
    return (
        is_matrix or isinstance(item, Table | Mapping) or hasattr(item, "to_pandas") or hasattr(item, "collect_schema")
    )


def _is_pair(item: Any) -> bool:
    if not isinstance(item, tuple | list) or len(item) != 2 or not _is_table(item[0]):
        return False
    return isinstance(item[1], Mapping) or not (isinstance(item[1], Setting) or _is_pair(item[1]) or _is_table(item[1]))


def _setting(item: Any, position: int) -> Setting:
    if isinstance(item, Setting):
        return item
    if not _is_pair(item):
        raise ValueError(
            f"Item {position} of the data must be a jgscm.Setting or a pair (table, intervention). Write (table, []) "
            "for observational rows."
        )
    if item[1] is None:
        raise ValueError(
            f"The intervention of item {position} is None. Write [] for observational rows, or "
            "jgscm.Setting(table, None) if the targets are unknown."
        )
    try:
        return Setting(*item)
    except ValueError as error:
        raise ValueError(f"Setting {position}: {error}") from error
