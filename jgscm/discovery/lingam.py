"""Linear models with non-Gaussian noise."""

import dataclasses
import math
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgscm.data.kinds import check_measurements
from jgscm.data.settings import Dataset
from jgscm.discovery.checks import check_penalty, require_observational
from jgscm.discovery.permutations.climber import Climber
from jgscm.discovery.progress import progress
from jgscm.discovery.result import Discovery
from jgscm.discovery.scores import GaussianBIC
from jgscm.fitting.verb import fit
from jgscm.gaussian.model import ColoredDAG
from jgscm.gaussian.moments import are_moments
from jgscm.gaussian.precision import in_double
from jgscm.graph.dag import DAG
from jgscm.graph.knowledge import Knowledge, Rules

_CHUNK_NUMBERS = 2**16
_NORMAL = 4.6  # the Jarque–Bera statistic of Gaussian noise is below this nine times in ten


@dataclasses.dataclass(frozen=True)
class LiNGAM:
    """DirectLiNGAM (Shimizu et al.), with the pairwise likelihood ratios of Hyvärinen and Smith.

    It finds the variable that looks most like a cause of all others, regresses it out, and repeats. BIC then chooses
    the parents in that order. The result is a DAG, and `.model` has its weights. It takes observational measurements,
    and warns if neighbours both have noise that looks Gaussian, since nothing then supports their direction.

    Args:
        penalty: Of the BIC. 1 is the textbook's.
        knowledge: Required and forbidden edges, and tiers.
    """

    penalty: float = 2.0
    _: dataclasses.KW_ONLY
    knowledge: Knowledge | None = None

    def __post_init__(self) -> None:
        check_penalty(self.penalty)

    def search(self, data: Any) -> Discovery:
        if are_moments(data):
            raise ValueError("LiNGAM needs the rows: moments say nothing about the shape of the noise.")
        dataset = Dataset.of(data)
        require_observational(dataset.interventions, "LiNGAM", "OrderSearch()")
        check_measurements(dataset, "LiNGAM")
        score, rules = GaussianBIC(self.penalty).bind(dataset), Rules.of(self.knowledge, dataset.names)
        columns = np.concatenate(dataset.numbers()).T.copy()
        columns -= columns.mean(1, keepdims=True)
        with progress("LiNGAM") as report:
            order = _causal_order(columns.copy(), rules, report)
            dag = DAG.from_numpy(Climber(score, rules, 0, report, order).dag().adjacency(), dataset.names)
        model = fit(ColoredDAG(dag), dataset).model
        _warn_of_gaussian_noise(model, columns)
        return Discovery(dag, model=model)


def _causal_order(residuals: np.ndarray, rules: Rules, report: Any) -> np.ndarray:
    size, rows = residuals.shape
    left, order = np.arange(size), []
    chunk = max(1, min(_CHUNK_NUMBERS // rows, size**2))
    pairs = np.zeros((-(-(size**2) // chunk), chunk, 2), np.int32)  # of one shape, so that it compiles once
    while len(left) > 1:
        report(f"{len(order)} of {size} variables placed")
        residuals[left] /= residuals[left].std(1, keepdims=True)
        correlations = residuals @ residuals.T / rows
        count = len(left) ** 2
        pairs.reshape(-1, 2)[:count] = np.stack(np.meshgrid(left, left, indexing="ij"), -1).reshape(-1, 2)
        (entropies,) = in_double(_entropies, residuals, correlations, pairs, -(-count // chunk))
        entropies = entropies.ravel()[:count].reshape(len(left), -1)
        # At [i, j]: the entropy of the model j → i, less that of i → j.
        ratios = entropies + entropies.diagonal() - (entropies + entropies.diagonal()).T
        doubts = (np.minimum(ratios, 0) ** 2).sum(1)
        # A tie means that no pair speaks against either; the evidence in their favour then decides.
        waiting = rules.precedes[np.ix_(left, left)].any(0)
        order.append(first := left[np.lexsort((-ratios.sum(1), doubts, waiting))[0]])
        left = left[left != first]
        residuals[left] -= correlations[left, first, None] * residuals[first]
    return np.array([*order, *left])


def _entropies(columns: jax.Array, correlations: jax.Array, pairs: jax.Array, chunks: jax.Array) -> list[jax.Array]:
    """For each pair (i, j), the entropy of the standardised residual of i on j; for (i, i), that of i itself."""

    def fill(at: jax.Array, entropies: jax.Array) -> jax.Array:
        i, j = pairs[at, :, 0], pairs[at, :, 1]
        slopes = jnp.where(i == j, 0, correlations[i, j])[:, None]
        # Only the subtraction needs doubles.
        u = ((columns[i] - slopes * columns[j]) * jax.lax.rsqrt(1 - slopes**2)).astype(jnp.float32)
        even = (jnp.abs(u) + jnp.log(1 + jnp.exp(-2 * jnp.abs(u))) - (math.log(2) + 0.37457)).mean(1)
        odd = (u * jnp.exp(-u * u / 2)).mean(1)
        return entropies.at[at].set(-79.047 * even.astype(float) ** 2 - 7.4129 * odd.astype(float) ** 2)

    return [jax.lax.fori_loop(0, chunks, fill, jnp.zeros(pairs.shape[:2]))]


def _warn_of_gaussian_noise(model: ColoredDAG, columns: np.ndarray) -> None:
    noises, index = columns.copy(), model.graph.index
    for (cause, effect), weight in model.weights.items():
        noises[index(effect)] -= weight * columns[index(cause)]
    noises /= noises.std(1, keepdims=True)
    squares = noises * noises
    normal = noises.shape[1] / 6 * ((squares * noises).mean(1) ** 2 + ((squares**2).mean(1) - 3) ** 2 / 4) < _NORMAL
    if unsupported := sorted((a, b) for a, b in model.graph.directed_edges if normal[index(a)] and normal[index(b)]):
        warnings.warn(
            f"The noise looks Gaussian at both ends of {len(unsupported)} edges, such as "
            f"{' -> '.join(unsupported[0])}, so LiNGAM may be guessing their directions. Use the default method.",
            stacklevel=4,
        )
