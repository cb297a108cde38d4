"""A model's exogenous values and doses, taken together."""

from collections.abc import Mapping
from typing import Any, TypeVar

import jax
import numpy as np

from jgscm.model.base import Model
from jgscm.model.values import Shape, Unchecked, batch_shape, is_traced

M = TypeVar("M", bound=Model)


def as_model(model: Any, verb: str) -> Model:
    """A model with equations. A learned one gives its SCM."""
    if isinstance(model, Model):
        return model
    if not hasattr(model, "to_scm"):
        raise TypeError(f"`{verb}` takes a model, such as a GSCM, an SCM or an ODE, but got {model!r}.")
    return model.to_scm()


def inputs_of(model: Model) -> dict[str, Any]:
    """The exogenous values, then the doses."""
    return {**model.exogenous, **model.interventions}


def with_inputs(model: M, values: Mapping[str, Any]) -> M:
    """The model with these doses and exogenous values. A bad number makes its own draw `INVALID`."""
    variables, given = model.signature.variable_domains, {name: Unchecked(value) for name, value in values.items()}
    doses = {name: given.pop(name) for name in values if name in variables}
    return model.do(doses).with_exogenous(given)


def batches_of(model: Model) -> dict[str, Shape]:
    """The batch axes of each input that has any."""
    domains = model.signature.domains
    batches = {name: batch_shape(name, value, domains[name].shape) for name, value in inputs_of(model).items()}
    return {name: batch for name, batch in batches.items() if batch}


def batch_of(model: Model) -> Shape:
    return np.broadcast_shapes(*set(batches_of(model).values()))


def check_concrete(numbers: Any, verb: str) -> None:
    if any(map(is_traced, jax.tree.leaves(numbers))):
        raise ValueError(
            f"`{verb}` needs concrete numbers, so it cannot run under jit, vmap or grad. Inside those, call "
            "jgscm.solve itself."
        )


def unbatched(model: Any, verb: str) -> Model:
    """`as_model`, if its numbers are concrete and make no batch."""
    model = as_model(model, verb)
    check_concrete(model, verb)
    for name, batch in batches_of(model).items():
        raise ValueError(f"`{verb}` takes one model, but {name!r} has a batch of values, of shape {batch}.")
    return model
