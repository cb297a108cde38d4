"""What is kept of draws that are streamed."""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jgscm.engine.resources import TooLargeError, free_host_memory, gigabytes
from jgscm.engine.results import Solution, statistics_table, verdict_line
from jgscm.engine.status import Status
from jgscm.engine.tally import KNOTS, Digest, Tally
from jgscm.model.names import Named, element_names

if TYPE_CHECKING:
    import pandas as pd

_NO_EDGES = np.zeros(0)


class Summary:
    """Statistics over the draws, as NumPy arrays whose axes are those of the doses and then the variable's own.

    They count the draws that give a variable a finite value, and are NaN if there is none. Quantiles are estimates,
    off by less than 0.1% in rank. The rest is exact to rounding.

    Attributes:
        n: The number of draws for each dose.
        verdicts: The number of draws with each `Status`, along the last axis.
    """

    def __init__(self, probe: Solution, bins: Mapping[str, Any] | None = None) -> None:
        """No draws yet, of the kind of `probe`."""
        self.signature, self.n, settings = probe.signature, 0, probe.status.shape[:-1]
        self.verdicts = np.zeros((*settings, len(Status)), np.int64)
        self._shapes = {name: settings + self.signature.variable_domains[name].shape for name in probe.values}
        if bins is not None and not isinstance(bins, Mapping):
            raise ValueError(f"`bins` must map names to edges, as in {{'S': [0, 1, 2]}}, but is {bins!r}.")
        self._edges = {self._id(name): _checked_edges(edges) for name, edges in (bins or {}).items()}
        self._tallies: dict[tuple[str, int], Tally] = {}
        self._totals: dict[str, list[Digest | None]] = {}

    @property
    def mean(self) -> Mapping[str, np.ndarray]:
        return self._each(lambda digest: digest.mean)

    @property
    def variance(self) -> Mapping[str, np.ndarray]:
        """The mean square deviation, as `numpy.var` gives it."""
        return self._each(lambda digest: digest.deviation * digest.deviation)

    @property
    def std(self) -> Mapping[str, np.ndarray]:
        return self._each(lambda digest: digest.deviation)

    @property
    def min(self) -> Mapping[str, np.ndarray]:
        return self._each(lambda digest: digest.least)

    @property
    def max(self) -> Mapping[str, np.ndarray]:
        return self._each(lambda digest: digest.greatest)

    @property
    def missing(self) -> Mapping[str, np.ndarray]:
        """The number of draws that give each variable no finite value."""
        return self._each(lambda digest: self.n - digest.count, self.n)

    def quantile(self, q: Any) -> Mapping[str, np.ndarray]:
        """The quantiles at `q`, whose axes come first."""
        ranks = np.asarray(q, float)
        if not np.all((ranks >= 0) & (ranks <= 1)):
            raise ValueError(f"A quantile must lie between 0 and 1, but got {q!r}.")
        return self._each(lambda digest: digest.quantile(ranks), np.full(ranks.shape, np.nan))

    def histogram(self, name: str, bins: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """The counts, with the bins as their last axis, and the edges.

        Args:
            name: A variable.
            bins: Edges, or a number of even bins from the least value to the greatest. Their counts are estimated from
                the quantiles. The default is the edges that `summarize` was given, whose counts are exact, or else 50.
        """
        name = self._id(name)
        digests, is_exact = self._digests(name), bins is None and name in self._edges
        if is_exact or (bins is not None and np.ndim(bins)):
            edges = self._edges[name] if is_exact else _checked_edges(bins)
        else:
            extremes = [x for digest in digests if digest for x in (digest.least, digest.greatest)]
            edges = np.histogram_bin_edges(extremes, 50 if bins is None else bins)
        counts = np.zeros((len(digests), len(edges) - 1), np.int64)
        for at, digest in enumerate(digests):
            if digest:
                counts[at] = digest.bins if is_exact else digest.histogram(edges)
        return counts.reshape(*self._shapes[name], len(edges) - 1), edges

    def counts(self) -> dict[Status, int]:
        """The number of draws with each verdict that occurs."""
        counts = self.verdicts.reshape(-1, len(Status)).sum(axis=0)
        return {status: int(counts[status]) for status in Status if counts[status]}

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each variable, and for each dose if there are several."""
        import pandas as pd

        titles = ["mean", "sd", "min", "5%", "median", "95%", "max", "missing"]
        rows = {
            (setting, label): [*_figures(digest, 0, 0.05, 0.5, 0.95, 1), self.n - (digest.count if digest else 0)]
            for label, digests in self._elements().items()
            for setting, digest in enumerate(digests)
        }
        index = pd.MultiIndex.from_tuples(list(rows), names=["setting", "variable"])
        frame = pd.DataFrame(list(rows.values()), index, titles).sort_index(level=0, sort_remaining=False)
        return frame if self.verdicts.ndim > 1 else frame.droplevel(0)

    def __repr__(self) -> str:
        def figures(digests: list[Digest | None]) -> tuple[list[float], int]:
            known = [digest for digest in digests if digest]
            missing = self.n * len(digests) - sum(digest.count for digest in known)
            return _figures(Digest.merged(known) if known else None, 0.05, 0.5, 0.95), missing

        heading = verdict_line("Summary", (*self.verdicts.shape[:-1], self.n), self.counts())
        return statistics_table(heading, self._elements(), figures)

    def check_room(self, n: int, chunk: int) -> None:
        """Refuses to summarise `n` draws in chunks of `chunk` if even the summary cannot fit."""
        streams = sum(map(math.prod, self._shapes.values()))
        needed = streams * 8 * KNOTS * (1 + (n // chunk).bit_length())
        if needed > (free := free_host_memory()):
            raise TooLargeError(
                f"A summary of {streams:,} combinations of dose and variable needs {gigabytes(needed)}, but "
                f"{gigabytes(free)} of memory is free.",
                "Keep fewer variables with outputs=[...], or take fewer doses.",
            )

    def add(self, solution: Solution) -> None:
        """Takes in further draws."""
        status = np.asarray(solution.status)
        for verdict in range(status.max(initial=0) + 1):
            self.verdicts[..., verdict] += np.count_nonzero(status == verdict, axis=-1)
        for name, array in solution.values.items():
            array = np.asarray(array, None if array.dtype.kind == "f" else float)
            streams = np.moveaxis(array, status.ndim - 1, -1).reshape(math.prod(self._shapes[name]), status.shape[-1])
            for at, numbers in enumerate(streams):
                self._tally(name, at).add(Digest.of(numbers, self._edges.get(name, _NO_EDGES)))
        self.n += status.shape[-1]

    def state(self) -> dict[str, np.ndarray]:
        """Arrays from which `add_state` takes in these draws."""
        state = {"n": np.array(self.n), "verdicts": self.verdicts}
        for position, name in enumerate(self._shapes):
            streams = range(math.prod(self._shapes[name]))
            rows = [np.r_[at, digest.packed()] for at in streams for digest in self._tally(name, at).digests]
            state[f"digests{position}"] = np.array(rows)
        return state

    def add_state(self, state: Mapping[str, np.ndarray]) -> None:
        self.n += int(state["n"])
        self.verdicts += state["verdicts"]
        for position, name in enumerate(self._shapes):
            for row in state[f"digests{position}"]:
                self._tally(name, int(row[0])).add(Digest.unpacked(row[1:]))

    def _tally(self, name: str, at: int) -> Tally:
        self._totals.pop(name, None)
        return self._tallies.setdefault((name, at), Tally())

    def _digests(self, name: str) -> list[Digest | None]:
        if name not in self._totals:
            self._totals[name] = [self._tally(name, at).total() for at in range(math.prod(self._shapes[name]))]
        return self._totals[name]

    def _elements(self) -> dict[str, list[Digest | None]]:
        """The digest of each element of each variable, in each setting."""
        elements = {}
        for name in self._shapes:
            labels = element_names(name, self.signature.variable_domains[name].shape)
            elements |= {label: self._digests(name)[at :: len(labels)] for at, label in enumerate(labels)}
        return elements

    def _each(self, figure: Callable[[Digest], Any], absent: Any = np.nan) -> Mapping[str, np.ndarray]:
        names, found = list(self._shapes), {}

        def read(position: int) -> np.ndarray:
            if (name := names[position]) not in found:
                figures = np.array([figure(digest) if digest else absent for digest in self._digests(name)])
                found[name] = np.moveaxis(figures, 0, -1).reshape(np.shape(absent) + self._shapes[name])[()]
            return found[name]

        return Named("variables in this summary", names, self.signature.aliases, read)

    def _id(self, name: str) -> str:
        known = {name: self.signature.variable_domains[name] for name in self._shapes}
        return self.signature.resolve(name, known, "Cannot count", "variables in this summary")


def _figures(digest: Digest | None, *ranks: float) -> list[float]:
    return [digest.mean, digest.deviation, *digest.quantile(np.array(ranks))] if digest else [np.nan] * (2 + len(ranks))


def _checked_edges(given: Any) -> np.ndarray:
    edges = np.array(given, float)
    if edges.ndim != 1 or len(edges) < 2 or not np.all(np.diff(edges) > 0):
        raise ValueError(f"The edges of a histogram must be two or more increasing numbers, but are {given!r}.")
    return edges
