"""A model's named arrays as flat vectors of labelled numbers."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jgscm.model.base import Model
from jgscm.model.inputs import inputs_of
from jgscm.model.names import element_names, listed
from jgscm.model.values import Shape, is_random
from jgscm.structure.system import split


def all_labels(model: Model, names: Iterable[str]) -> list[str]:
    known = model.signature.domains
    return [label for name in names for label in element_names(name, known[name].shape)]


def flattened(model: Model, values: Mapping[str, Any], batch: Shape = ()) -> np.ndarray:
    """The elements of `values` along one last axis."""
    known = model.signature.domains
    parts = [
        np.broadcast_to(value, batch + known[name].shape).reshape(*batch, math.prod(known[name].shape))
        for name, value in values.items()
    ]
    return np.concatenate([np.zeros((*batch, 0)), *parts], axis=-1)


def unflattened(model: Model, names: Iterable[str], vector: Any) -> dict[str, Any]:
    names, known = list(names), model.signature.domains
    return dict(zip(names, split(vector, [known[name].shape for name in names]), strict=True))


def chosen_inputs(model: Model, names: Iterable[str] | None, default: Iterable[str]) -> list[str]:
    """The ids of exogenous values and held variables."""
    known = model.signature.domains
    known = {name: known[name] for name in inputs_of(model)}
    advice = "Hold a variable with .do() first; an ODE's initial value of X is named 'X(0)'."
    typed = listed(default if names is None else names)
    return list(dict.fromkeys(model.signature.resolve(name, known, "Cannot vary", "inputs", advice) for name in typed))


def drawn(model: Model, solution: Any) -> dict[str, np.ndarray]:
    """The values that `sample` drew for the random inputs. The solution must hold the variables with random doses."""
    return {
        name: np.asarray((solution.values if name in model.interventions else solution.exogenous)[name])
        for name, value in inputs_of(model).items()
        if is_random(value)
    }
