"""A line on the terminal that says how far a long search has come."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

QUIET_SECONDS = 2.0
_PAUSE = 0.2


@contextlib.contextmanager
def progress(title: str) -> Iterator[Callable[[str], None]]:
    """Yields a function that reports the current step. Nothing shows for short searches, or outside a terminal."""
    began, width = time.monotonic(), 0
    due = began + QUIET_SECONDS

    def report(step: str) -> None:
        nonlocal due, width
        if (now := time.monotonic()) >= due and _is_watched():
            line = f"{title}: {step} ({now - began:.0f} s)"
            print(f"\r{line:{width}}", end="", file=sys.stderr, flush=True)
            due, width = now + _PAUSE, max(width, len(line))

    try:
        yield report
    finally:
        if width:
            print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
