"""Average effects and dose–response curves, from draws that are paired across interventions."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jgscm.engine.options import Options
from jgscm.engine.results import Solution
from jgscm.engine.verbs import sample
from jgscm.model.names import Named, indexed, listing
from jgscm.model.values import is_random, is_traced

_DEFAULTS = Options()
_MOST_SHOWN = 24


class Effect(eqx.Module):
    """Two samples on common random numbers. Each summary has the batch axes of the doses, without that of the draws.

    Averages are over solved draws only, so they describe the whole population only where `unsolved` is zero.
    """

    treated: Solution
    control: Solution

    @property
    def mean(self) -> Mapping[str, jax.Array]:
        """Each variable's mean under treatment, over the draws that are solved there."""
        return self._summary(0, paired=False)

    @property
    def mean_error(self) -> Mapping[str, jax.Array]:
        """The Monte Carlo standard error of `mean`."""
        return self._summary(1, paired=False)

    @property
    def effect(self) -> Mapping[str, jax.Array]:
        """The mean of treated minus control, over the draws that are solved in both."""
        return self._summary(0, paired=True)

    @property
    def standard_error(self) -> Mapping[str, jax.Array]:
        """The Monte Carlo standard error of `effect`."""
        return self._summary(1, paired=True)

    @property
    def pairs(self) -> jax.Array:
        """The number of draws that are solved in both."""
        return jnp.sum(self.treated.ok & self.control.ok, axis=-1)

    @property
    def unsolved(self) -> jax.Array:
        """The number of draws that are not solved under treatment."""
        return jnp.sum(~self.treated.ok, axis=-1)

    @property
    def changed(self) -> jax.Array:
        """The number of draws whose verdict the treatment changes."""
        return jnp.sum(self.treated.status != self.control.status, axis=-1)

    def _summary(self, part: int, paired: bool) -> Mapping[str, jax.Array]:
        after, before = self.treated.values, self.control.values
        names, ok = [name for name in after if name in before], self.treated.ok & (self.control.ok if paired else True)

        def read(position: int) -> jax.Array:
            name = names[position]
            values = after[name] - before[name] if paired else after[name]
            own = after[name].ndim - self.treated.status.ndim
            return _mean_and_error(values, ok[(..., *[None] * own)], -1 - own)[part]

        return Named("variables in this result", names, self.treated.signature.aliases, read)

    def __repr__(self) -> str:
        n = self.treated.status.shape[-1]
        if any(map(is_traced, jax.tree.leaves(self))):
            return f"Effect on {n:,} paired draws, traced"
        lines, batch = [], self.changed.shape
        counts = np.broadcast_arrays(self.unsolved, jnp.sum(~self.control.ok, axis=-1), self.changed)
        effects, errors = self.effect, self.standard_error
        columns = {name: np.asarray([effects[name], errors[name]]) for name in list(effects)[:_MOST_SHOWN]}
        unshown = len(effects) - len(columns)
        for at in np.ndindex(batch):
            treated, control, changed = (int(count[at]) for count in counts)
            lines.append(
                f"{indexed('Effect', at)} on {n:,} paired draws: {treated:,} unsolved under treatment, {control:,} "
                f"in the control, {changed:,} changed their verdict"
            )
            for name, both in columns.items():
                for index in list(np.ndindex(both.shape[1 + len(batch) :]))[:_MOST_SHOWN]:
                    effect, error = both[(slice(None), *at, *index)]
                    lines.append(f"  {indexed(name, index)}  {effect:+.5g} ± {error:.2g}")
            lines += [f"  ... and {unshown} more"] * bool(unshown)
        return "\n".join(lines)


def average_effect(
    treated: Any, control: Any, key: Any, n: int, *, outputs: Iterable[str] | None = None, options: Options = _DEFAULTS
) -> Effect:
    """Compares two versions of a model, such as `model.do(S=2.0)` and `model`, on the same `n` draws.

    Any kind of intervention will do. It works under `jax.jit`, `jax.vmap` and JAX's derivatives.

    Example:
        >>> from jgscm import SCM
        >>> import numpyro.distributions as dist
        >>> line = SCM({"X": lambda v: v.U, "Y": lambda v: 4 * v.X + v.U}, {"U": dist.Normal()})
        >>> round(float(average_effect(line.do(X=1.0), line.do(X=0.0), 0, 100).effect["Y"]), 3)
        4.0
    """
    outputs = outputs if outputs is None or isinstance(outputs, str) else list(outputs)
    after, before = (sample(model, key, n, outputs=outputs, options=options) for model in (treated, control))
    if not after.values.keys() & before.values.keys():
        raise ValueError(
            f"The models share no variable: one has {listing(after.values)}, the other {listing(before.values)}."
        )
    try:
        np.broadcast_shapes(after.status.shape, before.status.shape)
    except ValueError:
        shapes = f"{after.status.shape[:-1]} and {before.status.shape[:-1]}"
        raise ValueError(f"The doses of the two models have shapes {shapes}, which do not match.") from None
    return Effect(after, before)


def dose_response(
    model: Any,
    variable: str,
    doses: Any,
    key: Any,
    n: int,
    *,
    outputs: Iterable[str] | None = None,
    options: Options = _DEFAULTS,
) -> Effect:
    """The mean of each variable at each dose, and its change from the model as it is, on the same `n` draws.

    `variable` is held at each dose, or set to it if it is exogenous. `jgscm.plot.dose_response(result.treated, doses)`
    draws the curve.
    """
    if is_random(doses):
        raise ValueError(
            "`doses` must be numbers. For a random dose, use average_effect(model.do(...), model, key, n)."
        )
    is_exogenous = variable in getattr(model, "exogenous", ())
    treated = model.with_exogenous({variable: doses}) if is_exogenous else model.do({variable: doses})
    return average_effect(treated, model, key, n, outputs=outputs, options=options)


@functools.partial(jax.jit, static_argnames="axis")
def _mean_and_error(values: jax.Array, ok: jax.Array, axis: int) -> tuple[jax.Array, jax.Array]:
    count, values = jnp.sum(ok, axis), jnp.where(ok, values, 0.0)
    mean = jnp.sum(values, axis) / jnp.maximum(count, 1)
    deviations = jnp.where(ok, values - jnp.expand_dims(mean, axis), 0.0)
    # Squares of tiny or huge quantities would leave single precision.
    unit = jax.lax.stop_gradient(jnp.max(abs(deviations), axis, initial=0.0))
    squares = jnp.sum((deviations / jnp.expand_dims(jnp.where(unit > 0, unit, 1.0), axis)) ** 2, axis)
    error = unit * jnp.sqrt(jnp.where(unit > 0, squares, 1.0) / jnp.maximum(count, 1) / jnp.maximum(count - 1, 1))
    return jnp.where(count > 0, mean, jnp.nan), jnp.where(count > 1, error, jnp.nan)
