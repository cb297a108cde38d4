"""Compiled stretches of search. Each is short, so that Ctrl-C is heard between them."""

from typing import Any

import numpy as np

from jgscm.discovery.compilation import entry_point, fingerprint, integer, kernel
from jgscm.discovery.permutations import calls, moves
from jgscm.discovery.permutations import memo as families
from jgscm.discovery.permutations.memo import enter, follow
from jgscm.discovery.permutations.moves import draw, slide, tuck

ORDER, FAMILY, SEEN, QUEUE, QUEUED = range(5)
"""The rows of each level of `saved`: a state to return to, and the bookkeeping of the search that goes on from it."""

_MOST_TUCKS = 5


@kernel
def _save(state: Any, saved: Any, row: int) -> None:
    for i in range(len(state.order)):
        saved[row, ORDER, i], saved[row, FAMILY, i] = state.order[i], state.family[i]


@kernel
def _restore(state: Any, saved: Any, row: int) -> None:
    for i in range(len(state.order)):
        state.order[i], state.family[i] = saved[row, ORDER, i], saved[row, FAMILY, i]
        state.position[state.order[i]] = 2 * i


@kernel
def _gain(memo: Any, state: Any, former: Any) -> float:
    gain = 0.0
    for node in range(len(former)):
        if state.family[node] != former[node]:
            gain += memo.entries[state.family[node]].score - memo.entries[former[node]].score
    return gain


@kernel
def _parents(memo: Any, number: int) -> tuple[int, int]:
    """Where a family's parents start among the items, and how many there are."""
    return memo.entries[number].start, memo.entries[number].wishes - memo.entries[number].start


@kernel
def _wake(memo: Any, state: Any, work: Any, waiting: int) -> int:
    """Queues each variable whose family has changed, and its parents old and new. Returns the queue's length."""
    for place in range(len(state.order)):
        node = state.order[place]
        if state.family[node] != work[SEEN, node]:
            for number in (work[SEEN, node], state.family[node]):
                start, count = _parents(memo, integer(number))
                for i in range(-1, count):
                    other = node if i < 0 else memo.items[start + i].variable
                    if not work[QUEUED, other]:
                        work[QUEUED, other], work[QUEUE, waiting], waiting = 1, other, waiting + 1
            work[SEEN, node] = state.family[node]
    return waiting


@kernel
def _kick(memo: Any, state: Any, node: int) -> None:
    """Turns a few edges round, or lets a variable have a later one that it would gain from, each close to the last."""
    for _ in range(1 + draw(state.random, integer(_MOST_TUCKS))):
        entry = memo.entries[state.family[node]]
        first, end = (entry.start, entry.wishes) if draw(state.random, integer(3)) else (entry.wishes, entry.end)
        # Random priorities go by place, since the items are in the order of the columns.
        other, highest, salt = node, -1, 2 * draw(state.random, integer(2**30)) + 1
        for i in range(first, end):
            priority = (state.position[memo.items[i].variable] + salt) ** 2 * salt >> 20 & 0xFFFF
            if priority > highest:
                other, highest = integer(memo.items[i].variable), priority
        if state.position[other] < state.position[node]:
            tuck(memo, state, other, node)
        elif other != node:
            tuck(memo, state, node, other)
        node = other if draw(state.random, integer(2)) else node


@kernel
def _restart(memo: Any, state: Any, saved: Any, node: int, slack: float) -> float:
    """Perturbs the order near `node` and climbs from there. The result is kept unless it is worse."""
    work, tolerance = saved[0], memo.header[0].tolerance
    _save(state, saved, integer(0))
    for i in range(len(state.order)):
        work[SEEN, i], work[QUEUED, i] = state.family[i], 0
    _kick(memo, state, node)
    waiting = _wake(memo, state, work, integer(0))
    while waiting:
        pick, waiting = draw(state.random, waiting), waiting - 1
        node = integer(work[QUEUE, pick])
        work[QUEUE, pick] = work[QUEUE, waiting]
        if slide(memo, state, node, slack):
            waiting = _wake(memo, state, work, waiting)
        work[QUEUED, node] = 0
    gain = _gain(memo, state, work[FAMILY])
    if gain < -tolerance:
        _restore(state, saved, integer(0))
    return gain if gain > tolerance else 0.0


@kernel
def _is_covered(memo: Any, state: Any, cause: int, effect: int) -> bool:
    mine, theirs = memo.entries[state.family[cause]].key, memo.entries[state.family[effect]].key
    return mine ^ memo.keys[0, cause] ^ memo.keys[1, cause] == theirs ^ memo.keys[0, effect]


@kernel
def _signature(memo: Any, state: Any) -> int:
    total = np.uint64(0)
    for number in state.family:
        total += memo.entries[number].key
    return integer(total)


@kernel
def _explore(memo: Any, state: Any, saved: Any, visited: Any, node: int) -> float:
    """Tucks each edge into `node`, and after a tie the covered edges, depth first, until the score rises."""
    size, depth, tolerance = len(state.order), integer(0), memo.header[0].tolerance
    _save(state, saved, depth)
    saved[0, QUEUE, 0], saved[0, QUEUED, 0] = state.position[node] >> 1, 0  # a place and a parent to go on from
    while depth >= 0:
        place, slot = saved[depth, QUEUE, 0], saved[depth, QUEUED, 0]
        effect = integer(state.order[place])
        start, count = _parents(memo, integer(state.family[effect]))
        if slot == count:
            saved[depth, QUEUE, 0], saved[depth, QUEUED, 0] = place + 1, 0
            if depth == 0 or place + 1 == size:
                depth -= 1
                _restore(state, saved, max(depth, 0))
            continue
        saved[depth, QUEUED, 0], cause = slot + 1, integer(memo.items[start + slot].variable)
        if (depth and not _is_covered(memo, state, cause, effect)) or not tuck(memo, state, cause, effect):
            continue
        gain = _gain(memo, state, saved[0, FAMILY])
        if gain > tolerance:
            return gain
        if gain > -tolerance and depth + 1 < len(saved):
            signature = _signature(memo, state)
            bucket = visited[signature & (len(visited) - 1)]
            if bucket[0] != signature or bucket[1] > depth:
                bucket[0], bucket[1], depth = signature, depth, depth + 1
                _save(state, saved, depth)
                saved[depth, QUEUE, 0] = saved[depth, QUEUED, 0] = 0
                continue
        _restore(state, saved, depth)
    return 0.0


def _compiled(version: int) -> tuple[Any, ...]:
    @entry_point
    def load(memo: Any, state: Any, arrows: Any) -> float:
        """Starts each family from a row of `arrows`, and adapts it to the order."""
        for place in range(len(state.order)):
            state.position[state.order[place]] = 2 * place
        for node in range(len(arrows)):
            count = integer(0)
            for other in state.order:
                memo.parents[count] = other
                count += arrows[node, other]
            state.family[node] = follow(memo, node, enter(memo, node, count), state.position)
        return 0.0 * version

    @entry_point
    def slides(memo: Any, state: Any, nodes: Any, slack: float) -> float:
        gain = 0.0 * version
        for node in nodes:
            gain += slide(memo, state, node, slack)
        return gain

    @entry_point
    def restarts(memo: Any, state: Any, nodes: Any, saved: Any, slack: float) -> float:
        gain = 0.0 * version
        for node in nodes:
            gain += _restart(memo, state, saved, node, slack)
        return gain

    @entry_point
    def tucks(memo: Any, state: Any, nodes: Any, saved: Any, visited: Any) -> float:
        gain = 0.0 * version
        for node in nodes:
            gain += _explore(memo, state, saved, visited, node)
        return gain

    return load, slides, restarts, tucks


load, slides, restarts, tucks = _compiled(fingerprint(calls, families, moves))
