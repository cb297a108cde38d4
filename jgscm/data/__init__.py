"""Named tables, the experiments that they come from, and their files."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jgscm.data.benchpress import write_benchpress
    from jgscm.data.reading import read_benchpress
    from jgscm.data.settings import Dataset, Setting
    from jgscm.data.table import Table

__all__ = ["Dataset", "Setting", "Table", "read_benchpress", "write_benchpress"]

_HOMES = {
    "Dataset": "settings",
    "Setting": "settings",
    "Table": "table",
    "read_benchpress": "reading",
    "write_benchpress": "benchpress",
}


def __getattr__(name: str) -> Any:
    # On first use, so that the commands can check a destination without waiting for NumPy.
    if name not in _HOMES:
        raise AttributeError(f"module 'jgscm.data' has no attribute {name!r}")
    return getattr(importlib.import_module(f"jgscm.data.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
