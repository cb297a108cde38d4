"""`screen`: many interventions on different targets."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgscm.engine.draws import checked_count
from jgscm.engine.options import Options
from jgscm.engine.results import Solution
from jgscm.engine.verbs import sample
from jgscm.model.ode import ODE
from jgscm.model.scm import SCM
from jgscm.model.values import Assignments, batch_shape, is_random, is_traced

_DEFAULTS = Options()
_DRAWS_THAT_REPAY_COMPILING = 250_000


def screen(
    model: Any,
    interventions: Iterable[Assignments],
    key: Any,
    n: int,
    *,
    outputs: Iterable[str] | None = None,
    options: Options = _DEFAULTS,
) -> Solution:
    """`sample(model.do(intervention), key, n)` for each intervention, along a new first axis.

    An ODE or an SCM without cycles is compiled once, with the target as an input. A target gets a solver of its own if
    it has so many draws that this pays, or a random dose. Constraints get one for each target, since their closed forms
    and their proofs of uniqueness belong to it.

    Args:
        model: Any model.
        interventions: Each maps names to doses, as for `do`. An empty one leaves the model as it is.
        key: A JAX key, or a whole number as a seed. All interventions share their random numbers.
        n: The number of draws for each.
        outputs: The variables to keep. The default is all.
        options: How hard to try.

    Example:
        >>> pair = ODE(lambda v: {"x": 1 - v.x, "y": v.x - v.y}, initial={"x": 0.0, "y": 0.0})
        >>> screen(pair, [{}, {"x": 2.0}, {"y": 3.0}], 0, 1).values["y"].tolist()
        [[1.0], [2.0], [3.0]]
    """
    listed = [] if isinstance(interventions, Mapping | str) else list(interventions)
    if not listed or not all(isinstance(doses, Mapping) for doses in listed):
        raise ValueError("`interventions` must be a list of one or more mappings, such as [{'S': 1.0}, {'E': 0.0}].")
    n, models = checked_count(n), [model.do(doses) for doses in listed]
    outputs = outputs if outputs is None or isinstance(outputs, str) else list(outputs)
    together = _worth_masking(model, models, n)
    parts = [
        _stacked(sample(models[i], key, n, outputs=outputs, options=options))
        for i in range(len(models))
        if i not in together
    ]
    if together:
        parts.append(sample(_masked(model, list(together.values())), key, n, outputs=outputs, options=options))
    if len(shapes := {part.status.shape[1:] for part in parts}) > 1:
        raise ValueError(f"The interventions give results of different shapes, {sorted(shapes)}. Give single doses.")
    order = np.argsort([*(i for i in range(len(models)) if i not in together), *together])
    fields = [(part.status, part._values, part.stable) for part in parts]
    status, values, stable = (
        fields[0] if len(parts) == 1 else jax.tree.map(lambda *same: jnp.concatenate(same)[order], *fields)
    )
    signature = getattr(model, "signature", parts[0].signature)
    exogenous = {name: value for name, value in parts[0]._exogenous.items() if name in signature.exogenous_domains}
    return Solution(status, values, exogenous, signature, stable)


def _stacked(solution: Solution) -> Solution:
    return jax.tree.map(lambda array: array[None], solution)


def _worth_masking(model: Any, models: Sequence[Any], n: int) -> dict[int, dict[str, Any]]:
    """The new doses of the interventions that one solver should serve, by position."""
    if not (isinstance(model, ODE) or (isinstance(model, SCM) and model.order)):
        return {}
    held, found = model.interventions, {}
    for position, intervened in enumerate(models):
        doses = {name: dose for name, dose in intervened.interventions.items() if dose is not held.get(name)}
        if not any(
            name in held or is_random(d) or batch_shape(name, d, model.shape(name)) for name, d in doses.items()
        ):
            found[position] = doses
    uses = collections.Counter(map(frozenset, found.values()))
    rare = {target for target, count in uses.items() if count * n < _DRAWS_THAT_REPAY_COMPILING}
    return {position: doses for position, doses in found.items() if frozenset(doses) in rare} if len(rare) > 1 else {}


def _masked(model: ODE | SCM, settings: list[dict[str, Any]]) -> ODE | SCM:
    domains = model.signature.exogenous_domains | model.signature.variable_domains
    given = {**model.exogenous, **model.interventions}
    axes = (1,) * max((len(batch_shape(name, value, domains[name].shape)) for name, value in given.items()), default=0)
    switches = {}
    for name in (name for name in model.variables if any(name in doses for doses in settings)):
        present = [doses[name] for doses in settings if name in doses]
        xp, shape = jnp if any(map(is_traced, present)) else np, model.shape(name)
        spare = model.signature.variable_domains[name].example
        stacked = xp.stack([xp.broadcast_to(doses.get(name, spare), shape) for doses in settings])
        is_held = np.array([name in doses for doses in settings], float)
        switches[name] = is_held.reshape(-1, *axes), stacked.reshape(-1, *axes, *shape)
    return model.do_where(switches)
