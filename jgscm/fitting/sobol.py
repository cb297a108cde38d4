"""Global sensitivities: the shares of a variable's variance that each random input explains."""

import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jgscm.engine.draws import checked_count, checked_key
from jgscm.engine.inputs import chosen_outputs
from jgscm.engine.options import Options
from jgscm.engine.verbs import sample, solve
from jgscm.fitting import elements
from jgscm.fitting.kernel import on_host
from jgscm.model.inputs import inputs_of, unbatched, with_inputs
from jgscm.model.names import listing
from jgscm.model.values import checked_whole, is_random, owners_of

if TYPE_CHECKING:
    import pandas as pd

_CONSTANT = 1e-10  # a relative spread that is only rounding


@dataclasses.dataclass(frozen=True, repr=False)
class SobolIndices:
    """Tables with a row for each variable and a column for each input. A constant variable's row is NaN.

    Attributes:
        first: The share of the variance that the input explains alone.
        total: The share that is left if all other inputs are known.
        first_errors: The Monte Carlo standard errors of `first`.
        total_errors: Those of `total`.
        missing: For each variable, the share of draws that give it no value.
    """

    first: "pd.DataFrame"
    total: "pd.DataFrame"
    first_errors: "pd.DataFrame"
    total_errors: "pd.DataFrame"
    missing: "pd.Series"

    def __repr__(self) -> str:
        text = f"First-order Sobol indices\n{self.first.round(3)}\n\nTotal Sobol indices\n{self.total.round(3)}"
        lacking = self.missing.loc[(self.missing > 0) & self.total.isna().all(axis=1)]
        if len(lacking):
            text += (
                f"\n\nUp to {lacking.max():.2%} of the draws give no value to {listing(map(str, lacking.index))}. "
                "Narrow the distributions, or say with `fill` what such draws count as."
            )
        return text


def sobol_indices(
    model: Any,
    key: Any = 0,
    n: int = 10_000,
    inputs: Iterable[str] | None = None,
    outputs: Iterable[str] | None = None,
    *,
    fill: float | None = None,
    options: Options | None = None,
) -> SobolIndices:
    """First-order and total Sobol indices, by Saltelli's and Jansen's estimators, from n · (inputs + 2) solves.

    An array, and the names that share a joint law, count as one input.

    Args:
        model: A model with random exogenous values or doses, such as `vary` gives.
        key: A JAX key, or a whole number as a seed.
        n: The number of draws.
        inputs: The random inputs to report on. The default is all. The others vary too.
        outputs: The variables. The default is all.
        fill: What a variable counts as in a draw that gives it no value. Without it, that variable's indices are NaN:
            leaving such draws out would make the inputs dependent.
        options: How hard `solve` tries.
    """
    import pandas as pd

    model = unbatched(model, "sobol_indices")
    given, options = inputs_of(model), options or Options()
    names = elements.chosen_inputs(model, inputs, [name for name, value in given.items() if is_random(value)])
    if (fixed := [name for name in names if not is_random(given[name])]) or not names:
        raise ValueError(
            f"Sobol indices need random inputs, but {listing(fixed) if fixed else 'the model'} has only fixed values. "
            "Give distributions with jgscm.vary(model, 0.2) or .with_exogenous()."
        )
    factors = list(dict.fromkeys(owners_of(name, given[name]) for name in names))
    variables, count = chosen_outputs(model.signature, outputs), checked_whole("n", checked_count(n), 2)
    rows, missing = elements.all_labels(model, variables), []

    def table(solution: Any) -> np.ndarray:
        found = elements.flattened(model, {name: solution.values[name] for name in variables}, (count,))
        missing.append(np.isnan(found).mean(axis=0))
        return found if fill is None else np.where(np.isnan(found), fill, found)

    with on_host(), np.errstate(all="ignore"):
        kept = [*variables, *model.interventions]
        pair = [sample(model, k, count, outputs=kept, options=options) for k in jax.random.split(checked_key(key))]
        (base, other), (base_inputs, other_inputs) = map(table, pair), (elements.drawn(model, s) for s in pair)
        mean = (base.mean(axis=0) + other.mean(axis=0)) / 2
        spread = ((base - mean) ** 2 + (other - mean) ** 2) / 2
        variance = np.where(spread.mean(axis=0) > (_CONSTANT * mean) ** 2, spread.mean(axis=0), np.nan)
        columns = []
        for owners in factors:
            mixed = base_inputs | {name: other_inputs[name] for name in owners if name in other_inputs}
            change = table(solve(with_inputs(model, mixed), outputs=variables, options=options)) - base
            terms = np.stack([(other - mean) * change, change**2 / 2]) / variance
            indices = terms.mean(axis=1)
            errors = (terms - indices[:, None] * spread / variance).std(axis=1) / np.sqrt(count)
            columns.append([*indices, *errors])
    index, header = pd.Index(rows, name="variable"), pd.Index([", ".join(owners) for owners in factors], name="input")
    first, total, first_errors, total_errors = (pd.DataFrame(x, index, header) for x in np.stack(columns, axis=2))
    return SobolIndices(first, total, first_errors, total_errors, pd.Series(np.mean(missing, axis=0), index))
