"""A first order for Gaussian data, found from the last variable backwards.

Marginalising a sink adds no edge to the graph of the precision matrix, and removes those that only married its parents.
So the variable whose elimination leaves the sparsest matrix goes last. With many rows that is close to a causal order.
"""

import contextlib
import math
from typing import Any

import numpy as np

from jgscm.discovery.compilation import entry_point
from jgscm.gaussian.moments import Moments, require_independent
from jgscm.gaussian.ordering import correlated_order

_MOST_NEIGHBOURS = 128
_OWN_EDGES = 0.1  # what a variable's own edges count against it
_STEPS_PER_CALL = 16


def first_orders(moments: Moments, price: float) -> list[np.ndarray]:
    """The order by correlation, which needs few rows, and then the one by elimination if the rows allow it."""
    order, targeted = correlated_order(moments), np.array([bool(own) for own, _ in moments.design.settings])
    # Pooling experiments would blur the zeros of the precision matrix, so that comes second.
    for settings in [~targeted] * (0 < int(targeted.sum()) < len(targeted)) + [np.ones_like(targeted)]:
        rows, covariance = moments.pooled(settings, order)
        with contextlib.suppress(ValueError):
            require_independent(rows, covariance, moments.names)
            return [order, order[_elimination_order(covariance, rows, price)]]
    return [order]


def _elimination_order(covariance: np.ndarray, rows: float, price: float) -> np.ndarray:
    """For a regular covariance, and the `price` of an edge in log-likelihood. Ties go by position."""
    scales = np.sqrt(covariance.diagonal())
    precision = np.linalg.inv(covariance / scales / scales[:, None])
    order, scratch = np.arange(len(precision)), np.empty((2, len(precision)))
    for left in range(len(order), 1, -_STEPS_PER_CALL):
        _eliminate(precision, order, np.empty_like(order), scratch, left, float(rows), price)
    return order


@entry_point
def _eliminate(matrix: Any, order: Any, near: Any, scratch: Any, size: int, rows: float, price: float) -> None:
    """Goes on with the leading `size` rows and columns. A diagonal scaled to 1 makes partial correlations."""
    row, scales = scratch[0], scratch[1]
    for left in range(size, max(1, size - _STEPS_PER_CALL), -1):
        for i in range(left):
            scales[i] = 1 / math.sqrt(matrix[i, i])
        cap, least, chosen = 2 * price / max(rows - left, 1), math.inf, left - 1  # an entry costs at most one edge
        for i in range(left):
            for j in range(left):
                matrix[i, j] *= scales[i] * scales[j]
        for k in range(left - 1, -1, -1):
            count, cost = 0, 0.0
            for i in range(left):
                near[count] = i
                count += (matrix[k, i] ** 2 > cap / 2) & (i != k)
            for a in range(count):
                row[a] = matrix[k, near[a]]
                scales[a] = 1 / (1 - row[a] ** 2)
                cost += _OWN_EDGES * min(row[a] ** 2, cap) + (cap * count if count > _MOST_NEIGHBOURS else 0)
                for b in range(a if count <= _MOST_NEIGHBOURS else 0):
                    before = matrix[near[a], near[b]]
                    cost += min((before - row[a] * row[b]) ** 2 * scales[a] * scales[b], cap) - min(before**2, cap)
            if cost < least - 1e-6 * cap:
                least, chosen = cost, k
        last = left - 1
        order[chosen], order[last] = order[last], order[chosen]
        for i in range(left):
            row[i] = matrix[chosen, i]
            matrix[chosen, i] = matrix[last, i]
        row[chosen] = row[last]
        for i in range(last):
            matrix[i, chosen] = matrix[i, last]
            for j in range(last):
                matrix[i, j] -= row[i] * row[j]
