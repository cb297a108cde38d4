"""Orders of the variables from which searches start."""

import numpy as np

from jgscm.gaussian.moments import Moments


def top_down_order(covariance: np.ndarray) -> np.ndarray:
    """Repeatedly appends the variable with the least variance given those before it."""
    size = len(covariance)
    factor, left, order = np.zeros((size, size)), covariance.diagonal().copy(), []
    for step in range(size):
        order.append(node := int(left.argmin()))
        if left[node] > 0:
            factor[step] = (covariance[node] - factor[:step, node] @ factor[:step]) / np.sqrt(left[node])
        left -= factor[step] ** 2
        left[node] = np.inf
    return np.array(order)


def correlated_order(moments: Moments) -> np.ndarray:
    """The top-down order of the standardised columns, from the one that is most correlated with the others."""
    _, covariance = moments.pooled(np.ones(len(moments.design.settings), bool))
    correlation = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    np.fill_diagonal(correlation, 1)
    first = (correlation**2).sum(0).argmax()
    correlation[first, first] = np.nextafter(1, 0)
    return top_down_order(correlation)
