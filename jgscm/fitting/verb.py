"""`fit`."""

from collections.abc import Iterable
from typing import Any

from jgscm.fitting.result import Fit
from jgscm.model.protocols import Estimable


def fit(model: Any, data: Any, free: Iterable[str] | None = None, *, method: Any = None) -> Fit:
    """Estimates the model's parameters by maximum likelihood.

    Args:
        model: The model whose structure is kept.
        data: A data frame, a 2-D array, or a list of `Setting`s and of pairs `(table, intervention)`. Columns are
            matched by name, and those that the model lacks are ignored. A Gaussian model also takes `Moments`.
        free: The exogenous names to estimate, for a model whose parameters are exogenous values.
        method: An optimiser of the model's family, in place of its default.

    Raises:
        ValueError: For data that is unusable or does not determine the parameters, naming the column. In a batch, or
            under a JAX transformation, such a data set gets NaN instead.

    Example:
        >>> from jgscm import ColoredDAG
        >>> found = fit(ColoredDAG([("x", "y")]), {"x": [0.0, 1.0, 2.0, 3.0], "y": [1.0, 2.0, 5.0, 6.0]})
        >>> print(round(found.model.weights["x", "y"], 6))
        1.8
    """
    if not isinstance(model, Estimable):
        advice = " Make a Gaussian model of a graph with jgscm.ColoredDAG(graph)." if hasattr(model, "marks") else ""
        raise TypeError(f"Cannot fit a {type(model).__name__}: `fit` takes a model and then the data.{advice}")
    return model.estimate(data, free, method)
