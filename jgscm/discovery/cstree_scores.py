"""The CS-BDeu score of every stage with up to two context variables, and the best staging among them."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.core
import jax.scipy.special
import numpy as np
import scipy.special

from jgscm.cstree.structure import Face
from jgscm.model.values import is_traced, namespace

NEVER = -1e30
"""The score of a split that is not allowed. It is finite, so that differences of such scores are numbers."""

_BLOCK = 128  # rows for one matrix product
_WORTH_COMPILING = 2**28  # for fewer operations, NumPy is done before XLA has compiled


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
        flags = np.zeros((rows + 1, starts[-1]), bool)  # the last row fills up blocks
        flags[np.arange(rows), starts[codes] + np.arange(count)[:, None]] = 1
        same = owners[:, None] == owners
        outcomes, kinds = np.unique(sizes[owners] * np.where(same, 1, sizes[owners, None]), return_inverse=True)
        # Within one variable only equal slots share rows, so its own sum holds just the unsplit stage.
        unsplit = np.arange(count)[:, None] == owners
        prices = penalty * np.where(unsplit, 1, sizes[:, None])
        whole, split = np.empty(count), np.empty((count, count, starts[-1]))
        compiled = count * same.size * (rows / _BLOCK + 4 * sizes.mean()) > _WORTH_COMPILING
        score: Callable[..., Any] = _compiled_scores if compiled else _scores
        with jax.core.eval_context(), jax.enable_x64(True):
            shared: Any = flags, kinds.astype(np.int32), prior_weight / outcomes
            shared = jax.device_put(shared) if compiled else shared
            for node in range(count):
                report(f"counting for variable {node + 1} of {count}")
                blocks = _blocks(np.where(own[node], codes[node], -1), sizes[node], sizes[0])
                whole[node], scores = score(*shared, *blocks, sizes[node], prior_weight, tuple(starts.tolist()))
                np.subtract(scores, prices, out=split[node])
                split[node, ~allowed[:, node]] = split[node][:, ~allowed[owners, node]] = NEVER
                if context_size == 1:
                    split[node, ~unsplit] = NEVER
        return cls(sizes, starts, whole - penalty, split)

    def best_staging(self, node: int, earlier: np.ndarray) -> list[Face]:
        """The closed form of the sum over stagings, with maxima in place of its sums."""
        if not len(earlier):
            return [()]
        options = self.split[node, earlier]
        best, totals = options.max(0), np.zeros(len(self.sizes))
        for start, stop in itertools.pairwise(self.starts):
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


def _python_loop(start: int, stop: int, body: Callable[[Any, Any], Any], state: Any) -> Any:
    return functools.reduce(lambda carried, step: body(step, carried), range(start, stop), state)


def _pair_counts(flags: Any, blocks: Any, start: Any, stop: Any) -> Any:
    """How many rows of some blocks lie in each pair of slots."""
    if is_traced(flags):

        def add_block(block: Any, counts: Any) -> Any:
            chosen = flags[blocks[block]].astype(np.float32)
            return counts + (chosen.T @ chosen).astype(np.int32)  # zeros and ones are exact at any precision

        return jax.lax.fori_loop(start, stop, add_block, np.zeros(flags.shape[1:] * 2, np.int32))
    # Bits rather than small matrix products, for which BLAS's threads wait on each other when the machine is busy.
    counts = np.zeros(flags.shape[1:] * 2, np.int32)
    packed = np.ascontiguousarray(np.packbits(flags[blocks[start:stop].ravel()], axis=0).T)
    for word in packed.view(np.uint64).T.copy():
        counts += np.bitwise_count(word[:, None] & word)
    return counts


def _scores(
    flags: Any, kinds: Any, priors: Any, blocks: Any, bounds: Any, size: Any, weight: Any, starts: tuple[int, ...]
) -> tuple[Any, Any]:
    """One variable's `whole` and `split`."""
    xp, traced = namespace(flags), is_traced(flags)
    loop: Any = jax.lax.fori_loop if traced else _python_loop
    log_gamma = (jax.scipy.special if traced else scipy.special).gammaln

    def rising(prior: Any, counts: Any) -> Any:
        return xp.where(counts > 0, log_gamma(prior + counts) - log_gamma(prior), 0)

    def cells(share: Any, counts: Any) -> Any:
        # There are far fewer different counts than cells, unless the rows are very many.
        if len(priors) * len(flags) > kinds.size:
            return rising(share[kinds], counts)
        values = rising(share[:, None], xp.arange(len(flags))[None]).ravel()
        return (jax.lax.optimization_barrier(values) if traced else values)[kinds * len(flags) + counts]

    def add_category(code: Any, state: Any) -> Any:
        whole, scores, rows, total = state
        counts = _pair_counts(flags, blocks, bounds[code], bounds[code + 1])
        seen = counts.diagonal()[np.array(starts[:-1])].sum()  # over the categories of the first variable
        return whole + rising(weight / size, seen), scores + cells(priors / size, counts), rows + seen, total + counts

    empty = xp.zeros(()), xp.zeros(kinds.shape), xp.zeros((), int), xp.zeros_like(kinds)
    whole, scores, rows, total = loop(0, size, add_category, empty)
    scores = scores - cells(priors, total)
    levels = (xp.pad(scores[a:b], ((0, starts[1] - b + a), (0, 0))) for a, b in itertools.pairwise(starts))
    return whole - rising(weight, rows), sum(levels)


_compiled_scores: Any = jax.jit(_scores, static_argnames="starts")
