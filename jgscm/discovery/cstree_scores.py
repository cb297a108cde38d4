"""The CS-BDeu score of every stage with up to two context variables, and the best staging among them."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln

from jgscm.cstree.structure import Face

NEVER = -1e30
"""The score of a split that is not allowed. It is finite, so that differences of such scores are numbers."""

_BLOCK = 128  # rows for one matrix product
_MOST_TABULATED = 2**22


@dataclasses.dataclass(frozen=True)
class StageScores:
    """Log marginal likelihoods, less a penalty for each stage. The variables are sorted by falling size.

    A slot stands for one category v of one variable k, and is `starts[v] + k`.

    Attributes:
        whole: [j] is the score of j with a single stage.
        split: [j, l, slot] is that of j's stages within k = v, if they are split on l. For l = k it is one stage.
    """

    sizes: np.ndarray
    starts: np.ndarray
    whole: np.ndarray
    split: np.ndarray

    @classmethod
    def of(
        cls,
        codes: np.ndarray,
        own: np.ndarray,
        sizes: np.ndarray,
        allowed: np.ndarray,
        prior_weight: float,
        penalty: float,
        context_size: int,
        report: Callable[[str], None],
    ) -> "StageScores":
        """`codes` and `own` are the observations, and `allowed[k, j]` says whether k may be in a context of j."""
        count, rows = codes.shape
        starts = np.cumsum([0, *((sizes > level).sum() for level in range(sizes[0]))])
        owners = np.concatenate([np.arange(width) for width in np.diff(starts)])
        flags = np.zeros((rows + 1, starts[-1]), np.float32)  # the last row fills up blocks
        flags[np.arange(rows), starts[codes] + np.arange(count)[:, None]] = 1
        same = owners[:, None] == owners
        outcomes, kinds = np.unique(sizes[owners] * np.where(same, 1, sizes[owners, None]), return_inverse=True)
        # Within one variable only equal slots share rows, so its own sum holds just the unsplit stage.
        unsplit = np.arange(count)[:, None] == owners
        prices = penalty * np.where(unsplit, 1, sizes[:, None])
        whole, split = np.empty(count), np.empty((count, count, starts[-1]))
        with jax.core.eval_context(), jax.enable_x64(True):
            shared = jax.device_put((flags, owners, kinds.astype(np.int32), prior_weight / outcomes))
            for node in range(count):
                report(f"counting for variable {node + 1} of {count}")
                blocks = _blocks(np.where(own[node], codes[node], -1), sizes[node], sizes[0])
                whole[node], scores = _scores(*shared, *blocks, sizes[node], prior_weight, count)
                np.subtract(scores, prices, out=split[node])
                split[node, ~allowed[:, node]] = split[node][:, ~allowed[owners, node]] = NEVER
                if context_size == 1:
                    split[node, ~unsplit] = NEVER
        return cls(sizes, starts, whole - penalty, split)

    def best_staging(self, node: int, earlier: Sequence[int]) -> list[Face]:
        """The closed form of the sum over stagings, with maxima in place of its sums."""
        if not len(earlier):
            return [()]
        options = self.split[node, earlier]
        best, totals = options.max(0), np.zeros(len(self.sizes))
        for start, stop in zip(self.starts, self.starts[1:], strict=False):
            totals[: stop - start] += best[start:stop]
        first = int(earlier[totals[earlier].argmax()])
        if totals[first] <= self.whole[node] + _tie(self.whole[node]):
            return [()]
        faces: list[Face] = []
        for code, slot in enumerate(self.starts[: self.sizes[first]] + first):
            if best[slot] <= self.split[node, first, slot] + _tie(best[slot]):
                faces.append(((first, code),))
            else:
                second = int(earlier[options[:, slot].argmax()])
                faces += [((first, code), (second, other)) for other in range(self.sizes[second])]
        return faces


def _tie(score: float) -> float:
    """A split that gains less than this, as of a context that no row reaches, gains only rounding."""
    return 1e-9 + 1e-12 * abs(score)


def _blocks(column: np.ndarray, size: int, largest: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows in blocks that each have one category, and each category's first block. Shapes are alike for all."""
    blocks, bounds = np.full((len(column) // _BLOCK + largest, _BLOCK), len(column)), np.zeros(largest + 1, int)
    for code in range(size):
        (rows,) = np.nonzero(column == code)
        blocks[bounds[code] :].ravel()[: len(rows)] = rows
        bounds[code + 1] = bounds[code] - (-len(rows) // _BLOCK)
    return blocks, bounds


def _rising(prior: Any, counts: Any) -> Any:
    return jnp.where(counts > 0, gammaln(prior + counts) - gammaln(prior), 0)


@jax.jit(static_argnames="count")
def _scores(
    flags: Any, owners: Any, kinds: Any, priors: Any, blocks: Any, bounds: Any, size: Any, weight: Any, count: int
) -> tuple[Any, Any]:
    """One variable's `whole` and `split`. One product counts its rows of a category in all pairs of slots."""

    def cells(share: Any, counts: Any) -> Any:
        # There are far fewer different counts than cells, unless the rows are very many.
        if len(priors) * len(flags) > min(_MOST_TABULATED, kinds.size):
            return _rising(share[kinds], counts)
        values = _rising(*jnp.broadcast_arrays(share[:, None], jnp.arange(len(flags))[None]))
        return jax.lax.optimization_barrier(values).ravel()[kinds * len(flags) + counts]

    def add_block(block: Any, counts: Any) -> Any:
        chosen = flags[blocks[block]]
        return counts + (chosen.T @ chosen).astype(np.int32)  # zeros and ones are exact at any precision

    def add_category(code: Any, state: Any) -> Any:
        whole, scores, rows, total = state
        counts = jax.lax.fori_loop(bounds[code], bounds[code + 1], add_block, jnp.zeros_like(kinds))
        seen = jnp.where(owners == 0, counts.diagonal(), 0).sum()
        return whole + _rising(weight / size, seen), scores + cells(priors / size, counts), rows + seen, total + counts

    empty = jnp.zeros(()), jnp.zeros(kinds.shape), jnp.zeros((), int), jnp.zeros_like(kinds)
    whole, scores, rows, total = jax.lax.fori_loop(0, size, add_category, empty)
    return whole - _rising(weight, rows), jax.ops.segment_sum(scores - cells(priors, total), owners, count)
