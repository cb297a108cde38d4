"""Numbers and labels in strict JSON."""

import math
import sys
from typing import Any

import numpy as np

from jgscm.data.table import is_traced


def write_numbers(value: Any) -> Any:
    """A number or nested lists of them. JSON lacks "inf", "-inf" and "nan", so those are strings."""
    if is_traced(value) or hasattr(value, "sample"):
        raise ValueError(f"it holds a {type(value).__name__} where only plain numbers can be saved")
    array = np.asarray(value, float)
    if np.isfinite(array).all():
        return array.tolist()
    return list(map(write_numbers, array)) if array.ndim else str(array)


def read_numbers(value: Any) -> Any:
    if value is None:
        raise ValueError("a number is null")
    array = np.array(value, float)
    return array if array.ndim else float(array)


def write_label(label: Any) -> Any:
    """A colour, a category or a key, so that it comes back with its type."""
    label = label.item() if isinstance(label, np.generic) else label
    if label is None or isinstance(label, str | int):
        return label
    if isinstance(label, float):
        return label if math.isfinite(label) else {"number": str(label)}
    if isinstance(label, tuple):
        return list(map(write_label, label))
    if "pandas" in sys.modules and isinstance(label, sys.modules["pandas"].Interval):
        return {"interval": write_label((label.left, label.right, label.closed))}
    raise ValueError(f"the label {label!r} is not text, a number, a truth value, an interval or a tuple of those")


def read_label(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(read_label, value))
    if not isinstance(value, dict):
        return value
    if "number" in value:
        return float(value["number"])
    import pandas as pd

    return pd.Interval(*read_label(value["interval"]))
