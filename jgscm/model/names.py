"""Looking names up, with errors that say what exists."""

import difflib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

Names = str | Iterable[str]
"""One name stands for a list of it."""

_MOST_LISTED = 12


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def indexed(name: str, index: tuple[int, ...]) -> str:
    return f"{name}[{','.join(map(str, index))}]" if index else name


def element_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """As in the columns of `Solution.to_pandas`."""
    return [indexed(name, index) for index in np.ndindex(shape)] if shape else [name]


def listing(names: Iterable[str]) -> str:
    names = list(names)
    rest = len(names) - _MOST_LISTED
    return (", ".join(names[:_MOST_LISTED]) or "none") + (f" and {rest} more" if rest > 0 else "")


def unknown_name(action: str, name: object, kind: str, known: Collection[str]) -> str:
    """A message such as "Cannot intervene on 'Q': the variables are S, E, C, P."."""
    close = difflib.get_close_matches(str(name), known, n=1)
    return f"{action} {name!r}: the {kind} are {listing(known)}." + (f" Did you mean {close[0]!r}?" if close else "")


def checked_names(names: Iterable[object], kind: str) -> tuple[str, ...]:
    seen: dict[str, None] = {}
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"The {kind} must be named by strings, but got {name!r}.")
        if name in seen:
            raise ValueError(f"The name {name!r} appears twice among the {kind}. Rename one of them.")
        seen[name] = None
    return tuple(seen)


@jax.tree_util.register_pytree_with_keys_class
class Named(Mapping[str, Any]):
    """A read-only, ordered mapping that also answers to unique display names."""

    def __init__(self, kind: str, names: Iterable[str], aliases: Mapping[str, str], read: Callable[[int], Any]) -> None:
        self._kind = kind
        self._positions = {name: position for position, name in enumerate(names)}
        self._aliases = aliases
        self._read = read

    def __getitem__(self, name: str) -> Any:
        position = self._positions.get(self._aliases.get(name, name))
        if position is None:
            raise KeyError(unknown_name("There is no", name, self._kind, self._positions))
        return self._read(position)

    def __contains__(self, name: Any) -> bool:
        return self._aliases.get(name, name) in self._positions

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def __repr__(self) -> str:
        return repr(dict(self))

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], Any]:
        children = [(jax.tree_util.DictKey(name), value) for name, value in self.items()]
        return children, (self._kind, tuple(self), tuple(self._aliases.items()))

    @classmethod
    def tree_unflatten(cls, static: Any, children: Any) -> "Named":
        kind, names, aliases = static
        return cls(kind, names, dict(aliases), list(children).__getitem__)


class UnknownNameError(ValueError):
    """A model's function read a name that the model does not have."""


class Draw:
    """The argument of a model's functions: one draw's values, read as `v.S` or `v["S"]`."""

    __slots__ = ("__read",)

    def __init__(self, read: Callable[[str], Any]) -> None:
        self.__read = read

    def __getitem__(self, name: str) -> Any:
        return self.__read(name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name.endswith("__"):
            raise AttributeError(name)
        return self.__read(name)
