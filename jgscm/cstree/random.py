"""Random CStrees, for simulation studies."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from jgscm.cstree.model import CStree
from jgscm.cstree.structure import Context


def random_cstree(
    variables: int | Mapping[str, Any], seed: int = 0, *, context_size: int = 2, split_probability: float = 0.7
) -> CStree:
    """A CStree in a random order, whose stages have distributions drawn uniformly.

    Args:
        variables: The number of binary variables "0", "1", …, or categories by name as for `CStree`.
        seed: Of all choices.
        context_size: The most variables in a context.
        split_probability: The chance that a stage is split on a random predecessor, for as long as it can be.
    """
    if not 0 <= split_probability <= 1:
        raise ValueError(f"`split_probability` must be from 0 to 1, but is {split_probability!r}.")
    declared: Any = (
        dict.fromkeys(map(str, range(variables)), 2) if isinstance(variables, numbers.Integral) else variables
    )
    categories, generator = CStree(declared).categories, np.random.default_rng(seed)
    names = list(categories)
    order = [names[at] for at in generator.permutation(len(names))]

    def split(context: Context, earlier: list[str]) -> list[Context]:
        if len(context) >= context_size or not earlier or generator.random() >= split_probability:
            return [context]
        chosen = earlier[generator.integers(len(earlier))]
        rest = [name for name in earlier if name != chosen]
        return [stage for category in categories[chosen] for stage in split({**context, chosen: category}, rest)]

    contexts = {name: split({}, order[:rank]) for rank, name in enumerate(order)}
    probabilities = {name: generator.dirichlet(np.ones(len(categories[name])), len(contexts[name])) for name in order}
    return CStree(categories, contexts, probabilities, order=order)
