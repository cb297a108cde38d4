"""The determinantal relations that cut a coloured model out of the positive definite matrices.

With P the parents of j, and R those other than i, a covariance matrix Σ of the model gives back its parameters:
ω_j = |Σ_{jP,jP}| / |Σ_{P,P}| and λ_ij = |Σ_{iR,jR}| / |Σ_{P,P}| (Boege, Kubjas, Misra and Solus).
"""

import dataclasses
import functools
import math
import random
from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from jgscm.gaussian.coloring import Coloring, Partition
from jgscm.gaussian.model import ColoredDAG
from jgscm.gaussian.precision import in_double
from jgscm.model.domain import real
from jgscm.model.values import checked_value

_PRIME = 2**127 - 1
_LARGEST_MINOR = 6
_MOST_TERMS = 200_000


@dataclasses.dataclass(frozen=True)
class Relation:
    """One equation that the model's covariances satisfy.

    Attributes:
        kind: "independence": `first` is independent of `second`, given the parents of `second`. "variance": these two
            vertices share a colour. "weight": these two edges do.
    """

    kind: Literal["independence", "variance", "weight"]
    first: Any
    second: Any

    def __repr__(self) -> str:
        if self.kind == "independence":
            return f"{self.first} is independent of {self.second} given the parents of {self.second}"
        first, second = (x if isinstance(x, str) else " -> ".join(x) for x in (self.first, self.second))
        return f"{first} and {second} have the same {'weight' if self.kind == 'weight' else 'noise variance'}"


@functools.lru_cache(maxsize=8)
def _pairs(coloring: Coloring) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The positions of the two members of each relation, for the three kinds."""
    arrows = coloring.graph.arrows
    reached = np.eye(len(arrows), dtype=bool)
    for cause, effect in zip(coloring.causes[::-1].tolist(), coloring.effects[::-1].tolist(), strict=True):
        reached[cause] |= reached[effect]
    tested = ~arrows.T & ~reached

    def alike(partition: Partition) -> np.ndarray:
        leaders = np.unique(partition.color, return_index=True)[1][partition.color]
        others = np.flatnonzero(leaders != np.arange(len(leaders)))
        return np.stack([leaders[others], others], 1)

    return np.argwhere(tested)[:, ::-1], alike(coloring.vertices), alike(coloring.edges)


def relations(model: ColoredDAG) -> list[Relation]:
    """The equations that define the model, in the order of `polynomials` and `residuals`."""
    members = (model.variables, model.variables, list(model.coloring.edges.labels))
    kinds: tuple[Any, ...] = ("independence", "variance", "weight")
    return [
        Relation(kind, names[a], names[b])
        for kind, names, pairs in zip(kinds, members, _pairs(model.coloring), strict=True)
        for a, b in pairs.tolist()
    ]


def polynomials(model: ColoredDAG) -> tuple[Any, list[Any]]:
    """A symmetric SymPy matrix of symbols `sigma_i_j`, by position in `variables`, and each relation's polynomial.

    Products of two determinants are left unexpanded. A variable may have up to 5 parents, and the determinants
    200,000 terms in all.
    """
    import sympy

    graph, size = model.graph, len(model.variables)
    for crowded in (name for name in model.variables if len(graph.parents(name)) >= _LARGEST_MINOR):
        raise ValueError(
            f"{crowded!r} has {len(graph.parents(crowded))} parents, and polynomials are written out for at most "
            f"{_LARGEST_MINOR - 1}. `residuals` evaluates them for any number."
        )
    # Each variable has a determinant for each one that is not its descendant, which makes about half of all.
    if (terms := size // 2 * sum(math.factorial(len(edges) + 1) for edges in model.coloring.incoming)) > _MOST_TERMS:
        raise ValueError(
            f"The polynomials of this model have some {terms:,} terms, and the limit is {_MOST_TERMS:,}. `residuals` "
            "evaluates them for any number."
        )
    sigma = sympy.Matrix(size, size, lambda i, j: sympy.Symbol(f"sigma_{min(i, j)}_{max(i, j)}"))

    @functools.cache
    def determinant(rows: tuple[int, ...], columns: tuple[int, ...]) -> Any:
        terms = (
            (-1) ** k * sigma[rows[0], column] * term  # pyright: ignore
            for k, column in enumerate(columns)
            for term in sympy.Add.make_args(determinant(rows[1:], columns[:k] + columns[k + 1 :]))
        )
        return sympy.Add(*terms) if rows else sympy.S.One

    def minor(rows: Sequence[str], columns: Sequence[str], given: Sequence[str]) -> Any:
        return determinant(tuple(graph.indices([*rows, *given])), tuple(graph.indices([*columns, *given])))

    def fraction(member: Any) -> tuple[Any, Any]:
        i, j = (member, member) if isinstance(member, str) else member
        return minor([i], [j], [parent for parent in graph.parents(j) if parent != i]), minor([], [], graph.parents(j))

    def polynomial(relation: Relation) -> Any:
        if relation.kind == "independence":
            return minor([relation.first], [relation.second], graph.parents(relation.second))
        (a, b), (c, d) = fraction(relation.first), fraction(relation.second)
        return a * d - c * b

    return sigma, list(map(polynomial, relations(model)))


def residuals(model: ColoredDAG, covariance: Any) -> Any:
    """Each relation's polynomial at `covariance`, divided by its positive factors |Σ_{P,P}|.

    That leaves a partial covariance, a difference of noise variances or a difference of weights. The columns are in
    the order of `variables`, or named by a data frame. Leading axes are a batch, and JAX can differentiate the result.
    """
    names, coloring = list(model.variables), model.coloring
    if hasattr(covariance, "loc"):
        covariance = covariance.rename(index=str, columns=str).loc[names, names]
    covariance = checked_value("covariance", covariance, real)
    if covariance.shape[-2:] != (len(names),) * 2:
        raise ValueError(f"The model has {len(names)} variables, but the covariance has shape {covariance.shape}.")
    parents = np.full((len(names), max(1, *map(len, coloring.incoming))), -1)
    for node, edges in enumerate(coloring.incoming):
        parents[node, : len(edges)] = coloring.causes[edges]
    return in_double(_residuals, covariance, parents, coloring.causes, coloring.effects, _pairs(coloring))[0]


def _differences(leftover: Any, weights: Any, pairs: Sequence[Any]) -> list[Any]:
    """`leftover[j, i]` is the covariance of variable i with the residual of j on its parents."""
    (i, j), (a, b), (e, f) = (pair.T for pair in pairs)
    return [leftover[j, i], leftover[a, a] - leftover[b, b], weights[e] - weights[f]]


def _residuals(covariance: jax.Array, parents: Any, causes: Any, effects: Any, pairs: Any) -> list[jax.Array]:
    def evaluate(sigma: jax.Array) -> jax.Array:
        def regress(node: jax.Array, given: jax.Array) -> jax.Array:
            used = given >= 0
            gram = jnp.where(used[:, None] & used[None], sigma[given[:, None], given[None]], jnp.eye(len(given)))
            return jnp.zeros(len(sigma)).at[given].add(jnp.linalg.solve(gram, jnp.where(used, sigma[given, node], 0)))

        weights = jax.vmap(regress)(jnp.arange(len(sigma)), parents)
        return jnp.concatenate(_differences(sigma - weights @ sigma, weights[effects, causes], pairs))

    return [jnp.vectorize(evaluate, signature="(p,p)->(r)")(covariance)]


def is_submodel(model: ColoredDAG, other: ColoredDAG) -> bool:
    """Whether each covariance matrix of `model` is one of `other`.

    The relations of `other` are evaluated exactly at a random point of `model`, modulo a prime of 127 bits. The chance
    that a polynomial vanishes there without vanishing everywhere is below 1e-25.
    """
    other.graph.marks_in_order(model.variables)
    order = model.graph.indices(other.variables)
    sigma, coloring = _random_point(model.coloring)[np.ix_(order, order)], other.coloring
    leftover, weights = sigma.copy(), np.zeros(len(coloring.causes), object)
    for node, edges in enumerate(coloring.incoming):
        parents = coloring.causes[edges]
        weights[edges] = _solve_exactly(sigma[np.ix_(parents, np.append(parents, node))])
        leftover[node] -= weights[edges] @ sigma[parents]
    return not any((part % _PRIME).any() for part in _differences(leftover, weights, _pairs(coloring)))


def is_equivalent(model: ColoredDAG, other: ColoredDAG) -> bool:
    """Whether the two models have the same set of covariance matrices."""
    return is_submodel(model, other) and is_submodel(other, model)


def _random_point(coloring: Coloring) -> np.ndarray:
    generator = random.Random(0)
    weights, variances = (
        np.array([generator.randrange(_PRIME) for _ in partition.classes], object)[partition.color]
        for partition in (coloring.edges, coloring.vertices)
    )
    sigma = np.zeros((len(variances),) * 2, object)
    for node in coloring.graph.indices(coloring.graph.topological_order()):
        edges = coloring.incoming[node]
        sigma[node] = sigma[:, node] = weights[edges] @ sigma[coloring.causes[edges]] % _PRIME
        sigma[node, node] = (weights[edges] @ sigma[coloring.causes[edges], node] + variances[node]) % _PRIME
    return sigma


def _solve_exactly(augmented: np.ndarray) -> np.ndarray:
    for k in range(len(augmented)):
        row = augmented[k] * pow(augmented[k, k], -1, _PRIME) % _PRIME
        augmented = (augmented - np.outer(augmented[:, k], row)) % _PRIME
        augmented[k] = row
    return augmented[:, -1]
