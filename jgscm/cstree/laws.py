"""Checked probabilities, from the forms in which users give them."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from jgscm.cstree.categories import MISSING, Variable
from jgscm.cstree.structure import Structure
from jgscm.model.domain import real
from jgscm.model.values import checked_value, is_random, is_traced, namespace

_ROUNDING = 1e-5


def rows_of(variable: Variable, given: Any) -> Any:
    """Distributions along the last axis, from an array, a mapping by category, or a list of such mappings."""
    if isinstance(given, Mapping):
        shares = {variable.position(category): share for category, share in given.items()}
        given = [shares.get(position, 0.0) for position in range(len(variable))]
    elif isinstance(given, list | tuple) and any(isinstance(row, Mapping) for row in given):
        given = [rows_of(variable, row) for row in given]
    rows = checked_value(f"The probabilities of {variable.name}", given, real)
    if rows.shape[-1:] != (len(variable),):
        raise ValueError(
            f"{variable.name!r} has {len(variable)} categories, but its probabilities have the shape {rows.shape}."
        )
    if is_traced(rows):
        return rows
    rows = rows.astype(float)
    for index in np.argwhere((rows < 0).any(-1) | (abs(rows.sum(-1) - 1) > _ROUNDING)):
        raise ValueError(
            f"The probabilities {rows[tuple(index)].tolist()} of {variable.name!r} must be 0 or more and add up to 1."
        )
    return rows / rows.sum(-1, keepdims=True)


def table_of(structure: Structure, given: Mapping[str, Any]) -> Any:
    """All variables' probabilities, with a row for each stage and zeros behind the last category."""
    if not isinstance(given, Mapping):
        raise TypeError(f"`probabilities` must be a mapping from names to their rows, but is {given!r}.")
    for name in given:
        structure.index(name, "Cannot give probabilities to")
    parts, width = [], max(structure.sizes)
    for variable, staging in zip(structure.variables, structure.stagings, strict=True):
        if variable.name not in given:
            raise ValueError(f"The probabilities of {variable.name!r} are missing. Give all, or none and use fit.")
        rows = rows_of(variable, given[variable.name])
        if (rows.shape[:-1] or (1,)) != (len(staging),):
            raise ValueError(
                f"{variable.name!r} needs a row of probabilities for each of its {len(staging)} contexts, but got the "
                f"shape {rows.shape}."
            )
        parts.append(namespace(rows).pad(rows.reshape(len(staging), -1), ((0, 0), (0, width - len(variable)))))
    return namespace(*parts).concatenate(parts)


def dose_of(variable: Variable, dose: Any) -> Any:
    """The distribution that an intervention sets, batch axes first. A traced value that is no category gives NaN."""
    if isinstance(dose, Mapping):
        return rows_of(variable, dose)
    if is_random(dose):
        if not getattr(dose, "has_enumerate_support", False) or dose.event_shape:
            raise ValueError(
                f"{variable.name!r} needs a law on its categories, such as a mapping from each to its probability, but "
                f"got a {type(dose).__name__}."
            )
        support = dose.enumerate_support(expand=False)
        shares = jnp.moveaxis(jnp.exp(dose.log_prob(support)), 0, -1)
        marks = dose_of(variable, support.ravel())
        return rows_of(variable, jnp.matmul(shares, marks, precision="highest"))
    if is_traced(dose):
        positions = variable.positions(dose)
        return jnp.where((positions == MISSING)[..., None], np.nan, jnp.eye(len(variable))[positions])
    if dose in variable:
        return np.eye(len(variable))[variable.position(dose)]
    return np.eye(len(variable))[np.vectorize(variable.position, [int])(np.array(dose, object))]
