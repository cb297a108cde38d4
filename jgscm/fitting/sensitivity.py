"""Local sensitivities as a table."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from jgscm.engine.inputs import chosen_outputs
from jgscm.engine.options import Options
from jgscm.engine.status import Status
from jgscm.fitting import elements
from jgscm.fitting.response import numbers_kernel
from jgscm.model.inputs import inputs_of, unbatched
from jgscm.model.names import listing
from jgscm.model.values import is_random

if TYPE_CHECKING:
    import pandas as pd


def sensitivities(
    model: Any,
    inputs: Iterable[str] | None = None,
    outputs: Iterable[str] | None = None,
    *,
    log: bool = False,
    options: Options | None = None,
) -> "pd.DataFrame":
    """The derivative of the equilibrium, with a row for each variable and a column for each input.

    An entry is NaN where the derivative does not exist, as at a fold.

    Args:
        model: A model whose exogenous values and doses are numbers.
        inputs: Names of exogenous values, and of held variables for their doses. The default is all.
        outputs: The variables. The default is all.
        log: Whether to give d log(variable) / d log(input), the control coefficients. The row of a variable that is
            zero is then NaN.
        options: How hard `solve` tries.

    Raises:
        ValueError: If the model is not `SOLVED`.

    Example:
        >>> from jgscm import ODE
        >>> pool = ODE(lambda v: {"x": v.a - v.b * v.x**2}, {"x": 1.0}, {"a": 8.0, "b": 2.0})
        >>> sensitivities(pool, ["a", "b"], log=True).round(6).loc["x"].tolist()
        [0.5, -0.5]
    """
    import pandas as pd

    model = unbatched(model, "sensitivities")
    given = inputs_of(model)
    names = elements.chosen_inputs(model, inputs, given)
    if random := [name for name in names if is_random(given[name])]:
        raise ValueError(
            f"Local sensitivities need numbers, and these have distributions: {listing(random)}. Give them values "
            "with .with_exogenous(), or ask for jgscm.sobol_indices."
        )
    rows = elements.all_labels(model, chosen_outputs(model.signature, outputs))
    point = elements.flattened(model, {name: given[name] for name in names}, (1,))
    (values,), (slopes,), (status,) = numbers_kernel(model, names, (), rows, options or Options())(point, point[:, :0])
    if status != Status.SOLVED:
        raise ValueError(f"The model has no equilibrium to differentiate: its verdict is {Status(status).name}.")
    if log:
        slopes = slopes * point / np.where(values == 0, np.nan, values)[:, None]
    columns = elements.all_labels(model, names)
    return pd.DataFrame(slopes + 0.0, pd.Index(rows, name="variable"), pd.Index(columns, name="input"))
