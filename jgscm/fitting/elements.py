"""A model's named arrays as flat vectors of labelled numbers."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from jgscm.model.base import Model
from jgscm.model.domain import Domain
from jgscm.model.values import Shape, Unchecked, batch_shape, is_random
from jgscm.structure.system import split

M = TypeVar("M", bound=Model)


def domains(model: Model) -> dict[str, Domain]:
    return model.signature.exogenous_domains | model.signature.variable_domains


def inputs(model: Model) -> dict[str, Any]:
    """The exogenous values, then the doses."""
    return {**model.exogenous, **model.interventions}


def labels(name: str, shape: Shape) -> list[str]:
    """One for each element, as in the columns of `Solution.to_pandas`."""
    return [f"{name}[{','.join(map(str, index))}]" if shape else name for index in np.ndindex(shape)]


def all_labels(model: Model, names: Iterable[str]) -> list[str]:
    known = domains(model)
    return [label for name in names for label in labels(name, known[name].shape)]


def flattened(model: Model, values: Mapping[str, Any], batch: Shape = ()) -> np.ndarray:
    """The elements of `values` along one last axis."""
    known = domains(model)
    parts = [
        np.broadcast_to(value, batch + known[name].shape).reshape(*batch, math.prod(known[name].shape))
        for name, value in values.items()
    ]
    return np.concatenate([np.zeros((*batch, 0)), *parts], axis=-1)


def unflattened(model: Model, names: Iterable[str], vector: Any) -> dict[str, Any]:
    names, known = list(names), domains(model)
    return dict(zip(names, split(vector, [known[name].shape for name in names]), strict=True))


def with_inputs(model: M, values: Mapping[str, Any]) -> M:
    """The model with these doses and exogenous values. A bad number makes its own draw `INVALID`."""
    variables, given = model.signature.variable_domains, {name: Unchecked(value) for name, value in values.items()}
    doses = {name: given.pop(name) for name in values if name in variables}
    return model.do(doses).with_exogenous(given)


def listed(names: Iterable[str]) -> list[str]:
    """One name stands for a list of it."""
    return [names] if isinstance(names, str) else list(names)


def check_single(model: Any, verb: str) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"`{verb}` takes a model, such as a jgscm.ODE or jgscm.GSCM, but got {model!r}.")
    known = domains(model)
    for name, value in inputs(model).items():
        if batch := batch_shape(name, value, known[name].shape):
            raise ValueError(f"`{verb}` takes one model, but {name!r} has a batch of values, of shape {batch}.")


def chosen_inputs(model: Model, names: Iterable[str] | None, default: Iterable[str]) -> list[str]:
    """The ids of exogenous values and held variables."""
    known = domains(model)
    known = {name: known[name] for name in inputs(model)}
    advice = "Hold a variable with .do() first; an ODE's initial value of X is named 'X(0)'."
    typed = listed(default if names is None else names)
    return list(dict.fromkeys(model.signature.resolve(name, known, "Cannot vary", "inputs", advice) for name in typed))


def drawn(model: Model, solution: Any) -> dict[str, np.ndarray]:
    """The values that `sample` drew for the random inputs. The solution must hold the variables with random doses."""
    return {
        name: np.asarray((solution.values if name in model.interventions else solution.exogenous)[name])
        for name, value in inputs(model).items()
        if is_random(value)
    }
