"""Which variables feed which, directly or through others."""

import jax
import jax.numpy as jnp

from jgscm.numerics.control import repeat_while
from jgscm.numerics.expressions import Graph, bits
from jgscm.numerics.program import Program


class Readers:
    """`supports[i]` has a bit for each of `size` variables that expression i reads."""

    def __init__(self, size: int, supports: list[int]) -> None:
        graph = Graph()
        marks = graph.inputs(size)
        self._count = Program([marks], [[graph.sum(marks[j] for j in bits(support)) for support in supports]])

    def of(self, marked: jax.Array) -> jax.Array:
        """Which expressions read a marked variable."""
        return self._count(marked)[0] > 0

    def downstream(self, marked: jax.Array, held: jax.Array) -> jax.Array:
        """For rates: the marked variables and all that they feed. Nothing feeds one that is held."""

        def spread(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            new = self.of(carry[0]) & ~carry[0] & ~held
            return carry[0] | new, jnp.any(new)

        return repeat_while(lambda carry: carry[1], spread, (marked, jnp.any(marked)))[0]
