"""Compiled local search for one variable's parents, and their blocks, among the variables before it in an order.

A family is a record with the regression of its variable on the sums of its blocks. From the inverse H of their Gram
matrix, each move is priced without a refit: it frees one coefficient, then imposes one linear constraint. A cost is
−2 times the score, up to a constant. The `covariances` are followed by one more matrix, which has at [child, parent]
what background knowledge adds to the cost of that edge.
"""

import math
from typing import Any

import numpy as np

from jgscm.discovery.compilation import integer, kernel

PLAIN, FREE, PROPER = range(3)
"""What blocks may be: single parents, any sets, or sets of two and more."""

OUT = -1
"""The block of a variable that is no parent."""

NOTHING = -1
TOLERANCE = 1e-6
_SEEDS = 4
_HOPEFUL = 2 / 3  # of a block's toll: the first parent of a pair brings about half of the pair's gain


def family_type(capacity: int) -> np.dtype:
    """The record of a family with up to `capacity` parents."""
    room = capacity + 1
    return np.dtype(
        [
            ("node", "i8"),
            ("pool", "i8"),
            ("rows", "f8"),
            ("toll", "f8"),  # the cost of a block
            ("fee", "f8"),  # the cost of a parent
            ("noise", "f8"),  # the noise variance if it is given, or else 0
            ("cost", "f8"),
            ("variance", "f8"),
            ("worth", "f8"),  # the drop in variance below which a new block is hopeless
            ("parents", "i8"),
            ("blocks", "i8"),
            ("parent", "i4", room),
            ("block", "i4", room),
            ("members", "i4", room),
            ("weight", "f8", room),
            ("inverse", "f8", (room, room)),
            # Scratch space of `scan`.
            ("overlap", "f8", room),
            ("projection", "f8", room),
            ("seed_change", "f8", _SEEDS),
            ("seed_parent", "i8", _SEEDS),
            ("seed_block", "i8", _SEEDS),
        ],
        align=True,
    )


@kernel
def copy(source: Any, target: Any) -> None:
    target.node, target.pool, target.rows, target.toll = source.node, source.pool, source.rows, source.toll
    target.noise, target.cost, target.variance, target.worth = source.noise, source.cost, source.variance, source.worth
    target.parents, target.blocks, target.fee = source.parents, source.blocks, source.fee
    for i in range(source.parents):
        target.parent[i], target.block[i] = source.parent[i], source.block[i]
    for k in range(source.blocks):
        target.members[k], target.weight[k] = source.members[k], source.weight[k]
        for m in range(source.blocks):
            target.inverse[k, m] = source.inverse[k, m]


@kernel
def find(family: Any, parent: int) -> int:
    """The place of `parent` in the family, or the number of its parents."""
    place = 0
    while place < family.parents and family.parent[place] != parent:
        place += 1
    return place


@kernel
def _renumber(family: Any) -> None:
    """Drops the parents that are `OUT`, and numbers the blocks that remain from 0."""
    renamed, kept, blocks = family.members, 0, 0
    for k in range(family.blocks + 1):
        renamed[k] = NOTHING
    for i in range(family.parents):
        k = family.block[i]
        if k != OUT:
            if renamed[k] == NOTHING:
                renamed[k] = blocks
                blocks += 1
            family.parent[kept], family.block[kept] = family.parent[i], renamed[k]
            kept += 1
    family.parents, family.blocks = kept, blocks
    for k in range(blocks):
        family.members[k] = 0
    for i in range(kept):
        family.members[family.block[i]] += 1


@kernel
def refit(family: Any, covariances: Any) -> None:
    """Brings the record up to date with its parents and their blocks."""
    _renumber(family)
    covariance, matrix, size = covariances[family.pool], family.inverse, family.blocks
    for k in range(size + 1):
        for m in range(size + 1):
            matrix[k, m] = 0.0
    matrix[size, size] = covariance[family.node, family.node]
    for i in range(family.parents):
        k, parent = family.block[i], family.parent[i]
        matrix[k, size] += covariance[parent, family.node]
        matrix[size, k] = matrix[k, size]
        for j in range(family.parents):
            matrix[k, family.block[j]] += covariance[parent, family.parent[j]]
    for k in range(size):  # Gauss-Jordan, which leaves H, the weights beside it, and the variance in the corner
        reciprocal, matrix[k, k] = 1 / matrix[k, k], 1.0
        for m in range(size + 1):
            matrix[k, m] *= reciprocal
        for row in range(size + 1):
            if row != k:
                factor, matrix[row, k] = matrix[row, k], 0.0
                for m in range(size + 1):
                    matrix[row, m] -= factor * matrix[k, m]
    for k in range(size):
        family.weight[k] = matrix[k, size]
    family.variance = matrix[size, size]
    misfit = family.variance / family.noise if family.noise else math.log(family.variance)
    charges = family.toll * size + family.fee * family.parents
    for i in range(family.parents):
        charges += covariances[-1, family.node, family.parent[i]]
    family.cost = family.rows * misfit + charges if family.variance > 0 else math.inf
    least = (1 - _HOPEFUL) * family.toll / family.rows
    family.worth = family.noise * least if family.noise else -family.variance * math.expm1(-least)


@kernel
def move(family: Any, covariances: Any, parent: int, source: int, target: int) -> None:
    """Puts `parent` into the block `target`; with no parent, all of the block `source`."""
    if parent == NOTHING:
        for i in range(family.parents):
            if family.block[i] == source:
                family.block[i] = target
    else:
        place = find(family, parent)
        family.parent[place], family.block[place] = parent, target
        family.parents += place == family.parents
    refit(family, covariances)


@kernel
def _change(family: Any, variance: float, blocks: int, parents: int) -> float:
    """The change in cost for changes in the variance and in the numbers of blocks and of parents."""
    misfit = variance / family.noise if family.noise else math.log1p(variance / family.variance)
    return family.rows * misfit + family.toll * blocks + family.fee * parents


@kernel
def _contrast(family: Any, source: int, target: int) -> tuple[float, float, float]:
    """For v = e_source − e_target, where e_OUT = 0: v · weights, v · H v, and v · projection."""
    gap = spread = along = 0.0
    if source != OUT:
        gap, spread, along = family.weight[source], family.inverse[source, source], family.projection[source]
    if target != OUT:
        gap -= family.weight[target]
        spread += family.inverse[target, target] - (2 * family.inverse[source, target] if source != OUT else 0.0)
        along -= family.projection[target]
    return gap, spread, along


@kernel
def _project(family: Any, covariance: Any, candidate: int) -> tuple[float, float]:
    """Regresses `candidate` on the blocks. Returns its residual's variance, and covariance with the variable."""
    for k in range(family.blocks):
        family.overlap[k] = 0.0
    for i in range(family.parents):
        family.overlap[family.block[i]] += covariance[family.parent[i], candidate]
    rest, link = covariance[candidate, candidate], covariance[family.node, candidate]
    for k in range(family.blocks):
        projection = 0.0
        for m in range(family.blocks):
            projection += family.inverse[k, m] * family.overlap[m]
        family.projection[k] = projection
        rest -= projection * family.overlap[k]
        link -= family.weight[k] * family.overlap[k]
    return rest, link


@kernel
def _remember(family: Any, change: float, parent: int, target: int) -> None:
    worst = 0
    for seed in range(_SEEDS):
        if family.seed_change[seed] > family.seed_change[worst]:
            worst = seed
    if change < family.seed_change[worst]:
        family.seed_change[worst], family.seed_parent[worst], family.seed_block[worst] = change, parent, target


@kernel
def scan(
    family: Any, covariances: Any, position: Any, rule: int, only: int, lonely: int
) -> tuple[float, int, int, int]:
    """The best move: its change in cost, then the arguments of `move`.

    Hopeful moves that `PROPER` forbids because they leave a block of one are remembered as seeds.

    Args:
        only: The one candidate to try, or `NOTHING` for all, and for merging and dropping blocks too.
        lonely: A block of one that the move must mend, however much that costs, or `NOTHING`.
    """
    covariance, blocks, extras = covariances[family.pool], family.blocks, covariances[-1, family.node]
    best = (-TOLERANCE if lonely == NOTHING else math.inf, integer(NOTHING), integer(OUT), integer(OUT))
    for seed in range(_SEEDS):
        family.seed_change[seed], family.seed_parent[seed] = _HOPEFUL * family.toll, NOTHING
    for source in range(blocks if only == NOTHING else 0):
        for target in range(OUT, 0 if rule == PLAIN else source if lonely == NOTHING else blocks):
            if target != source and (lonely == NOTHING or lonely == source):  # noqa: SIM109 (compiles faster)
                gap, spread, _ = _contrast(family, source, target)
                dropped = family.members[source] if target == OUT else 0
                change = _change(family, gap * gap / spread, integer(-1), integer(-dropped))
                for i in range(family.parents if dropped else 0):
                    change -= extras[family.parent[i]] if family.block[i] == source else 0.0
                if change < best[0]:
                    best = (change, integer(NOTHING), source, target)
    first, last = (0, len(position)) if only == NOTHING else (only, only + 1)
    for candidate in range(first, last):
        if position[candidate] >= position[family.node] or covariance[candidate, candidate] == 0:
            continue
        place = find(family, candidate)
        source = integer(family.block[place] if place < family.parents else OUT)
        company = 0 if source == OUT else family.members[source]
        extra = extras[candidate]
        if company == 1 or place == len(family.parent) - 1 or extra == math.inf:
            continue
        rest, link = _project(family, covariance, candidate)
        if lonely == NOTHING and rest > 0 and (link * link > family.worth * rest or extra < 0):
            change = _change(family, -link * link / rest, integer(1), integer(source == OUT)) + extra * (source == OUT)
            if rule == PROPER:
                _remember(family, change, candidate, blocks)
            elif change < best[0]:
                best = (change, candidate, source, blocks)
        for target in range(OUT, OUT if rule == PLAIN else blocks):
            if target == source or (lonely != NOTHING and target != lonely):
                continue
            gap, spread, along = _contrast(family, source, target)
            slack = 1 - along
            variance = (gap * gap * rest + 2 * gap * link * slack - link * link * spread) / (rest * spread + slack**2)
            joined = integer(source == OUT) - integer(target == OUT)
            if rule == PROPER and company == 2:
                if variance < 2 * family.worth:
                    _remember(family, _change(family, variance, integer(0), joined) + extra * joined, candidate, target)
            elif variance < 0 or target == OUT or lonely != NOTHING or extra < 0:
                change = _change(family, variance, integer(0), joined) + extra * joined
                if change < best[0]:
                    best = (change, candidate, source, target)
    return best


@kernel
def _descend(family: Any, covariances: Any, position: Any, rule: int, only: int) -> None:
    """Mends the blocks that `rule` forbids, and takes the best move while there is a good one."""
    while True:
        lonely = integer(NOTHING)
        for k in range(family.blocks if rule == PROPER else 0):
            if family.members[k] == 1:
                lonely = k
        change, parent, source, target = scan(family, covariances, position, rule, only, lonely)
        if lonely == NOTHING and change >= -TOLERANCE:
            return
        before, only = family.cost, integer(NOTHING)
        move(family, covariances, parent, lonely if parent == source == OUT else source, target)
        if lonely == NOTHING and not family.cost < before:  # rounding promised the gain
            for seed in range(_SEEDS):
                family.seed_parent[seed] = NOTHING
            return


@kernel
def has_seed(family: Any) -> bool:
    return family.seed_parent[0] != NOTHING


@kernel
def improve(family: Any, spare: Any, covariances: Any, position: Any, rule: int, only: int) -> None:
    """Descends to a family that no move improves, nor a seed followed by a descent."""
    _descend(family, covariances, position, rule, only)
    seed = 0
    while seed < _SEEDS and family.seed_parent[seed] != NOTHING:
        copy(family, spare)
        move(spare, covariances, family.seed_parent[seed], integer(OUT), family.seed_block[seed])
        _descend(spare, covariances, position, rule, integer(NOTHING))
        seed += 1
        if spare.cost < family.cost - TOLERANCE:
            copy(spare, family)
            _descend(family, covariances, position, rule, integer(NOTHING))
            seed = 0
