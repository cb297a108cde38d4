"""How the verbs serve models that bring their own algorithms."""

from typing import Any, Protocol, runtime_checkable

import jax


@runtime_checkable
class Generative(Protocol):
    """A model whose variables can be drawn directly, with nothing to solve."""

    def generate(self, key: jax.Array, n: int) -> tuple[tuple[int, ...], dict[str, Any], dict[str, Any]]:
        """The batch shape, which ends in `n`, then the variables in order and the exogenous values, of that shape."""
        ...


@runtime_checkable
class Estimable(Protocol):
    """A model that brings its own estimator."""

    def estimate(self, data: Any, free: Any, method: Any) -> Any:
        """The `Fit` that `jgscm.fit` returns for these arguments."""
        ...
