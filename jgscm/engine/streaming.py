"""`stream`: the draws of `sample`, a chunk at a time."""

import contextlib
import functools
import math
import numbers
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax

from jgscm.engine.draws import MOST_DRAWS, checked_count, checked_key, skipped
from jgscm.engine.options import Options
from jgscm.engine.resources import cores
from jgscm.engine.results import Solution
from jgscm.engine.verbs import sample
from jgscm.model.values import is_traced

Progress = bool | Callable[[int, int], Any] | None
"""Whether to show a bar, or a function of the draws done and the draws in all. None shows it on a terminal."""

_DEFAULTS = Options()
_PROBED = 16
_LEAST_CHUNK = 2048  # draws, beside which the cost of each call and each column is small
_LATER_DRAWS = 0x6A677363  # keeps the keys of draws beyond 2^32 apart from those that a user folds in


def stream(
    model: Any,
    key: Any,
    n: int,
    *,
    outputs: Iterable[str] | None = None,
    chunk: int | None = None,
    progress: Progress = None,
    options: Options = _DEFAULTS,
) -> Iterator[Solution]:
    """The `Solution` of `sample(model, key, n)`, in consecutive pieces along the axis of draws.

    Args:
        model, key, outputs, options: As for `sample`.
        n: The number of draws, which may be more than `sample` allows.
        chunk: The most draws in a piece. The default takes some tens of megabytes.
        progress: Whether to show a progress bar, or a function to call with the draws done and the draws in all. The
            default shows a bar if stderr is a terminal.

    Example:
        >>> import numpyro.distributions as dist
        >>> from jgscm import SCM
        >>> model = SCM({"X": lambda v: 2 * v.U}, exogenous={"U": dist.Normal()})
        >>> [piece.status.size for piece in stream(model, 0, 250, chunk=100)]
        [100, 100, 50]
    """
    draws = Draws(model, key, n, outputs, chunk, options)

    def pieces() -> Iterator[Solution]:
        with reporting(progress, 0, draws.count) as report:
            for stop, solution in draws.between(0, draws.count):
                report(stop)
                yield solution

    return pieces()


class Draws:
    """The draws of one call of `sample`, of which any range can be solved. Making it checks the call.

    Attributes:
        probe: The first few draws, which show the names, shapes and types of all.
    """

    def __init__(
        self, model: Any, key: Any, n: int, outputs: Iterable[str] | None, chunk: int | None, options: Options
    ) -> None:
        self.model, self.key, self.count, self.options = model, checked_key(key), checked_count(n, 2**53), options
        if chunk is not None and (not isinstance(chunk, numbers.Integral) or chunk < 1):
            raise ValueError(f"`chunk` must be a whole number of at least 1, but is {chunk!r}.")
        if any(map(is_traced, jax.tree.leaves([model, self.key]))):
            raise ValueError(
                "Draws cannot be streamed under jax.jit, jax.vmap or a derivative. Use jgscm.sample there."
            )
        outputs = outputs if outputs is None or isinstance(outputs, str) else list(outputs)
        self._sample = functools.partial(sample, model, outputs=outputs, options=options)
        self._is_wide = jax.enable_x64.value
        self.probe = self._solved(0, min(_PROBED, max(self.count, 1)))
        self.chunk = int(chunk or self._suitable_chunk())

    @property
    def settings(self) -> tuple[int, ...]:
        """The batch axes in front of the draws."""
        return self.probe.status.shape[:-1]

    def between(self, first: int, stop: int) -> Iterator[tuple[int, Solution]]:
        """Each chunk, after the index at which it ends."""
        while first < stop:
            count = min(self.chunk, stop - first, MOST_DRAWS - first % MOST_DRAWS)
            yield first + count, self._solved(first, count)
            first += count

    def _solved(self, first: int, count: int) -> Solution:
        era, first = divmod(first, MOST_DRAWS)
        key = functools.reduce(jax.random.fold_in, (_LATER_DRAWS, era), self.key) if era else self.key
        return self.in_own_precision(self._sample, skipped(key, first), count)

    def in_own_precision(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls `function` with the x64 setting of the call, in whichever thread and however much later."""
        with jax.enable_x64(self._is_wide):
            return function(*arguments)

    def _suitable_chunk(self) -> int:
        probe, devices = self.probe, self.options.devices
        drawn = sum(array.size for array in jax.tree.leaves(probe)) / max(probe.status.shape[-1], 1)
        if jax.default_backend() == "cpu":
            rows, room = 2**17 * cores(), 2**23
        else:
            rows, room = 2**21 * len(devices or jax.local_devices()), 2**26
        if devices and len({device.process_index for device in devices}) > 1:
            rows = 2**20  # all processes must cut the same chunks, whatever their cores
        wanted = int(min(rows / max(math.prod(self.settings), 1), room / max(drawn, 1)))
        if wanted >= _LEAST_CHUNK:
            return wanted - wanted % _LEAST_CHUNK
        return max(1, min(_LEAST_CHUNK, int(4 * room / max(drawn, 1))))


@contextlib.contextmanager
def reporting(progress: Progress, done: int, total: int) -> Iterator[Callable[[int], Any]]:
    """Yields the function that takes the number of draws done."""
    if callable(progress):
        progress(done, total)
        yield lambda done: progress(done, total)
    elif not (sys.stderr is not None and sys.stderr.isatty() if progress is None else progress):
        yield lambda _: None
    else:
        from rich import progress as bars
        from rich.console import Console

        counter = bars.TextColumn("{task.completed:,.0f} of {task.total:,.0f} draws")
        columns = bars.BarColumn(), counter, bars.TimeElapsedColumn(), bars.TimeRemainingColumn()
        with bars.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
            task = bar.add_task("", total=total, completed=done)
            yield lambda done: bar.update(task, completed=done)
