"""`discover`."""

from typing import Any

from jgscm.discovery.order_search import OrderSearch
from jgscm.discovery.result import Discovery, Method


def discover(data: Any, method: Method | None = None) -> Discovery:
    """Learns a causal graph from data.

    Args:
        data: A data frame, a 2-D array, or a list of `Setting`s and of pairs `(table, intervention)`. Gaussian methods
            also take `Moments`.
        method: An object from `jgscm.discovery`. The default is `OrderSearch()`, which returns an equivalence class
            of measurements or of categories, with hard or soft interventions.

    Raises:
        ValueError: For unusable data, naming the column, and for interventions that the method cannot use.
    """
    if isinstance(method, type):
        raise TypeError(f"`method` must be an object, not its class: write {method.__name__}().")
    if not isinstance(method, Method | None):
        raise TypeError(f"`method` must be an object such as jgscm.discovery.PC(), but is {method!r}.")
    return (OrderSearch() if method is None else method).search(data)
