"""Results as labelled groups of draws, with a column for each element of each variable."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jgscm.plot.words import counted, display_names, printable, verdicts


@dataclasses.dataclass(frozen=True)
class Group:
    """Draws that share a colour. Each column has the draws first, then time if there is any."""

    label: str
    status: np.ndarray
    columns: dict[str, np.ndarray]
    times: np.ndarray | None

    @property
    def caption(self) -> str:
        return (f"{printable(self.label, 48)}: " if self.label else "") + verdicts(counted(self.status))


def grouped(results: Any, kind: str, variables: Iterable[str] | None, rows: Sequence[str] | None) -> list[Group]:
    """One group for each result, or for each entry of its first batch axis if `rows` labels them.

    Without `rows`, a batch of several axes is split by index. Empty `rows` keep it whole.
    """
    from jgscm.engine import results as kinds

    labelled = results if isinstance(results, Mapping) else {"": results}
    for result in labelled.values():
        if not isinstance(result, getattr(kinds, kind)):
            raise TypeError(f"Expected a jgscm.{kind}, or a mapping from labels to them, but got {type(result)}.")
    chosen = [variables] if isinstance(variables, str) else None if variables is None else list(variables)
    groups = [group for label, result in labelled.items() for group in _split(str(label), result, chosen, rows)]
    if not any(group.columns for group in groups):
        raise ValueError("There is nothing to draw. Give at least one result with one variable.")
    return groups


def _split(label: str, result: Any, variables: list[str] | None, rows: Sequence[str] | None) -> list[Group]:
    status, values, shown = np.asarray(result.status), result.values, display_names(result.signature)
    times = np.asarray(result.times, float) if hasattr(result, "times") else None
    if rows is None and status.ndim > 1:
        rows = [f"row {index}" for index in range(len(status))]
    if rows is not None and len(rows) and status.shape[:1] != (len(rows),):
        raise ValueError(f"Got {len(rows)} entries for the first axis of a batch of shape {status.shape}.")
    if rows is None or not len(rows):
        labels, batch = [label], (1, status.size)
    else:
        labels, batch = [f"{label} {row}".strip() for row in rows], (len(rows), math.prod(status.shape[1:]))
    columns = {}
    for name in values if variables is None else variables:
        array = np.asarray(values[name])
        array = array.reshape(batch + array.shape[status.ndim :])
        for index in np.ndindex(array.shape[2 : array.ndim - (times is not None)]):
            element = f"[{','.join(map(str, index))}]" if index else ""
            columns[shown.get(name, name) + element] = array[:, :, *index]
    return [
        Group(row, status.reshape(batch)[at], {title: column[at] for title, column in columns.items()}, times)
        for at, row in enumerate(labels)
    ]
