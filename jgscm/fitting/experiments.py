"""Data sorted by what was set in the model, with one compilation for each kind."""

import dataclasses
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from jgscm.data.settings import Dataset, Setting
from jgscm.data.table import Table
from jgscm.fitting import elements
from jgscm.model.base import Model
from jgscm.model.inputs import check_concrete
from jgscm.model.names import element_names, listing
from jgscm.model.values import is_random


@dataclasses.dataclass(frozen=True)
class Experiment:
    """Rows in which the same variables were held and the same exogenous values are known.

    Attributes:
        given: The names of those, whose elements are the columns of `inputs`.
        columns: The labels of the columns of `measured`, in which NaN is a missing cell.
        origins: The setting of each row, and its place there.
    """

    given: tuple[str, ...]
    inputs: np.ndarray
    columns: tuple[str, ...]
    measured: np.ndarray
    origins: np.ndarray

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: Any) -> "Experiment":
        return Experiment(self.given, self.inputs[rows], self.columns, self.measured[rows], self.origins[rows])

    def place(self, row: int) -> str:
        return "row {1} of setting {0}".format(*self.origins[row])


def experiments_of(model: Model, data: Any) -> list[Experiment]:
    kinds: dict[tuple[str, ...], list[Any]] = {}
    settings = Dataset.of(data, ()).settings
    for position, setting in enumerate(settings):
        try:
            given, measured = _read(model, setting)
        except ValueError as error:
            raise ValueError(f"Setting {position}: {error}" if len(settings) > 1 else str(error)) from None
        count = len(setting.table)
        origins = np.stack([np.full(count, position), np.arange(count)], axis=1)
        kinds.setdefault(tuple(given), []).append((elements.flattened(model, given, (count,)), measured, origins))
    found, labels = [], elements.all_labels(model, model.variables)
    for given, parts in kinds.items():
        inputs, tables, origins = zip(*parts, strict=True)
        columns = tuple(label for label in labels if any(label in table for table in tables))
        blocks = [
            np.stack([table.get(label, np.full(len(rows), np.nan)) for label in columns], axis=1)
            for table, rows in zip(tables, inputs, strict=True)
        ]
        whole = Experiment(given, np.concatenate(inputs), columns, np.concatenate(blocks), np.concatenate(origins))
        found.append(whole[~np.isnan(whole.measured).all(axis=1)])
    return found


def _read(model: Model, setting: Setting) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """What the setting gives the model, by name, and what it measured, by label."""
    signature, table, known = model.signature, setting.table, model.signature.domains
    if setting.targets is None or (setting.kind == "soft" and setting.targets):
        raise ValueError(
            "This model needs to be told what an experiment did, so it takes no soft intervention or unknown targets. "
            "Name the exogenous value that changed, as in (table, {'k1': 0.2}), or hold a variable."
        )
    headers: dict[str, str] = {}
    for header in table.names:
        name = signature.aliases.get(header.strip(), header.strip())
        if headers.setdefault(name, header) != header:
            raise ValueError(f"The columns {headers[name]!r} and {header!r} both stand for {name!r}. Drop one.")
    labels = {name: element_names(name, domain.shape) for name, domain in known.items()}
    owners = {label: name for name, own in labels.items() for label in own}
    action, kind = "Cannot intervene on", "variables and exogenous variables"
    targets = {owners.get(t) or signature.resolve(t, known, action, kind): t for t in setting.targets}
    given, doses = {}, model.interventions
    for name, domain in known.items():
        has_column = any(label in headers for label in labels[name])
        is_input = name not in signature.variable_domains or is_random(doses.get(name))
        if name in targets or (is_input and has_column):
            dose = setting.values.get(targets.get(name, ""))
            if isinstance(dose, numbers.Real) and targets[name] not in labels[name][domain.shape == () :]:
                given[name] = np.full((len(table), *domain.shape), float(dose))
            else:
                given[name] = _complete(table, headers, labels[name]).reshape(len(table), *domain.shape)
            if not (inside := domain.contains(given[name])).all():
                raise ValueError(
                    f"Column {name!r} has the value {given[name][~inside][0]:g}, outside its domain {domain}."
                )
    outputs = [name for name in model.variables if name not in given and name not in doses]
    if not outputs:
        raise ValueError("Every variable is held, so these rows say nothing about the model. Leave them out.")
    measured = {
        label: _numbers(table, headers[label]) for name in outputs for label in labels[name] if label in headers
    }
    measured = {label: column for label, column in measured.items() if not np.isnan(column).all()}
    if not measured:
        raise ValueError(
            f"No column holds measurements of a variable that the model decides. The columns are "
            f"{listing(map(repr, table.names))}, and the variables are {listing(outputs)}."
        )
    return given, measured


def _complete(table: Table, headers: Mapping[str, str], labels: list[str]) -> np.ndarray:
    columns = [headers.get(label, label) for label in labels]
    check_concrete([table[column] for column in columns], "fit")
    return table.numbers(columns)


def _numbers(table: Table, header: str) -> np.ndarray:
    """The column, with NaN for empty cells."""
    import pandas as pd

    check_concrete(table[header], "fit")
    column = pd.Series(table[header])
    seen, found = column.notna().to_numpy(), np.full(len(table), np.nan)
    if seen.any():
        # The first measurement stands in for the empty cells, so that an error names the right row.
        found[seen] = Table({header: column.fillna(column.iloc[int(seen.argmax())])}).numbers()[seen, 0]
    return found
