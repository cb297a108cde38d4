"""Tests of conditional independence and of invariance, and the choice of one for a data set."""

from typing import Any

from jgscm.data.kinds import check_measurements, is_categorical
from jgscm.data.settings import Dataset
from jgscm.discovery.independence.base import Tests
from jgscm.discovery.independence.custom import FunctionTests
from jgscm.discovery.independence.discrete import GSquared
from jgscm.discovery.independence.gaussian import FisherZ
from jgscm.discovery.independence.oracle import DSeparation
from jgscm.gaussian.moments import are_moments

__all__ = ["DSeparation", "FisherZ", "GSquared", "Tests", "bind_tests"]


def bind_tests(data: Any, test: Any, method: str) -> Tests:
    """`test` on the data. Without one it is the test that suits the columns' types."""
    if isinstance(data, Tests):
        return data
    if isinstance(test, Tests):
        raise ValueError(f"An oracle takes the place of the data, as in discover(DSeparation(dag), {method}()).")
    if are_moments(data):
        if not isinstance(test, FisherZ | None):
            raise ValueError(f"Moments serve only Fisher's z. Pass the rows to use {test!r}.")
        return FisherZ().bind(data)
    dataset = Dataset.of(data)
    if test is not None:
        return test.bind(dataset) if hasattr(test, "bind") else FunctionTests(dataset, test)
    if is_categorical(dataset):
        return GSquared().bind(dataset)
    check_measurements(dataset, method)
    return FisherZ().bind(dataset)
