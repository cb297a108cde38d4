"""What an equilibrium that was observed would have been under an intervention."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax
import numpy as np

from jgscm.engine.draws import checked_key
from jgscm.engine.results import Solution
from jgscm.engine.verbs import solve
from jgscm.model.base import Model
from jgscm.model.domain import nonnegative, real
from jgscm.model.inputs import as_model, batch_of, check_concrete
from jgscm.model.names import listing
from jgscm.model.values import checked_value, checked_whole, is_random
from jgscm.reasoning.abduction import Abduction, is_same

_MOST_BATCHES = 30
_LEAST_BATCH = 256


@dataclasses.dataclass(frozen=True, repr=False)
class Counterfactual:
    """
    Attributes:
        solution: The intervened model at equally weighted draws of the posterior, which are in its `.exogenous`.
        exact: The value of each variable that the observation fixes, since it is the same in every draw.
        effective_size: How many independent draws the weighted ones were worth.
    """

    solution: Solution
    exact: dict[str, Any]
    effective_size: float

    @property
    def values(self) -> Mapping[str, jax.Array]:
        """Each variable in each draw."""
        return self.solution.values

    def __repr__(self) -> str:
        size = f"{self.effective_size:,.0f}"
        return f"Counterfactual, exact for {listing(self.exact)}; effective size {size}\n{self.solution}"


def counterfactual(
    model: Any,
    observed: Mapping[str, Any],
    intervention: Mapping[str, Any] | Callable[[Any], Any],
    key: Any = 0,
    n: int = 1000,
    *,
    noise: Mapping[str, Any] | None = None,
    tolerance: float = 1e-5,
    outputs: Iterable[str] | None = None,
) -> Counterfactual:
    """Infers the random exogenous values from an observed equilibrium, and solves the intervened model at them.

    Args:
        model: The model as it was when it was observed, with any interventions that were then in force.
        observed: The values of some or all variables.
        intervention: Doses by name, or a function that changes the model, such as `lambda m: m.inhibit("R")`.
        key: A JAX key, or a whole number as a seed.
        n: The number of posterior draws.
        noise: The standard deviations of normal measurement errors by name. Other observations are exact.
        tolerance: The relative error allowed in exact observations that repeat what the others say.
        outputs: The variables to keep. The default is all.

    Raises:
        ValueError: If no exogenous values are found that give the observation.

    Example:
        >>> from jgscm import SCM
        >>> import numpyro.distributions as dist
        >>> line = SCM({"X": lambda v: v.U, "Y": lambda v: 4 * v.X + v.W}, {"U": dist.Normal(), "W": dist.Normal()})
        >>> round(float(counterfactual(line, {"X": 1.0, "Y": 4.5}, {"X": 2.0}).exact["Y"]), 6)
        8.5
    """
    model, n = as_model(model, "counterfactual"), checked_whole("n", n)
    check_concrete(model, "counterfactual")
    if batch_of(model) or any(map(is_random, model.interventions.values())):
        raise ValueError("`counterfactual` needs the single doses and values under which the observation was made.")
    observed, noise = (
        _checked(model, observed, real, "Cannot observe"),
        _checked(model, noise or {}, nonnegative, "Cannot put noise on"),
    )
    if not observed or noise.keys() - observed.keys():
        raise ValueError("`observed` must give at least one variable, and each one that has `noise`.")
    changed = intervention(model) if callable(intervention) else model.do(intervention)
    if batch_of(changed) or any(map(is_random, changed.interventions.values())):
        raise ValueError("The intervention must give single numbers. Ask for one dose at a time.")

    with jax.enable_x64(True):
        values, weights = _posterior(Abduction(model, observed, noise, tolerance), checked_key(key), n)
    # Systematic resampling adds the least noise, once shuffling has broken the pattern of the roots.
    generator = np.random.default_rng(np.asarray(jax.random.key_data(checked_key(key))))
    order, marks = generator.permutation(len(weights)), (np.arange(n) + generator.uniform()) / n
    picked = order[np.searchsorted(np.cumsum(weights[order]), marks).clip(max=len(weights) - 1)]
    before, after = model.exogenous, changed.exogenous
    for name in (name for name, x in after.items() if is_random(x) and not is_same(x, before.get(name))):
        raise ValueError(f"The intervention gives {name!r} a new distribution, to which no observation can be tied.")
    # A parameter that the intervention sets keeps its new value.
    kept = {name: x[picked] for name, x in values.items() if is_random(after[name])}
    solution = (
        solve(changed, kept, outputs=outputs)
        if kept
        else jax.tree.map(lambda a: np.stack([a] * n), solve(changed, outputs=outputs))
    )
    size = 1 / np.sum(weights**2)
    is_telling = len(np.unique(picked)) >= min(n, 20) > 1 or not kept
    exact = {
        name: np.asarray(x)[0] for name, x in solution.values.items() if is_telling and _is_constant(np.asarray(x))
    }
    return Counterfactual(solution, exact, float(size))


def _checked(model: Model, given: Mapping[str, Any], domain: Any, action: str) -> dict[str, Any]:
    checked, domains = {}, model.signature.variable_domains
    for name, value in given.items():
        name = model.signature.resolve(name, domains, action, "variables", "Set a known value with .with_exogenous().")
        if is_random(value) or np.shape(value) not in ((), model.shape(name)):
            raise ValueError(f"{action} {name!r}: it needs numbers of shape {model.shape(name)}, but got {value!r}.")
        checked[name] = checked_value(name, value, domain)
    return checked


def _posterior(abduction: Abduction, key: jax.Array, n: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Draws with weights that sum to one, until they are worth `n` independent ones or the budget is spent."""
    batches, weights = [], np.zeros(0)
    for batch in itertools.islice(abduction.batches(key, max(n, _LEAST_BATCH)), _MOST_BATCHES):
        batches.append(batch)
        log_weights = np.concatenate([batch.log_weights for batch in batches])
        weights = np.exp(log_weights - np.logaddexp.reduce(log_weights)) if len(log_weights) else weights
        if len(weights) and n * np.sum(weights**2) <= 1.001:
            break
    if not len(weights):
        raise ValueError(
            "No exogenous values were found that give this observation. Check it against the model, "
            "or allow for measurement errors with `noise` or `tolerance`."
        )
    return {name: np.concatenate([batch.values[name] for batch in batches]) for name in batches[0].values}, weights


def _is_constant(draws: np.ndarray) -> bool:
    return bool(np.all(abs(draws - draws[0]) <= 1e-6 * abs(draws[0])))
