"""Tables together with the interventions under which they were measured."""

import dataclasses
import numbers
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
            Empty means observational, and None unknown. A target that was held at a number needs no column.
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
        if absent := [name for name in held if name not in table.names]:
            filled = {name: np.full(len(table), float(held[name])) for name in absent}
            table = Table({name: table[name] for name in table.names} | filled)
        if targets is not None:
            targets = tuple(dict.fromkeys(map(str, [targets] if isinstance(targets, str) else targets)))
            for stranger in sorted(set(targets) - set(table.names)):
                raise ValueError(f"The target {stranger!r} is not a column of its {table}.")
        vars(self).update(table=table, targets=targets, kind=kind, values=values)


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
    def rows(self) -> int:
        return sum(len(setting.table) for setting in self.settings)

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
    return is_matrix or isinstance(item, Table | Mapping) or hasattr(item, "to_pandas")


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
    return Setting(*item)
