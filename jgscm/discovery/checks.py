"""Checks of the settings of methods."""

import math
import numbers
from typing import Any


def check_positive(name: str, value: Any, note: str = "") -> None:
    if not isinstance(value, numbers.Real) or not 0 < value < math.inf:  # pyright: ignore[reportOperatorIssue]
        raise ValueError(f"`{name}` must be a positive number{note}, but is {value!r}.")


def check_penalty(penalty: Any) -> None:
    check_positive("penalty", penalty, ", 1 being the textbook BIC")


def check_counts(least: int = 0, /, **values: Any) -> None:
    """None stands for a default, and passes."""
    for name, value in values.items():
        if value is not None and (not isinstance(value, numbers.Integral) or int(value) < least):
            raise ValueError(f"`{name}` must be a whole number, {least} or more, but is {value!r}.")


def require_observational(settings: Any, method: str, alternative: str) -> None:
    for position, (targets, _) in enumerate(settings):
        if targets != ():
            raise ValueError(
                f"Setting {position} is an intervention, but {method} takes only observational rows, and pooling them "
                f"would mislead it. Use {alternative}, or leave that setting out."
            )
