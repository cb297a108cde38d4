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
        best = self.peak, self.peak_time
        for quarter, (left, middle, right) in enumerate([(a, b, c), (b, c, d), (c, d, e)], 1):
            bend = 2 * middle - left - right
            offset = jnp.where(bend > 0, (right - left) / (2 * jnp.where(bend > 0, bend, 1.0)), 1.0)
            offset = jnp.where(abs(offset) < 1, offset, 0.0)
            top = middle + offset * (right - left) / 2 - offset * offset * bend / 2
            best = choose(top > best[0], (top, start + (quarter + offset) * h / 4), best)
        for value in (e, last):
            best = choose(value > best[0], (value, start + h + jnp.zeros_like(value)), best)
        area = self.area + h * (7 * (a + e) + 32 * (b + d) + 12 * c) / 90  # Boole's rule
        scale = sum(map(abs, samples)) + abs(best[0]) + abs(area) / (start + h)
        error = abs(a + e - 4 * (b + d) + 6 * c) / scale
        # A value that jumps within the step cannot be resolved, and need not be once the step is short.
        return Readouts(*best, area), jnp.max(jnp.where(error < jnp.inf, error, 0.0)) * (h / (start + h)) / 30
