"""`solve` and `sample`."""

import functools
from collections.abc import Iterable
from typing import Any

import jax
import jax.core

from jgscm.engine.draws import checked_count, checked_key
from jgscm.engine.eager import as_jax, solve_eagerly
from jgscm.engine.generated import generated
from jgscm.engine.inputs import Inputs, chosen_outputs
from jgscm.engine.options import Options
from jgscm.engine.results import Solution
from jgscm.engine.solver import solver_for
from jgscm.engine.status import STABLE
from jgscm.engine.traced import solve_traced
from jgscm.model.backed import Backed
from jgscm.model.base import Model
from jgscm.model.protocols import Generative
from jgscm.model.values import Assignments

_DEFAULTS = Options()


def solve(
    model: Model,
    exogenous: Assignments | None = None,
    *,
    outputs: Iterable[str] | None = None,
    options: Options = _DEFAULTS,
) -> Solution:
    """Where the model settles: the solution of its active constraints, or the limit of its trajectory.

    It works under `jax.jit`, `jax.vmap` and JAX's derivatives.

    Args:
        model: A model whose exogenous values, as far as it reads them, are numbers.
        exogenous: Values in place of the model's own. Extra leading axes broadcast to a batch, with those of doses.
        outputs: The variables to keep. The default is all.
        options: How hard to try.

    Raises:
        ValueError: For unknown names, and for concrete values that are NaN, outside their domain or of shapes that
            do not match. A traced value of that kind makes its own draw `INVALID`.

    Example:
        >>> from jgscm import ODE
        >>> decay = ODE(lambda v: {"x": v.k - v.x}, initial={"x": 0.0}, exogenous={"k": 2.0})
        >>> solve(decay, {"k": [1.0, 3.0]}).values["x"].tolist()
        [1.0, 3.0]
    """
    if not isinstance(model, Model) and hasattr(model, "to_scm"):
        model = model.to_scm()
    if isinstance(model, Backed):
        model = model if exogenous is None else model.with_exogenous(exogenous)
        return model.solution(functools.partial(solve, exogenous=exogenous, options=options), outputs)
    return _solution(Inputs(model, exogenous, "solve"), outputs, options)


def sample(
    model: Model | Generative, key: Any, n: int, *, outputs: Iterable[str] | None = None, options: Options = _DEFAULTS
) -> Solution:
    """Solves the model for `n` random draws of its exogenous variables and doses.

    The draws are the last axis of the result, so an array of doses gives the shape (doses, n). A draw's random numbers
    depend only on the key, the exogenous name and the draw's index, so draws stay paired across interventions.

    Args:
        model: Any model.
        key: A JAX key, or a whole number as a seed.
        n: The number of draws.
        outputs: The variables to keep. The default is all.
        options: How hard to try.

    Raises:
        MemoryError: Before any work, if the result cannot fit. `summarize` and `write_draws` stream such draws.
    """
    n = checked_count(n)
    if isinstance(model, Backed):
        return model.solution(functools.partial(sample, key=key, n=n, options=options), outputs)
    if isinstance(model, Generative):
        return generated(model, checked_key(key), n, outputs)
    return _solution(Inputs(model, None, "sample", checked_key(key), n), outputs, options)


def _solution(inputs: Inputs, outputs: Iterable[str] | None, options: Options) -> Solution:
    names = chosen_outputs(inputs.model.signature, outputs)
    inputs.check_room(columns := inputs.columns(names))
    solver, is_ode = solver_for(inputs.system, options), inputs.system.is_ode
    if inputs.is_traced:
        values, status, traits, drawn = solve_traced(inputs, solver, columns, options.devices)
        stable = (traits & STABLE) > 0
    else:
        with jax.core.eval_context():
            values, status, traits, drawn = solve_eagerly(inputs, solver, columns, options.devices)
            values, status, stable = as_jax((values, status, (traits & STABLE) > 0), inputs.batch)
    named = dict(zip(names, values, strict=True))
    exogenous, signature = inputs.exogenous(drawn), inputs.model.signature
    return Solution.of(status, named, exogenous, signature, stable if is_ode else None, inputs.passed)
