"""How often each edge is found when the rows are resampled."""

import collections
import dataclasses
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jgscm.data.kinds import is_categorical
from jgscm.data.settings import Dataset, Setting
from jgscm.discovery.checks import check_counts
from jgscm.discovery.methods import ConstraintMethod, ScoreMethod
from jgscm.discovery.progress import progress
from jgscm.discovery.result import Discovery, Method
from jgscm.discovery.verb import discover
from jgscm.gaussian import resampling
from jgscm.gaussian.moments import Moments, are_moments
from jgscm.graph.base import Graph
from jgscm.graph.marks import ENDS, SYMBOLS

_MOST_NUMBERS = 2**25
_MIRRORED = {symbol: SYMBOLS[second, first] for symbol, (first, second) in ENDS.items()}


@dataclasses.dataclass(frozen=True, eq=False)
class Confidence:
    """The share of resamples that have an edge measures its stability, and is no probability that it is true.

    Attributes:
        discovery: The result on the data as it is.
        graphs: The result on each resample that could be used.
        counts: How many of these have each edge `(a, kind, b)`.
    """

    discovery: Discovery
    graphs: tuple[Graph, ...]
    counts: Mapping[tuple[str, str, str], int]

    def share(self, a: str, b: str, kind: str | None = None) -> float:
        """The share of graphs with this edge, as read from `a` to `b`, such as "-->". The default is any edge."""
        if kind is not None and kind not in ENDS:
            raise ValueError(f"`kind` must be one of {', '.join(ENDS)}, but is {kind!r}.")
        self.discovery.graph.indices([a, b])
        kinds = ENDS if kind is None else [kind]
        count = sum(self.counts.get((a, k, b), 0) + self.counts.get((b, _MIRRORED[k], a), 0) for k in kinds)
        return count / len(self.graphs)

    def to_pandas(self) -> Any:
        """A row for each edge ever found: its share, that of any edge between its ends, and whether it was chosen."""
        import pandas as pd

        chosen = set(self.discovery.graph.edges)
        rows = [
            (a, kind, b, self.share(a, b, kind), self.share(a, b), (a, kind, b) in chosen)
            for a, kind, b in {*self.counts, *chosen}
        ]
        rows.sort(key=lambda row: (-row[4], -row[3], row[:3]))
        return pd.DataFrame(rows, columns=pd.Index(["from", "edge", "to", "share", "adjacent", "chosen"]))

    def __repr__(self) -> str:
        return f"Confidence from {len(self.graphs)} resamples\n{self.to_pandas().to_string(index=False, max_rows=40)}"


def bootstrap(data: Any, method: Method | None = None, n: int = 100, seed: int = 0) -> Confidence:
    """Runs any method on `n` resamples of the rows, drawn with replacement within each setting.

    A resample that is unusable, as when a rare category drops out, is left out with a warning.
    """
    check_counts(1, n=n)
    check_counts(seed=seed)
    if are_moments(data):
        raise ValueError("A bootstrap needs the rows, not their moments.")
    dataset = Dataset.of(data)
    discovery, graphs, errors = discover(dataset, method), [], []
    with progress("Bootstrap") as report, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the data as it is has had its warnings
        for resample in (_moments if _needs_only_moments(dataset, method) else _rows)(dataset, n, seed):
            report(f"resample {len(graphs) + len(errors) + 1} of {n}")
            try:
                graphs.append(discover(resample, method).graph)
            except ValueError as error:
                errors.append(error)
    if errors:
        message = f"{len(errors)} of {n} resamples were unusable. The first: {errors[0]}"
        if len(errors) > n / 2:
            raise ValueError(message)
        warnings.warn(message, stacklevel=2)
    return Confidence(discovery, tuple(graphs), collections.Counter(edge for graph in graphs for edge in graph.edges))


def _needs_only_moments(dataset: Dataset, method: Any) -> bool:
    plain = method is None or isinstance(method, ScoreMethod | ConstraintMethod)
    if not plain or getattr(method, "score", None) or getattr(method, "test", None):
        return False
    return all(setting.targets is not None for setting in dataset.settings) and not is_categorical(dataset)


def _moments(dataset: Dataset, n: int, seed: int) -> Iterator[Moments]:
    """Many resamples at a time, in JAX."""
    chunk = max(1, min(n, _MOST_NUMBERS // (len(dataset.settings) * len(dataset.names) ** 2)))
    generator = np.random.default_rng(seed)
    for start in range(0, n, chunk):
        batch = resampling.bootstrap(dataset, int(generator.integers(2**31)), chunk)
        for i in range(min(chunk, n - start)):
            yield Moments.assemble(batch.design, batch.counts[i], batch.means[i], batch.covariances[i])


def _rows(dataset: Dataset, n: int, seed: int) -> Iterator[list[Setting]]:
    generator = np.random.default_rng(seed)

    def resampled(setting: Setting) -> Setting:
        table = setting.table
        picks = generator.integers(len(table), size=len(table))
        return Setting({name: table[name].take(picks) for name in dataset.names}, setting.targets, setting.kind)

    return ([resampled(setting) for setting in dataset.settings] for _ in range(n))
