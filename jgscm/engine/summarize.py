"""`summarize`."""

import concurrent.futures
import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jgscm.engine.checkpoint import Checkpoint
from jgscm.engine.hosts import Hosts
from jgscm.engine.options import Options
from jgscm.engine.results import Solution
from jgscm.engine.streaming import Draws, Progress, reporting
from jgscm.engine.summary import Summary

_DEFAULTS = Options()


def summarize(
    model: Any,
    key: Any,
    n: int,
    *,
    outputs: Iterable[str] | None = None,
    bins: Mapping[str, Any] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    chunk: int | None = None,
    progress: Progress = None,
    options: Options = _DEFAULTS,
) -> Summary:
    """Means, variances, quantiles, histograms and verdict counts of `sample(model, key, n)`, in little memory.

    If `options.devices` span several processes, each solves its own range of the draws, and all get the whole summary.

    Args:
        model, key, n, outputs, chunk, progress, options: As for `stream`.
        bins: For some variables, the edges of a histogram to count exactly.
        checkpoint: A file that is saved every few seconds and removed at the end. After an interruption, the same call
            resumes from it, and any other call is refused.

    Example:
        >>> import numpyro.distributions as dist
        >>> from jgscm import SCM
        >>> model = SCM({"X": lambda v: 2 * v.U}, exogenous={"U": dist.Uniform()})
        >>> print(summarize(model, 0, 10**6).quantile([0.25, 0.5])["X"].round(1))
        [0.5 1. ]
    """
    hosts = Hosts(options.devices)
    draws = Draws(model, key, n, outputs, chunk, dataclasses.replace(options, devices=hosts.own))
    first, stop = (draws.count * rank // hosts.count for rank in (hosts.rank, hosts.rank + 1))
    own, saved = Summary(draws.probe, bins), None
    with hosts.all_or_none():
        own.check_room(draws.count, draws.chunk)
        if checkpoint is not None:
            path = Path(checkpoint if hosts.count == 1 else f"{os.fspath(checkpoint)}.{hosts.rank}")
            edges = {name: np.asarray(edges, float).tolist() for name, edges in (bins or {}).items()}
            saved = Checkpoint(path, draws, {"choice of bins": edges, "number of processes": hosts.count})
            if not saved.restore(own):
                saved.save(own)
    take_in(own, draws, range(first, stop), progress, saved)
    whole = own
    if hosts.count > 1:
        whole = Summary(draws.probe, bins)
        for state in hosts.exchange(own.state()):
            whole.add_state(state)
    if saved:
        saved.remove()
    return whole


def take_in(
    summary: Summary,
    draws: Draws,
    indices: range,
    progress: Progress,
    checkpoint: Checkpoint | None,
    keep: Callable[[int, Solution], None] | None = None,
) -> None:
    """Adds those of the draws at `indices` that `summary` lacks, and passes them to `keep` with their first index.

    That is done in another thread, while the next chunk is being solved.
    """

    def take(solution: Solution) -> None:
        if keep:
            keep(indices.start + summary.n, solution)
        summary.add(solution)
        if checkpoint and checkpoint.is_due:
            checkpoint.save(summary)

    pending = None
    with reporting(progress, summary.n, len(indices)) as report, concurrent.futures.ThreadPoolExecutor(1) as helper:
        try:
            for end, solution in draws.between(indices.start + summary.n, indices.stop):
                if pending:
                    pending.result()
                pending = helper.submit(draws.in_own_precision, take, solution)
                report(end - indices.start)
            if pending:
                pending.result()
        finally:
            # Queued behind the last chunk, so that not even a second Ctrl-C saves half of one.
            if checkpoint and pending:
                helper.submit(lambda: pending.exception() or checkpoint.save(summary)).result()
