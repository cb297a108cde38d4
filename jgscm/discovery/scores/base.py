"""What searches ask of a score."""

import abc
import functools
from collections.abc import Sequence

import numpy as np

from jgscm.discovery.independence.base import Tests, ranked
from jgscm.gaussian.moments import Design
from jgscm.graph.pattern import members


class LocalScore(abc.ABC):
    """A score on one data set: a sum of one term for each variable and its parents, larger being better.

    Variables are positions in `design.names`. Equivalent DAGs must score alike.

    Attributes:
        counts: The number of rows in each setting.
        most_for_exact: The number of variables up to which `table` is affordable.
        compiled: The address of a C function that does the work of `toggles`, and its context: see `call_compiled`.
    """

    design: Design
    counts: Sequence[float]
    most_for_exact: int = 14
    compiled: tuple[int, np.ndarray] | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.design.names

    @functools.cached_property
    def rows(self) -> float:
        return float(sum(self.counts))

    @property
    def tolerance(self) -> float:
        """Smaller differences between scores are taken for rounding."""
        return 1e-7 + 1e-11 * self.rows

    @abc.abstractmethod
    def local(self, node: int, parents: Sequence[int]) -> float: ...

    def toggles(self, node: int, parents: Sequence[int]) -> np.ndarray:
        """For each variable, the change in `local` if it joins the parents or leaves them. It is 0 for `node`."""
        own = set(parents)
        changed = (own ^ ({other} - {node}) for other in range(len(self.names)))
        return np.array([self.local(node, sorted(family)) for family in changed]) - self.local(node, parents)

    def table(self, node: int) -> np.ndarray:
        """`local` for the parents in each bit mask. The bit of `node` must be ignored by the caller."""
        masks = range(2 ** len(self.names))
        return np.array([-np.inf if mask >> node & 1 else self.local(node, members(mask)) for mask in masks])

    def total(self, parents: Sequence[Sequence[int]]) -> float:
        return float(sum(self.local(node, own) for node, own in enumerate(parents)))

    def first_orders(self) -> list[np.ndarray]:
        """Where a search over orders may start, whatever the order of the columns: the most connected come first."""
        gains = np.array([self.toggles(node, []).clip(0).sum() for node in range(len(self.names))])
        return [ranked(self.names, gains)]

    def tests(self) -> Tests | None:
        """The tests that go with this score, if there are any."""
        return None


def with_node(values: np.ndarray, node: int) -> np.ndarray:
    """From a value for each bit mask, the change on adding `node`, and −∞ where the mask has it already."""
    halves = values.reshape(-1, 2, 2**node)
    changes = np.full_like(halves, -np.inf)
    np.subtract(halves[:, 1], halves[:, 0], out=changes[:, 0])
    return changes.ravel()
