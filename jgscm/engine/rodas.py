"""The library's stiff step as a diffrax solver."""

from collections.abc import Callable
from typing import Any, ClassVar

import diffrax
import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from jgscm.numerics.matrices import DenseMatrices
from jgscm.numerics.rosenbrock import GAMMA, ORDER, interpolated, rodas_step


class _Quartic(diffrax.AbstractLocalInterpolation):
    t0: Any
    t1: Any
    y0: Any
    y1: Any
    bends: Any

    def evaluate(self, t0: Any, t1: Any = None, left: bool = True) -> Any:
        if t1 is not None:
            return jax.tree.map(jnp.subtract, self.evaluate(t1), self.evaluate(t0))
        length = self.t1 - self.t0
        s = (t0 - self.t0) / jnp.where(length == 0, 1, length)

        def between(y0: Any, y1: Any, *bends: Any) -> Any:
            return (y0 + interpolated(s, y1 - y0, *bends)).astype(y0.dtype)

        return jax.tree.map(between, self.y0, self.y1, *self.bends)


class Rodas(diffrax.AbstractAdaptiveSolver):
    """An L-stable Rosenbrock method of order 5 for stiff ODEs, with an error estimate and dense output of order 4.

    A step takes one Jacobian, one factorisation and no iteration. Use it wherever diffrax takes a solver.
    """

    term_structure: ClassVar = diffrax.AbstractTerm
    interpolation_cls: ClassVar[Callable[..., _Quartic]] = _Quartic  # pyright: ignore[reportIncompatibleVariableOverride]

    def order(self, terms: Any) -> int:
        return ORDER

    def init(self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any) -> None:
        return None

    def func(self, terms: Any, t0: Any, y0: Any, args: Any) -> Any:
        return terms.vf(t0, y0, args)

    def step(self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any, solver_state: None, made_jump: Any) -> Any:
        x, unflatten = ravel_pytree(y0)
        control, matrices = terms.contr(t0, t1), DenseMatrices()

        # Time is counted in steps, which serves either direction.
        def rates(x: jax.Array, fraction: Any) -> jax.Array:
            return ravel_pytree(terms.vf_prod(t0 + fraction * (t1 - t0), unflatten(x), args, control))[0]

        slopes, ageing = jax.jacfwd(rates, (0, 1))(x, jnp.zeros_like(t0))
        slopes, ageing = (jnp.where(jnp.isfinite(array), array, 0) for array in (slopes, ageing))
        factors = matrices.factor(jnp.eye(len(x), dtype=x.dtype) / GAMMA - slopes)
        step = rodas_step(rates, lambda rhs, clock: matrices.solve(factors, rhs + clock * ageing), x, 1.0)
        y1, bends = unflatten(x + step.change), list(map(unflatten, step.bends()))
        error = jnp.where(jnp.isnan(step.error), jnp.inf, step.error)
        return (
            y1,
            unflatten(error),
            {"y0": y0, "y1": y1, "bends": bends},
            None,
            diffrax.RESULTS.successful,
        )
