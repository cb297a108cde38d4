"""What the data says, and cannot say, about each parameter: from the Fisher information at the estimate."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jgscm.model.names import listing

_FLAT = 1e-11  # an eigenvalue of the information, scaled to a unit diagonal
_TOLERANCE = 1e-4
_MOST_FOR_TRIPLES = 24
_MOST_FOR_PAIRS = 200


class Estimate(NamedTuple):
    value: float
    standard_error: float


@dataclasses.dataclass(frozen=True, repr=False)
class Identifiability:
    """It holds near the estimate: another, distant point may fit as well.

    Attributes:
        unidentified: The parameters that can change, others following, with no change in the likelihood.
        flat_directions: The number of independent such changes.
        combinations: Products, ratios, sums and differences of those parameters that the data does determine.
        common_factors: Sets of parameters that can all be multiplied by one number.
        weak: Parameters on a log scale whose 95% interval spans more than a factor of 100.
        at_bounds: Parameters that ended on a bound. Other standard errors take them as known.
    """

    unidentified: tuple[str, ...]
    flat_directions: int
    combinations: Mapping[str, Estimate]
    common_factors: tuple[tuple[str, ...], ...]
    weak: tuple[str, ...] = ()
    at_bounds: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether the data identifies every parameter."""
        return not self.unidentified

    def __repr__(self) -> str:
        lines = ["The data identifies every parameter."]
        if self.unidentified:
            count, kept = self.flat_directions, len(self.unidentified) - self.flat_directions
            lines = [
                f"The data does not identify {listing(self.unidentified)}: other values fit equally well.",
                f"  Fix {count} of them, or add other experiments. It determines {kept or 'no'} "
                f"combination{'s' * (kept != 1)} of them" + ("." if not self.combinations else
                ":" if len(self.combinations) == kept else ", including:"),
            ]  # fmt: skip
            lines += [f"    {name} = {x:.6g} ± {error:.2g}" for name, (x, error) in self.combinations.items()]
            lines += [f"  A common factor on {listing(names)} changes nothing." for names in self.common_factors]
        if self.weak:
            lines.append(f"Barely determined, to no better than a factor of 10: {listing(self.weak)}.")
        if self.at_bounds:
            lines.append(f"On a bound, and so without a standard error: {listing(self.at_bounds)}.")
        return "\n".join(lines)


class Flats:
    """The directions in which an information matrix is zero.

    Attributes:
        directions: As columns.
        involved: Whether each coordinate takes part.
        kept: A largest set of coordinates whose information is regular. Holding the others changes the variance of
            nothing that is identified.
    """

    def __init__(self, information: np.ndarray) -> None:
        lengths = np.sqrt(np.maximum(information.diagonal(), 0))
        # A derivative that is only a rounding error must not be scaled up into a real one.
        self._lengths = np.maximum(lengths, min(1e-4 * lengths.max(initial=0), 1)) + 1e-150
        sizes, basis = np.linalg.eigh(information / self._lengths / self._lengths[:, None])
        self._basis = basis[:, sizes < _FLAT]
        self.directions = self._basis / self._lengths[:, None]
        self.involved = np.linalg.norm(self._basis, axis=1) > _TOLERANCE
        self.kept, rest = np.ones(len(lengths), bool), self._basis.copy()
        for _ in range(rest.shape[1]):
            pivot = np.linalg.norm(rest, axis=1).argmax()
            self.kept[pivot] = False
            rest -= np.outer(rest @ rest[pivot], rest[pivot]) / (rest[pivot] @ rest[pivot])

    def determine(self, gradient: np.ndarray) -> bool:
        """Whether a function with this gradient is constant along all of them."""
        scaled = gradient / self._lengths
        return bool(np.linalg.norm(scaled @ self._basis) < _TOLERANCE * np.linalg.norm(scaled))

    def contain(self, direction: np.ndarray) -> bool:
        scaled = direction * self._lengths
        return bool(np.linalg.norm(scaled - self._basis @ (scaled @ self._basis)) < _TOLERANCE * np.linalg.norm(scaled))

    def groups(self) -> list[np.ndarray]:
        """Sets of coordinates that are tied to one another and to no others."""
        from scipy.sparse.csgraph import connected_components

        group = connected_components(abs(self._basis @ self._basis.T) > _TOLERANCE**2, directed=False)[1]
        return [np.flatnonzero(self.involved & (group == own)) for own in np.unique(group[self.involved])]


def describe(
    flats: Flats, names: Sequence[str], values: np.ndarray, slopes: np.ndarray, covariance: np.ndarray
) -> Identifiability:
    """`slopes` are those of the values in the coordinates, and `covariance` is that of the coordinates."""
    combinations, factors = {}, []
    for group in flats.groups():
        scaling = np.zeros(len(names))
        scaling[group] = (values / slopes)[group]
        if len(group) > 1 and flats.contain(scaling):
            factors.append(tuple(names[at] for at in group))
        found, wanted = np.zeros((0, len(names))), int(flats.kept[group].sum())
        for name, value, gradient in _candidates(group, names, values):
            if len(found) == wanted:
                break
            if flats.determine(gradient := gradient * slopes):
                new = gradient - found @ gradient @ found
                if np.linalg.norm(new) > _TOLERANCE * np.linalg.norm(gradient):
                    found = np.concatenate([found, new[None] / np.linalg.norm(new)])
                    combinations[name] = Estimate(value, math.sqrt(abs(gradient @ covariance @ gradient)))
    unidentified = tuple(itertools.compress(names, flats.involved))
    return Identifiability(unidentified, flats.directions.shape[1], combinations, tuple(factors))


def _candidates(group: np.ndarray, names: Sequence[str], values: np.ndarray) -> Iterator[tuple[str, float, np.ndarray]]:
    """Simple functions of two or three parameters, with their values and gradients."""
    for size in (2, 3)[: (len(group) <= _MOST_FOR_PAIRS) + (len(group) <= _MOST_FOR_TRIPLES)]:
        for chosen, later in itertools.product(
            itertools.combinations(group, size), itertools.product((-1, 1), repeat=size - 1)
        ):
            at, signs, gradient = list(chosen), np.array([1, *later]), np.zeros(len(names))

            def written(minus: str, plus: str, at: list[int] = at, later: tuple[int, ...] = later) -> str:
                pairs = zip(at[1:], later, strict=True)
                return names[at[0]] + "".join(f" {plus if sign > 0 else minus} {names[i]}" for i, sign in pairs)

            if values[at].all():
                product = float(np.prod(values[at] ** signs))
                gradient[at] = product * signs / values[at]
                yield written("/", "*"), product, gradient.copy()
            gradient[at] = signs
            yield written("-", "+"), float(signs @ values[at]), gradient
