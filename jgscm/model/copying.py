"""Changed copies of immutable models."""

from typing import Any, TypeVar

Module = TypeVar("Module")


def replaced(module: Module, /, **fields: Any) -> Module:
    # Not copy.copy: Equinox takes an instance from its own __new__ to be under construction, and so mutable.
    copy = object.__new__(type(module))
    vars(copy).update(vars(module) | fields)
    return copy
