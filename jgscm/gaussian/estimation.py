"""Maximum-likelihood estimates of a coloured model, with their standard errors."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgscm.data.settings import Dataset
from jgscm.fitting.result import Fit
from jgscm.gaussian.coloring import Coloring
from jgscm.gaussian.likelihood import Likelihood, Sums, needed_entries, take
from jgscm.gaussian.moments import Moments, Rows, are_moments, design_of, require_independent, summarize
from jgscm.gaussian.optimizers import Alternating, Gradient, Optimizer, maximize, starting_factors
from jgscm.gaussian.parameters import Parameters
from jgscm.gaussian.precision import in_double
from jgscm.gaussian.regressions import Regressions, lay_out
from jgscm.gaussian.resampling import in_chunks
from jgscm.model.values import is_traced, namespace

_CHUNK_NUMBERS = 2**16
_MOST_FOR_NUMPY = 10**8
_SPARSE = 50  # entries of a matrix product take the time of one that is worked out alone
_CONVERGED = 1e-3  # the step that remains, in standard errors


def estimate(coloring: Coloring, data: Any, method: Any, build: Callable[[Any, Any, Any], Any]) -> Fit:
    """`build` makes the model from the weights and variances by colour, and the intercepts."""
    if not isinstance(method, Alternating | Gradient | None):
        raise TypeError(f"`method` must be jgscm.gaussian.Alternating() or Gradient(), but is {method!r}.")
    layout, source, tables = _summary(coloring, data)
    # Where the heads of each edge colour share their variance, it drops out of the normal equations.
    optimizer = (method or (None if coloring.is_compatible else Alternating())) if len(layout.place) else None
    factors = starting_factors(layout.group, optimizer.starts) if optimizer else None
    edges, vertices = coloring.edges, coloring.vertices
    kept = (len(edges.classes), len(vertices.classes), len(vertices.labels))
    if optimizer is None and _is_small(layout, source):
        with np.errstate(all="ignore"):
            fields = [np.asarray(field, float)[None] for field in jax.tree.leaves(source)]
            results = [result[0] for result in _estimate_each(layout, fields, None, None, kept)]
    else:
        results = in_double(_estimate, layout, source, factors, optimizer=optimizer, kept=kept)
    *parameters, errors, log_likelihood, rows = results
    if not is_traced(log_likelihood) and not log_likelihood.shape and np.isnan(log_likelihood):
        _explain_failure(layout, tables or source.summarized())
    positions: dict[Any, int] = {f"intercept({name})": sum(kept[:2]) + i for i, name in enumerate(vertices.labels)}
    positions = edges.color_of | positions | {name: kept[0] + color for name, color in vertices.color_of.items()}
    dimension = len(layout.place) + len(layout.group)
    return Fit(build(*parameters), log_likelihood, Parameters(positions, errors), rows, dimension)


def _summary(coloring: Coloring, data: Any) -> tuple[Regressions, Moments | Rows, Rows | None]:
    """The layout and the moments. If those have only the covariances within families, then also the tables."""
    names = coloring.graph.nodes
    if not are_moments(data):
        data = Dataset.of(data, names)
        layout = lay_out(coloring, design := design_of(data))
        if _SPARSE * len(entries := needed_entries(layout)) < len(names) ** 2:
            rows = Rows(design, data.numbers())
            if not any(map(is_traced, rows.tables)):
                return layout, rows.summarized(entries), rows
    source = summarize(data, names)
    return lay_out(coloring, source.design), source, None


def _is_small(layout: Regressions, source: Moments | Rows) -> bool:
    """Whether this is one concrete data set, and NumPy would be done long before JAX had compiled."""
    if isinstance(source, Rows) or any(map(is_traced, jax.tree.leaves(source))) or source.counts.ndim > 1:
        return False
    return sum(len(padding) ** 2 * padding.size for padding in layout.padding) <= _MOST_FOR_NUMPY


def _estimate(
    layout: Regressions, source: Moments | Rows, factors: Any, *, optimizer: Optimizer | None, kept: tuple[int, ...]
) -> list[jax.Array]:
    moments = source.summarized()
    batch = moments.counts.shape[:-1]
    size = math.prod(batch)
    fields = [jnp.asarray(field).reshape(size, *field.shape[len(batch) :]) for field in jax.tree.leaves(moments)]
    numbers = math.prod(fields[2].shape[1:]) + sum(len(padding) * padding.size for padding in layout.padding)
    results = in_chunks(
        lambda indices: _estimate_each(layout, [take(field, indices) for field in fields], optimizer, factors, kept),
        size,
        max(1, _CHUNK_NUMBERS // numbers),
    )
    return [result.reshape(batch + result.shape[1:]) for result in results]


def _estimate_each(
    layout: Regressions, fields: list[Any], optimizer: Optimizer | None, factors: Any, kept: tuple[int, ...]
) -> list[Any]:
    """For moments with one batch axis. `kept` counts the model's own parameters, which precede soft targets'."""
    xp = namespace(*fields)
    estimates, errors, value, ok = _maximum(Likelihood(layout, Sums.of(layout, *fields)), optimizer, factors)
    estimates, errors = ([array[:n] for array, n in zip(part, kept, strict=True)] for part in (estimates, errors))
    arrays = [xp.where(ok[None], array, np.nan).T for array in (*estimates, xp.concatenate(errors))]
    return [*arrays, xp.where(ok, value, np.nan), fields[0].sum(-1)]


def _maximum(likelihood: Likelihood, optimizer: Optimizer | None, factors: Any) -> tuple[Any, ...]:
    """The weights, variances and intercepts; their errors, from Fisher's information; the maximum; and success."""
    layout, sums = likelihood
    xp = namespace(sums.own)
    if optimizer is None:
        weights, spread = likelihood.least_squares(xp.ones_like(likelihood.rows))
        variances = scale = likelihood.variances(weights)
        improved = weights
    else:
        weights = maximize(likelihood, optimizer, factors)
        variances = likelihood.variances(weights)
        improved, spread = likelihood.least_squares(variances)
        scale = xp.ones_like(variances)
    intercepts = sums.head_mean - likelihood.over_terms(take(weights, layout.term_color) * sums.parent_mean)
    through_weights = take(scale, layout.variance) * likelihood.quadratic(sums.parent_mean, take(spread, layout.slot))
    errors = [
        xp.sqrt(take(spread, layout.diagonal) * take(scale, layout.color_variance)),
        variances * xp.sqrt(2 / likelihood.rows),
        xp.sqrt(take(variances, layout.variance) / sums.rows + through_weights),
    ]
    ok = likelihood.is_regular(variances) & (abs(improved - weights) <= _CONVERGED * errors[0]).all(0)
    return [weights, variances, intercepts], errors, likelihood.parts(variances).sum(0), ok


def _explain_failure(layout: Regressions, source: Moments | Rows) -> None:
    names = source.design.names
    for regression, head in enumerate(layout.head):
        columns, used = np.append(layout.parent[layout.term_regression == regression], head), layout.uses[:, regression]
        if isinstance(source, Rows):
            pooled = Rows(source.design, [table[:, columns] for table in source.tables]).summarized().pooled(used > 0)
        else:
            pooled = source.pooled(used > 0, columns)
        try:
            require_independent(*pooled, [names[i] for i in columns])
        except ValueError as error:
            raise ValueError(f"Cannot fit the mechanism of {names[head]!r}. {error}") from None
    raise ValueError(
        "The fit did not converge: the columns are close to linearly dependent, or the optimiser needs more steps, as "
        "in method=jgscm.gaussian.Alternating(steps=100_000)."
    )
