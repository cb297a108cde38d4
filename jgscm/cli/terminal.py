"""What the commands print, and how they end."""

import contextlib
import enum
import json
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any


class Exit(enum.IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    NONE_SOLVED = 3
    INTERRUPTED = 130


def tell(message: str) -> None:
    """One line on stderr."""
    from jgscm.plot.words import printable

    print(f"jgscm: {printable(message)}", file=sys.stderr)


def print_lines(lines: Sequence[str]) -> None:
    from jgscm.plot.words import printable

    text, encoding = "\n".join(map(printable, lines)), sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding), flush=True)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False), flush=True)


def aligned(rows: Sequence[Sequence[str]], numeric: range) -> list[str]:
    """An indented table whose `numeric` columns are flush right."""
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    pads = [str.rjust if at in numeric else str.ljust for at in range(len(widths))]
    return [
        "".join(f"  {pad(cell, width)}" for pad, cell, width in zip(pads, row, widths, strict=True)).rstrip()
        for row in rows
    ]


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A spinner with a clock, if stderr is a terminal. It yields a function that names the current step."""
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn("line"), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    hidden = not sys.stderr.isatty()
    with Progress(*columns, console=Console(stderr=True, quiet=hidden), transient=True, disable=hidden) as display:
        task = display.add_task("Reading the model")
        yield lambda step: display.update(task, description=step)


def bar(done: int, total: int) -> str:
    """The name of a step that is partly done."""
    return f"[{'#' * (30 * done // total):.<30}] {done:,} of {total:,} draws"


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Repeats a Ctrl-C that lands in JAX's garbage collection callback, where Python would print it and carry on."""
    previous = sys.unraisablehook

    def repeat(unraisable: Any) -> None:
        if isinstance(unraisable.exc_value, KeyboardInterrupt):
            threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()
        else:
            previous(unraisable)

    sys.unraisablehook = repeat
    try:
        yield
    finally:
        sys.unraisablehook = previous
