"""The inputs of single draws, as the verbs would draw them."""

from typing import Any, TypeVar

import jax
import numpy as np

from jgscm.engine.verbs import sample
from jgscm.model.base import Model
from jgscm.model.domain import real
from jgscm.model.gscm import GSCM
from jgscm.model.inputs import batch_of, batches_of, inputs_of, unbatched, with_inputs
from jgscm.model.names import listing
from jgscm.model.values import is_random

M = TypeVar("M", bound=Model)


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
    domains, batch, inputs = model.signature.domains, batch_of(model), inputs_of(model)
    whole = {name: np.broadcast_to(inputs[name], batch + domains[name].shape) for name in batches_of(model)}
    return with_inputs(model, {name: values[index] for name, values in whole.items()})


def single(model: M, exogenous: Any, verb: str) -> M:
    """The model with `exogenous` set, if it is then one concrete draw."""
    model = model if exogenous is None else model.with_exogenous(exogenous)
    unbatched(model, verb)
    if random := [name for name, value in inputs_of(model).items() if is_random(value)]:
        raise ValueError(f"`{verb}` needs numbers, but got distributions for {listing(random)}. Give values for them.")
    return model
