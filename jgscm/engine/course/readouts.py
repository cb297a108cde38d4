"""The peak and the area of each value, gathered step by step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jgscm.numerics.control import choose

Array = jax.Array


class Readouts(NamedTuple):
    peak: Array
    peak_time: Array
    area: Array

    @classmethod
    def of(cls, values: Array) -> "Readouts":
        return cls(values, jnp.zeros_like(values), jnp.zeros_like(values))

    def extended(self, values: Callable[[Any], Array], last: Array, start: Array, h: Array) -> tuple["Readouts", Array]:
        """The readouts after a step, and their relative error in it.

        Args:
            values: The values after a share of the step.
            last: The values after the events at its end.
        """
        a, b, c, d, e = samples = [values(share) for share in (0.0, 0.25, 0.5, 0.75, 1.0)]
        top, share = _highest(samples)
        best = choose(top > self.peak, (top, start + share * h), (self.peak, self.peak_time))
        best = choose(last > best[0], (last, start + h + jnp.zeros_like(last)), best)
        area = self.area + h * (7 * (a + e) + 32 * (b + d) + 12 * c) / 90  # Boole's rule
        scale = sum(map(abs, samples)) + abs(best[0]) + abs(area) / (start + h)
        error = abs(a + e - 4 * (b + d) + 6 * c) / scale
        # A value that jumps within the step cannot be resolved, and need not be once the step is short.
        return Readouts(*best, area), jnp.max(jnp.where(error < jnp.inf, error, 0.0)) * (h / (start + h)) / 30


def _highest(samples: list[Array]) -> tuple[Array, Array]:
    """The top of the quartic through five even samples, and how far along it lies."""
    a, b, c, d, e = samples
    top, at = a, jnp.full_like(a, -2.0)
    for place, sample in enumerate(samples[1:], -1):
        top, at = choose(sample > top, (sample, jnp.full_like(a, place)), (top, at))
    first, second = (a - e - 8 * (b - d)) / 12, (16 * (b + d) - a - e - 30 * c) / 24
    third, fourth = (e - a + 2 * (b - d)) / 12, (a + e - 4 * (b + d) + 6 * c) / 24
    u = at
    for _ in range(3):
        slope, bend = (
            first + u * (2 * second + u * (3 * third + 4 * u * fourth)),
            2 * second + u * (6 * third + 12 * u * fourth),
        )
        u -= jnp.where(bend < 0, slope, 0.0) / jnp.where(bend < 0, bend, 1.0)
        u = jnp.where(abs(u) > 2, at, u)
    refined = c + u * (first + u * (second + u * (third + u * fourth)))
    is_smooth = 72 * abs(fourth) < sum(top - sample for sample in samples) / 4  # a quartic overshoots a jump
    top, at = choose(is_smooth & (refined > top), (refined, u), (top, at))
    return top, (at + 2) / 4
