"""Testing a colouring."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import chi2

from jgscm.fitting.verb import fit
from jgscm.gaussian.algebra import is_submodel
from jgscm.gaussian.model import ColoredDAG
from jgscm.gaussian.moments import summarize
from jgscm.gaussian.precision import in_double
from jgscm.gaussian.views import counted
from jgscm.model.values import is_traced


class LikelihoodRatio(NamedTuple):
    """Twice the gain in log-likelihood, and the chance of as much under its asymptotic χ² law."""

    statistic: Any
    degrees_of_freedom: int
    p_value: Any

    def __repr__(self) -> str:
        heading = f"Likelihood-ratio test with {counted(self.degrees_of_freedom, 'degree')} of freedom"
        if is_traced(self.p_value):
            return f"{heading}, traced"
        if shape := np.shape(self.p_value):
            return f"{heading}, shape {shape}: median p = {np.median(self.p_value):.3g}"
        return f"{heading}: χ² = {self.statistic:.4g}, p = {self.p_value:.3g}"


def likelihood_ratio_test(model: ColoredDAG, data: Any, against: ColoredDAG | None = None) -> LikelihoodRatio:
    """Tests whether the data contradict `model`, within a larger one. A small p-value says that they do.

    The p-value is not valid for a model that was chosen by looking at the same data.

    Args:
        model: The null hypothesis.
        data: Anything that `fit` takes.
        against: A model that contains `model`. The default is the same graph with no shared colour.
    """
    larger = model.uncolored() if against is None else against
    if against is not None and not is_submodel(model, against):
        raise ValueError("The test needs `against` to contain `model`, and it does not. Compare their BIC instead.")
    null, alternative = fit(model, data), fit(larger, data)
    if not model.graph.directed_edges <= larger.graph.directed_edges and _has_targets(data, model):
        raise ValueError("With interventions, the test needs `against` to have every edge of `model`.")
    freedom = alternative.dimension - null.dimension
    if freedom <= 0:
        raise ValueError("There is nothing to test: the model has as many parameters as the one it is tested against.")
    statistic, p_value = in_double(_tail, alternative.log_likelihood - null.log_likelihood, float(freedom))
    return LikelihoodRatio(statistic, freedom, p_value)


def _has_targets(data: Any, model: ColoredDAG) -> bool:
    return bool(summarize(data, model.variables).design.targeted().any())


def _tail(gain: jax.Array, freedom: jax.Array) -> list[jax.Array]:
    statistic = jnp.maximum(2 * gain, 0)
    return [statistic, chi2.sf(statistic, freedom)]
