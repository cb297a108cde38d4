"""A memo of families: for a variable and its parents, the score and every single change that would raise it.

Once a family is in the memo, adapting it to a new order takes look-ups and no algebra.
"""

from typing import Any, NamedTuple

import numpy as np

from jgscm.discovery.compilation import integer, kernel
from jgscm.discovery.permutations.calls import call_compiled, call_python
from jgscm.discovery.scores import LocalScore
from jgscm.graph.knowledge import Rules

FORBIDDEN, FREE, REQUIRED = range(3)
NONE = -1

_HEADER = np.dtype(
    [(name, "i8") for name in ("entries", "items", "function", "context", "node", "count")]
    + [("score", "f8"), ("tolerance", "f8")]
)
# An entry's items are its parents, up to `wishes`, and then the variables that it would gain from, up to `end`.
# `spare` is the parent whose removal gains most, if any does.
_ENTRY = np.dtype([("key", "u8"), ("score", "f8"), ("start", "i4"), ("wishes", "i4"), ("end", "i4"), ("spare", "i4")])
_ITEM = np.dtype([("variable", "i4"), ("gain", "f4")])
_ITEMS_PER_ENTRY = 24


class Full(Exception):
    """The memo has no room left."""


class Memo(NamedTuple):
    header: Any
    slots: Any
    """A hash table of entry numbers. Entry 0 is unused."""
    entries: Any
    items: Any
    interests: Any
    """Each entry's items as a bit set."""
    keys: Any
    """Random bits for each variable as a child and as a parent. A family's key is their exclusive or."""
    rules: Any
    """At [child, parent]."""
    parents: Any
    changes: Any


def empty_memo(score: LocalScore, rules: Rules, capacity: int) -> tuple[Memo, Any]:
    """A memo for a power of two of families, and an object that must live as long as it does."""
    size = len(score.names)
    header, parents, changes = np.zeros(1, _HEADER), np.zeros(size, np.int32), np.zeros(size)
    own = header[0]

    def evaluate() -> None:
        node, family = int(own["node"]), parents[: own["count"]].tolist()
        own["score"], changes[:] = score.local(node, family), score.toggles(node, family)

    own["entries"], own["tolerance"], own["function"] = 1, score.tolerance, id(evaluate)
    if score.compiled:
        own["function"], own["context"] = score.compiled[0], score.compiled[1].ctypes.data
    tables = np.zeros(2 * capacity, np.int32), np.empty(capacity, _ENTRY), np.empty(_ITEMS_PER_ENTRY * capacity, _ITEM)
    interests = np.empty((capacity, (size + 63) // 64), np.int64)
    keys = np.random.default_rng(0).integers(2**64, size=(2, size), dtype=np.uint64)
    kinds = np.ascontiguousarray((rules.allowed.astype(np.int8) + rules.required).T)
    return Memo(header, *tables, interests, keys, kinds, parents, changes), evaluate


@kernel
def _slot(memo: Any, key: Any) -> int:
    mask = len(memo.slots) - 1
    slot = integer(key) & mask
    while memo.slots[slot] and memo.entries[memo.slots[slot]].key != key:
        slot = (slot + 1) & mask
    return slot


@kernel
def _evaluate(memo: Any, node: int, count: int, key: Any, slot: int) -> int:
    """Enters the family whose parents are in `memo.parents`."""
    header, changes, items = memo.header[0], memo.changes, memo.items
    number, end = header.entries, header.items
    if number == len(memo.entries) or end + len(changes) > len(items):
        raise Full
    if header.context:
        addresses = integer(memo.parents.ctypes.data), integer(changes.ctypes.data)
        header.score = call_compiled(header.function, header.context, node, addresses[0], count, addresses[1])
    else:
        header.node, header.count = node, count
        call_python(header.function)
    entry, most = memo.entries[number], header.tolerance
    entry.key, entry.score, entry.start, entry.wishes, entry.spare = key, header.score, end, end + count, NONE
    for i in range(count):
        parent = items[end + i].variable = memo.parents[i]
        if changes[parent] > most and memo.rules[node, parent] != REQUIRED:
            entry.spare, most = parent, changes[parent]
        changes[parent] = 0
    end, tolerance = end + count, header.tolerance
    for other in range(len(changes)):
        items[end].variable, items[end].gain = other, changes[other]
        end += (changes[other] > tolerance) & (memo.rules[node, other] != FORBIDDEN)
    for word in range(memo.interests.shape[1]):
        memo.interests[number, word] = 0
    for i in range(entry.start, end):
        memo.interests[number, items[i].variable >> 6] |= 1 << (items[i].variable & 63)
    entry.end, header.items, header.entries, memo.slots[slot] = end, end, number + 1, number
    return number


@kernel
def enter(memo: Any, node: int, count: int) -> int:
    """The entry of the family whose parents are the first `count` of `memo.parents`."""
    key = memo.keys[0, node]
    for i in range(count):
        key ^= memo.keys[1, memo.parents[i]]
    slot = _slot(memo, key)
    return integer(memo.slots[slot]) if memo.slots[slot] else _evaluate(memo, node, count, key, slot)


@kernel
def _toggled(memo: Any, node: int, number: int, other: int) -> int:
    entry = memo.entries[number]
    key = entry.key ^ memo.keys[1, other]
    slot = _slot(memo, key)
    if memo.slots[slot]:
        return integer(memo.slots[slot])
    count = integer(0)
    for i in range(entry.start, entry.wishes):
        memo.parents[count] = memo.items[i].variable
        count += memo.items[i].variable != other
    if count == entry.wishes - entry.start:
        memo.parents[count] = other
        count += 1
    return _evaluate(memo, node, count, key, slot)


@kernel
def concerns(interests: Any, number: int, other: int) -> bool:
    """Whether a family may change when `other` passes its variable."""
    return interests[number, other >> 6] >> (other & 63) & 1 != 0


@kernel
def follow(memo: Any, node: int, number: int, position: Any) -> int:
    """Grows and shrinks a family until it is a local optimum among the variables before `node`."""
    items, limit = memo.items, position[node]
    while True:
        entry, change, forced = memo.entries[number], integer(NONE), False
        for i in range(entry.start, entry.wishes):
            if position[items[i].variable] > limit:
                change, forced = integer(items[i].variable), True
        if not forced:
            change, most = integer(entry.spare), np.float32(0)
            for i in range(entry.wishes, entry.end if change == NONE else 0):
                if items[i].gain > most and position[items[i].variable] < limit:
                    change, most = integer(items[i].variable), items[i].gain
        if change == NONE:
            return number
        after = _toggled(memo, node, number, change)
        if not (forced or memo.entries[after].score > entry.score):  # rounding promised the gain
            return number
        number = after
