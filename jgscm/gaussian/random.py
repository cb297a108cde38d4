"""Random models, for simulation studies. Their variables are "x0", "x1", …, in an order that hides the causal one."""

import numpy as np

from jgscm.gaussian.model import ColoredDAG


def random_dag(size: int, degree: float, seed: int = 0) -> ColoredDAG:
    """An Erdős–Rényi DAG with no shared colour, weights ±U(0.25, 1) and noise variances U(0.5, 2).

    Args:
        size: The number of variables.
        degree: The mean number of neighbours.
        seed: Equal seeds give equal models.
    """
    generator = np.random.default_rng(seed)
    families = [[[parent] for parent in parents] for parents in _parents(generator, size, degree)]
    return _model(generator, families, generator.uniform(0.5, 2, size))


def random_bpec(size: int, degree: float, seed: int = 0, blocks: int = 2) -> ColoredDAG:
    """A BPEC-DAG as its authors draw one, with weights ±U(0.25, 1) and noise standard deviations U(0.25, 1.75).

    Args:
        size: The number of variables.
        degree: The mean number of neighbours, before each variable with a single parent is given a second one.
        seed: Equal seeds give equal models.
        blocks: The number of colours that enter a variable, as far as it has two parents for each.
    """
    if blocks < 1:
        raise ValueError(f"`blocks` must be at least 1, but is {blocks!r}.")
    generator, families = np.random.default_rng(seed), []
    for node, parents in enumerate(_parents(generator, size, degree)):
        if len(parents) == 1:
            parents = [] if node == 1 else [*parents, generator.choice(np.setdiff1d(np.arange(node), parents))]
        count = min(blocks, len(parents) // 2)
        labels = np.append(np.repeat(np.arange(count), 2), generator.integers(0, count or 1, len(parents) - 2 * count))
        shuffled = generator.permutation(parents)
        families.append([shuffled[labels == label].tolist() for label in range(count)])
    return _model(generator, families, generator.uniform(0.25, 1.75, size) ** 2)


def _parents(generator: np.random.Generator, size: int, degree: float) -> list[list[int]]:
    if not 0 <= degree <= size - 1:
        raise ValueError(f"With {size} variables, `degree` must be from 0 to {size - 1}, but is {degree!r}.")
    return [np.flatnonzero(generator.random(node) * (size - 1) < degree).tolist() for node in range(size)]


def _model(generator: np.random.Generator, families: list[list[list[int]]], variances: np.ndarray) -> ColoredDAG:
    names = [f"x{position}" for position in generator.permutation(len(families))]
    blocks = [(block, node) for node, family in enumerate(families) for block in family]
    weights = generator.uniform(0.25, 1, len(blocks)) * generator.choice([-1, 1], len(blocks))
    return ColoredDAG(
        {(names[parent], names[node]): color for color, (block, node) in enumerate(blocks) for parent in block},
        nodes=[f"x{position}" for position in range(len(names))],
        weights=dict(enumerate(weights)),
        variances=dict(zip(names, variances, strict=True)),
    )
