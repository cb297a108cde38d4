"""Running statistics of a stream of numbers, in memory that grows with the logarithm of its length."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

KNOTS = 4096
"""The numbers that stand for a distribution. They crowd towards its tails."""

_BOUNDS = (1 - np.cos(np.linspace(0, np.pi, KNOTS + 1))) / 2
_SHARES, _RANKS = np.diff(_BOUNDS), (_BOUNDS[:-1] + _BOUNDS[1:]) / 2
# Two like digests put a rank just between two numbers. Taking each in turn leaves no bias.
_NUDGED_RANKS = _RANKS + _SHARES * (-1) ** np.arange(KNOTS) / 64


@dataclasses.dataclass(frozen=True)
class Digest:
    """Finite numbers in brief. All but `knots` is exact to rounding.

    Attributes:
        knots: The numbers nearest to fixed ranks.
        bins: The counts between edges that were chosen beforehand.
    """

    count: int
    mean: float
    deviation: float
    least: float
    greatest: float
    knots: np.ndarray
    bins: np.ndarray

    @classmethod
    def of(cls, numbers: np.ndarray, edges: np.ndarray) -> "Digest | None":
        ordered = np.sort(numbers)
        infinity = ordered.dtype.type(np.inf)
        known = ordered[ordered.searchsorted(-infinity, "right") : ordered.searchsorted(infinity)]
        if not known.size:
            return None
        known = known.astype(float, copy=False)
        least, greatest, middle = float(known[0]), float(known[-1]), float(known[len(known) // 2])
        knots, below = known[(_RANKS * len(known)).astype(int)], known.searchsorted(edges)
        below[-1:] = known.searchsorted(edges[-1:], "right")  # the last bin is closed, as NumPy's is
        # Centred and scaled, so that a constant has no spread and no square overflows.
        scale = max(greatest - middle, middle - least) or 1.0
        known -= middle
        known /= scale
        shift = float(known.mean())
        spread = math.sqrt(max(float(np.einsum("i,i", known, known)) / len(known) - shift**2, 0.0))
        return cls(len(known), middle + scale * shift, scale * spread, least, greatest, knots, np.diff(below))

    @classmethod
    def merged(cls, parts: Sequence["Digest"]) -> "Digest":
        if len(parts) == 1:
            return parts[0]
        count, centre = sum(part.count for part in parts), parts[0].mean
        shares = [part.count / count for part in parts]
        mean = centre + sum(share * (part.mean - centre) for share, part in zip(shares, parts, strict=True))
        spreads = [math.sqrt(s) * math.hypot(p.deviation, p.mean - mean) for s, p in zip(shares, parts, strict=True)]
        points = np.concatenate([part.knots for part in parts])
        order = points.argsort(kind="stable")
        weights = np.outer(shares, _SHARES).ravel()[order]
        knots = points[order[weights.cumsum()[:-1].searchsorted(_NUDGED_RANKS)]]
        extremes = min(part.least for part in parts), max(part.greatest for part in parts)
        return cls(count, mean, math.hypot(*spreads), *extremes, knots, np.sum([part.bins for part in parts], 0))

    def quantile(self, ranks: np.ndarray) -> np.ndarray:
        return np.interp(ranks, *self._curve)

    def histogram(self, edges: np.ndarray) -> np.ndarray:
        """Estimated counts. Equal numbers fall together into the bin that starts at them."""
        ranks, points = self._curve
        below = np.interp(np.append(np.nextafter(edges[:-1], -np.inf), edges[-1]), points, ranks)
        return np.diff(np.rint(self.count * below)).astype(np.int64)

    @property
    def _curve(self) -> tuple[np.ndarray, np.ndarray]:
        return np.r_[0, _RANKS, 1], np.r_[self.least, self.knots, self.greatest]

    def packed(self) -> np.ndarray:
        return np.r_[self.count, self.mean, self.deviation, self.least, self.greatest, self.knots, self.bins]

    @classmethod
    def unpacked(cls, numbers: np.ndarray) -> "Digest":
        mean, deviation, least, greatest = numbers[1:5].tolist()
        knots, bins = numbers[5 : 5 + KNOTS], numbers[5 + KNOTS :].astype(np.int64)
        return cls(int(numbers[0]), mean, deviation, least, greatest, knots, bins)


class Tally:
    """Digests of one stream. Only those of like size merge, so that a number is rounded to a knot only a few times."""

    def __init__(self) -> None:
        self.digests: list[Digest] = []

    def add(self, digest: Digest | None) -> None:
        if digest is None:
            return
        while self.digests and self.digests[-1].count < 2 * digest.count:
            digest = Digest.merged([self.digests.pop(), digest])
        self.digests.append(digest)

    def total(self) -> Digest | None:
        return Digest.merged(self.digests) if self.digests else None
