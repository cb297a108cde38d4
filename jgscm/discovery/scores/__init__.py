"""Scores that are sums over variables, and the choice of one for a data set."""

from typing import Any

from jgscm.data.kinds import check_measurements, is_categorical
from jgscm.data.settings import Dataset
from jgscm.discovery.independence.oracle import DSeparation
from jgscm.discovery.scores.base import LocalScore
from jgscm.discovery.scores.custom import FunctionScore
from jgscm.discovery.scores.discrete import BDeu, DiscreteBIC
from jgscm.discovery.scores.gaussian import GaussianBIC
from jgscm.gaussian.moments import are_moments

__all__ = ["BDeu", "DiscreteBIC", "GaussianBIC", "LocalScore", "bind_score"]


def bind_score(data: Any, score: Any, penalty: float | None, method: str) -> LocalScore:
    """`score` on the data. Without one it is the BIC that suits the columns' types, with `penalty` if given."""
    if isinstance(data, DSeparation):
        raise ValueError(f"{method} needs a score, not an oracle. Pass jgscm.Moments(covariance, rows=10**8).")
    options = {} if penalty is None else {"penalty": penalty}
    if are_moments(data):
        if not isinstance(score, GaussianBIC | None):
            raise ValueError(f"Moments serve only the Gaussian BIC. Pass the rows to use {score!r}.")
        return (score or GaussianBIC(**options)).bind(data)
    dataset = Dataset.of(data)
    if score is not None:
        return score.bind(dataset) if hasattr(score, "bind") else FunctionScore(dataset, score)
    if is_categorical(dataset):
        return DiscreteBIC(**options).bind(dataset)
    check_measurements(dataset, method)
    return GaussianBIC(**options).bind(dataset)
