"""Splitting rows into settings, by a column of labels or by columns of flags."""

import re
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from jgscm.data.settings import Kind, Setting

Targets = Mapping[str, Iterable[str] | None]

_UNTREATED = ("", "control", "ctrl", "none", "obs", "observational", "untreated")


def label_of(value: Any) -> str:
    """A cell as text, with 1.0 and 1 alike."""
    return "" if pd.isna(value) else str(int(value) if isinstance(value, float) and value.is_integer() else value)


def by_labels(frame: pd.DataFrame, condition: str, targets: Targets, kind: Kind) -> list[Setting]:
    """A label that is not in `targets` names its own, as "x" and "x+y" do."""
    settings, variables = [], frame.drop(columns=condition)
    for label, rows in variables.groupby(frame[condition].astype(object).map(label_of), sort=False):
        label = str(label)
        named = [label] if label in variables else [name.strip() for name in re.split("[+,;]", label)]
        if label in targets:
            named = targets[label]
        elif not set(named) <= set(variables):
            if label.lower() not in _UNTREATED:
                raise ValueError(
                    f"the condition {label!r} names no variable among {reprlib.repr(list(variables))}. Say what it "
                    "acts on, if anything, with `targets`"
                )
            named = []
        settings.append(Setting(rows, named, kind))
    return settings


def by_flags(frame: pd.DataFrame, targets: Targets, kind: Kind) -> list[Setting]:
    """Each key of `targets` is a column that holds 1 in the rows where its targets were acted on."""
    flags: Any = frame[list(targets)].astype(object).replace({"TRUE": 1, "FALSE": 0, "True": 1, "False": 0})
    for name, column in flags.items():
        for value in column[~column.isin([0, 1])][:1]:
            raise ValueError(
                f"the column {name!r} is to flag an intervention with 0 or 1, but has {label_of(value)!r}. Give a "
                "column of labels as `condition`"
            )
    settings = []
    for _, rows in frame.drop(columns=list(targets)).groupby([flags[name] == 1 for name in targets], sort=False):
        hit = [targets[name] for name in targets if flags[name][rows.index[0]] == 1]
        named = [name for own in hit for name in ([own] if isinstance(own, str) else own or ())]
        settings.append(Setting(rows, None if any(own is None for own in hit) else named, kind))
    return settings
