"""The inputs of single draws, as the verbs would draw them."""

from typing import Any, TypeVar

import jax
import numpy as np

from jgscm.engine.verbs import sample
from jgscm.model.base import Model
from jgscm.model.domain import real
from jgscm.model.gscm import GSCM
from jgscm.model.names import listing
from jgscm.model.values import batch_shape, is_random, is_traced

M = TypeVar("M", bound=Model)


def inputs_of(model: Model) -> dict[str, Any]:
    return {**model.exogenous, **model.interventions}


def with_inputs(model: M, values: dict[str, Any]) -> M:
    """The model with other exogenous values and doses. Like drawn ones, they may lie outside their domains."""
    exogenous = tuple(map(values.get, model.signature.exogenous_domains, model._exogenous))
    doses = {name: values.get(name, dose) for name, dose in model.interventions.items()}
    return model._replace("_exogenous", exogenous)._replace("_doses", doses)


def batch_of(model: Model) -> tuple[int, ...]:
    shapes = model.signature.exogenous_domains | model.signature.variable_domains
    return np.broadcast_shapes(*(batch_shape(name, x, shapes[name].shape) for name, x in inputs_of(model).items()))


def drawn(model: Model, key: Any, n: int) -> dict[str, np.ndarray]:
    """The exogenous values and doses of `sample(model, key, n)`, in double precision and without solving."""
    domains = {name: real.array(*domain.shape) for name, domain in model.signature.variables}
    held = list(model.interventions)
    blank = GSCM(domains, {}).with_inputs_of(model).do({name: 0.0 for name in domains if name not in held})
    with jax.enable_x64(True):
        solution = sample(blank, key, n, outputs=held)
        return {name: np.asarray(value) for name, value in {**solution.exogenous, **solution.values}.items()}


def one_draw(model: M, index: tuple[int, ...]) -> M:
    """The model at one place of its batch."""
    shapes, batch = model.signature.exogenous_domains | model.signature.variable_domains, batch_of(model)
    varying = {name: x for name, x in inputs_of(model).items() if batch_shape(name, x, shapes[name].shape)}
    return with_inputs(model, {n: np.broadcast_to(x, batch + shapes[n].shape)[index] for n, x in varying.items()})


def single(model: M, exogenous: Any, verb: str) -> M:
    """The model with `exogenous` set, if it is then one concrete draw."""
    model = model if exogenous is None else model.with_exogenous(exogenous)
    check_concrete(model, verb)
    if random := [name for name, value in inputs_of(model).items() if is_random(value)]:
        raise ValueError(f"`{verb}` needs numbers, but got distributions for {listing(random)}. Give values for them.")
    if batch := batch_of(model):
        raise ValueError(f"`{verb}` takes one draw, but the values make a batch of shape {batch}. Give single values.")
    return model


def check_concrete(model: Model, verb: str) -> None:
    if any(map(is_traced, jax.tree.leaves(model))):
        raise ValueError(f"`{verb}` needs concrete numbers, so it cannot run under jax.jit, jax.vmap or jax.grad.")
