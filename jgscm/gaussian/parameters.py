"""Parameters by name: reading them from an array, and writing them into one."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jgscm.gaussian.coloring import Partition
from jgscm.model.domain import Domain
from jgscm.model.names import unknown_name
from jgscm.model.values import checked_value, is_random, is_traced, namespace


@jax.tree_util.register_pytree_node_class
class Parameters(Mapping[Any, Any]):
    """A read-only mapping onto the last axis of one array. Keys of one colour share a position."""

    def __init__(self, positions: Mapping[Any, int], array: Any) -> None:
        self._positions, self._array = positions, array

    def __getitem__(self, key: Any) -> Any:
        if key not in self._positions:
            raise KeyError(unknown_name("There is no", key, "keys", list(map(repr, self._positions))))
        return self._array[..., self._positions[key]][()]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def __repr__(self) -> str:
        single = not is_traced(self._array) and self._array.ndim == 1
        return repr({key: float(value) if single else value for key, value in self.items()})

    def tree_flatten(self) -> tuple[list[Any], Any]:
        return [self._array], tuple(self._positions.items())

    @classmethod
    def tree_unflatten(cls, positions: Any, children: Any) -> "Parameters":
        return cls(dict(positions), *children)


def stack(values: Sequence[Any]) -> Any:
    """The values, broadcast together, along a new last axis. Concrete ones stay in NumPy, and so keep their digits."""
    if not values:
        return np.zeros(0)
    xp = namespace(*values)
    shape = np.broadcast_shapes(*set(map(np.shape, values)))
    return xp.stack([value if np.shape(value) == shape else xp.broadcast_to(value, shape) for value in values], -1)


def assigned(
    kind: str, partition: Partition, given: Mapping[Any, Any], former: Mapping[Any, Any], domain: Domain
) -> Any:
    """An array with each colour's value: from `given`, whose keys are members or else labels, or from `former`."""
    if not isinstance(given, Mapping):
        raise TypeError(f"The {kind}s must be a mapping to numbers, but got {given!r}.")
    colors = {label: partition.color_of[member] for member, label in partition.labels.items() if label is not None}
    colors |= partition.color_of
    chosen: dict[int, tuple[Any, Any]] = {}
    for key, value in given.items():
        if key not in colors:
            raise ValueError(unknown_name(f"Cannot set the {kind} of", key, "choices", list(map(repr, colors))))
        if is_random(value):
            raise ValueError(f"The {kind} of {key!r} must be a number or an array, not a distribution.")
        checked = checked_value(f"the {kind} of {key}", value, domain)
        other, earlier = chosen.setdefault(colors[key], (key, checked))
        if earlier is not checked and (is_traced(earlier) or is_traced(checked) or np.any(earlier != checked)):
            raise ValueError(
                f"{other!r} and {key!r} share a colour, and so a {kind}. Give it once, or give it equally."
            )
    values = []
    for color, members in enumerate(partition.classes):
        if color not in chosen and members[0] not in former:
            raise ValueError(f"The {kind} of {members[0]!r} is missing. Give all, or estimate them with jgscm.fit.")
        values.append(chosen[color][1] if color in chosen else former[members[0]])
    return stack(values)
