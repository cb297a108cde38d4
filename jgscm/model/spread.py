"""Log-normal spread around a model's own numbers."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.extend.core import Jaxpr, Var, jaxprs_in_params

from jgscm.model.base import Model, initial_name
from jgscm.model.domain import Domain
from jgscm.model.names import listed
from jgscm.model.values import is_random, is_traced

M = TypeVar("M", bound=Model)


def vary(model: M, spread: float, names: str | Iterable[str] | None = None) -> M:
    """The model with each chosen number x replaced by the law of x · exp(spread · N(0, 1)), independently.

    Medians and signs are kept, and a zero stays the number zero. What was varied is a distribution in `.exogenous`.

    Args:
        model: Any model. Its doses are not varied.
        spread: The standard deviation of the logarithm. For small values it is the relative spread.
        names: Exogenous names, where a variable of an ODE stands for its initial value. The default is all rates and
            initial amounts: every number except an ODE's `structural` ones (from SBML: volumes, stoichiometries and
            conversion factors) and those that enter the exponent of a power, such as Hill coefficients.

    Example:
        >>> from jgscm import ODE
        >>> hill = ODE(lambda v: {"x": v.k - v.x**v.n}, initial={"x": 0.0}, exogenous={"k": 2.0, "n": 4.0})
        >>> [name for name, value in vary(hill, 0.2).exogenous.items() if isinstance(value, dist.Distribution)]
        ['k']
    """
    if not 0 <= spread < math.inf:
        raise ValueError(f"`spread` must be a finite number that is at least 0, such as 0.2, but is {spread}.")
    exogenous = model.exogenous
    if names is None:
        spared = model.signature.structural | _exponents(model)
        chosen = [name for name, value in exogenous.items() if name not in spared and not is_random(value)]
    else:
        chosen = [_chosen(model, name, exogenous) for name in listed(names)]
    return model.with_exogenous({name: _around(exogenous[name], spread) for name in chosen})


def _chosen(model: Model, given: str, exogenous: Mapping[str, Any]) -> str:
    signature = model.signature
    known = signature.exogenous_domains
    start = initial_name(signature.aliases.get(given, given))
    advice = "Vary what it is computed from."
    name = start if start in known else signature.resolve(given, known, "Cannot vary", "exogenous variables", advice)
    if name not in exogenous:
        raise ValueError(f"Cannot vary {given!r}: it is computed by an initial assignment. {advice}")
    if is_random(exogenous[name]):
        raise ValueError(f"Cannot vary {given!r}: it is random already. Give it a number with .with_exogenous() first.")
    return name


def _around(value: Any, spread: float) -> Any:
    if spread == 0 or (not is_traced(value) and not np.any(value)):
        return value
    # NumPy leaves stay in float64, in which a rate of 1e-50 is not zero.
    scale = np.full(value.shape, spread, np.float64)[()]
    if not is_traced(value) and np.all(value > 0):
        return dist.LogNormal(np.log(value), scale, validate_args=False)
    factor = dist.LogNormal(np.zeros_like(scale)[()], scale, validate_args=False)
    return dist.TransformedDistribution(factor, dist.transforms.AffineTransform(0.0, value), validate_args=False)


def _exponents(model: Model) -> set[str]:
    """The exogenous values that reach the exponent of a power in one of the model's functions."""

    def placeholders(domains: Mapping[str, Domain], names: Iterable[str]) -> dict[str, Any]:
        return {name: jax.ShapeDtypeStruct(domains[name].shape, jnp.result_type(float)) for name in sorted(names)}

    exogenous = placeholders(model.signature.exogenous_domains, model.exogenous)
    variables = placeholders(model.signature.variable_domains, model.variables)
    jaxpr = jax.make_jaxpr(lambda u, x: model.expressions(x, u))(exogenous, variables).jaxpr
    reached = _under_exponents(jaxpr)
    return {name for name, variable in zip(exogenous, jaxpr.invars, strict=False) if variable in reached}


def _under_exponents(jaxpr: Jaxpr) -> set[Var]:
    reached: set[Var] = set()
    for equation in reversed(jaxpr.eqns):
        inputs = list(equation.invars[1:]) if equation.primitive is jax.lax.pow_p else []
        if not reached.isdisjoint(equation.outvars):
            inputs += equation.invars
        for inner in jaxprs_in_params(equation.params):
            # An equation's own operands, such as a branch's index, come before those that it passes on.
            pairs, within = zip(equation.invars[::-1], inner.invars[::-1], strict=False), _under_exponents(inner)
            inputs += [outer for outer, variable in pairs if variable in within]
        reached.update(variable for variable in inputs if isinstance(variable, Var))
    return reached
