"""Keeps wild trial points from spending the solver's whole budget of steps."""

import contextvars
from collections.abc import Callable
from typing import TypeVar

from jgscm.engine.options import Options

Result = TypeVar("Result")

_THRIFTY = Options(max_steps=2000)
_ran_out: contextvars.ContextVar[bool] = contextvars.ContextVar("ran_out", default=False)


class NoStartError(ValueError):
    """No point that was tried has a finite loss."""


def note_undecided() -> None:
    _ran_out.set(True)


def thriftily(
    attempt: Callable[[Options], Result], options: Options | None, is_good: Callable[[Result], bool]
) -> Result:
    """Without `options`, tries a small budget first, and the usual one only if that may be why the attempt failed."""
    if options is not None:
        return attempt(options)
    _ran_out.set(False)
    try:
        result = attempt(_THRIFTY)
        if is_good(result) or not _ran_out.get():
            return result
    except NoStartError:
        if not _ran_out.get():
            raise
    return attempt(Options())
