"""`fit`."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from jgscm.fitting.result import Fit
from jgscm.model.base import Model
from jgscm.model.protocols import Estimable

if TYPE_CHECKING:
    from jgscm.engine.options import Options
    from jgscm.fitting.noise import Noise


def fit(
    model: Any,
    data: Any,
    free: Iterable[str] | None = None,
    *,
    method: Any = None,
    noise: "Noise | None" = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    log_scale: bool | Iterable[str] | None = None,
    starts: int | None = None,
    key: Any = None,
    nodes: int | None = None,
    max_steps: int | None = None,
    progress: bool | Callable[[str], None] | None = None,
    options: "Options | None" = None,
) -> Fit:
    """Estimates the model's parameters by maximum likelihood.

    For an ODE, a GSCM or an SCM, each row of the data is an equilibrium with measurement noise. An exogenous variable
    that has a distribution takes its own unseen value in each row, and is integrated out. The result is an
    `EquilibriumFit`. The arguments after `method` are for these models only.

    Args:
        model: The model whose structure is kept. Its own values are the first start of the search.
        data: A data frame, a 2-D array, or a list of `Setting`s and of pairs `(table, intervention)`. Columns are
            matched by name, and those that the model lacks are ignored. A Gaussian model also takes `Moments`. For a
            model at equilibrium, variables and cells may be missing, and a column may give an exogenous value.
        free: The exogenous names to estimate. The name of a distribution stands for all of its parameters, and
            "U.scale" for one. The default is every number that is neither an initial value nor `structural`; failing
            those, the distributions; failing those, the initial values.
        method: An optimiser in place of the default: one of a Gaussian model's family, or else any from optax.
        noise: `NormalNoise()` or `LogNormalNoise()`, or these by variable. The default is normal, with a level to be
            estimated for each variable. It is none if the model's own distributions account for all that is measured.
        bounds: The least and greatest value by name, with None for no limit.
        log_scale: The names to keep positive and search for in logarithms, or True or False for all. The default is
            those that start positive, if they cannot be negative or the model's variables are amounts.
        starts: The number of starts, all but one of them random. The default is 16, and fewer for costly problems.
        key: A JAX key or a whole number, for the random starts. The default is 0.
        nodes: About how many points the integral over a row's unseen values takes. The default is 25.
        max_steps: The steps that each stage of the search may take: 500 by default, and 5,000 with optax.
        progress: A function that is told of each step, or False. By default a long fit reports to stderr.
        options: How hard `solve` tries. By default a trial point gets 2,000 steps, and more only if the fit fails.

    Raises:
        ValueError: For data that is unusable, naming the column, and if no start gives every row an equilibrium. A
            Gaussian model also raises for data that does not determine it, or gets NaN in a batch or under `jit`.

    Example:
        >>> from jgscm import ColoredDAG
        >>> found = fit(ColoredDAG([("x", "y")]), {"x": [0.0, 1.0, 2.0, 3.0], "y": [1.0, 2.0, 5.0, 6.0]})
        >>> print(round(found.model.weights["x", "y"], 6))
        1.8
    """
    settings = {
        "noise": noise, "bounds": bounds, "log_scale": log_scale, "starts": starts, "key": key, "nodes": nodes,
        "max_steps": max_steps, "progress": progress, "options": options,
    }  # fmt: skip
    settings = {name: value for name, value in settings.items() if value is not None}
    if isinstance(model, Estimable):
        for name in settings:
            raise ValueError(f"`{name}` does not apply to a {type(model).__name__}. Leave it out.")
        return model.estimate(data, free, method)
    if not isinstance(model, Model):
        advice = " Make a Gaussian model of a graph with jgscm.ColoredDAG(graph)." if hasattr(model, "marks") else ""
        raise TypeError(f"Cannot fit a {type(model).__name__}: `fit` takes a model and then the data.{advice}")
    from jgscm.fitting.estimation import estimate

    return estimate(model, data, free, method, **settings)
