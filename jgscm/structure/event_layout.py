"""Where the formulas of an ODE's events lie in one flat vector: triggers, delays, priorities, new values, volumes."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jgscm.model.events import Event, Occurrence
from jgscm.numerics.expressions import Node


def flattened(occurrences: list[Occurrence], volumes: list[Any]) -> list[Any]:
    triggers, delays, priorities, values = zip(*occurrences, strict=True)
    return [*triggers, *delays, *priorities, *(new[name] for new in values for name in sorted(new)), *volumes]


@dataclasses.dataclass(frozen=True)
class EventLayout:
    """
    Attributes:
        at_start, persistent, values_from_trigger: The flags of each event.
        owners, targets, is_amount: For each new value: its event, its unknown, and whether a volume divides it.
    """

    at_start: tuple[bool, ...]
    persistent: tuple[bool, ...]
    values_from_trigger: tuple[bool, ...]
    owners: tuple[int, ...]
    targets: tuple[int, ...]
    is_amount: tuple[bool, ...]

    @classmethod
    def of(cls, events: Iterable[Event], sizes: Mapping[str, int]) -> "EventLayout":
        """`sizes` holds the number of elements of each state, in order."""
        events, starts = list(events), dict(zip(sizes, itertools.accumulate(sizes.values(), initial=0), strict=False))
        assigned = [
            (owner, starts[name] + i, name in event.amounts)
            for owner, event in enumerate(events)
            for name in sorted(event.assignments)
            for i in range(sizes.get(name, 0))
        ]
        flags = [(event.at_start, event.persistent, event.values_from_trigger) for event in events]
        columns: list[Any] = [tuple(row[i] for row in table) for table in (flags, assigned) for i in range(3)]
        return cls(*columns)

    @property
    def count(self) -> int:
        return len(self.at_start)

    @property
    def triggers(self) -> slice:
        return slice(0, self.count)

    @property
    def delays(self) -> slice:
        return slice(self.count, 2 * self.count)

    @property
    def priorities(self) -> slice:
        return slice(2 * self.count, 3 * self.count)

    @property
    def values(self) -> slice:
        return slice(3 * self.count, self.volumes.start)

    @property
    def volumes(self) -> slice:
        return slice(3 * self.count + len(self.targets), None)

    def jumping(self, formulas: list[Node]) -> set[int]:
        """The unknowns that an event can change, directly or through their volume."""
        assigned = sum(1 << i for i in set(self.targets))
        return {*self.targets, *(i for i, volume in enumerate(formulas[self.volumes]) if volume.support & assigned)}

    def among(self, kept: np.ndarray) -> "EventLayout":
        """The layout once the unknowns are only those at the sorted positions `kept`."""
        return dataclasses.replace(self, targets=tuple(np.searchsorted(kept, self.targets).tolist()))
