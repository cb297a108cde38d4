"""The two moves on an order. Each leaves every family at a local optimum among the variables before it."""

from typing import Any, NamedTuple

import numpy as np

from jgscm.discovery.compilation import integer, kernel
from jgscm.discovery.permutations.memo import REQUIRED, concerns, follow

PLACE, PASSED, OWN = range(3)


class State(NamedTuple):
    order: Any
    position: Any
    """Twice each variable's place, so that an odd number lies between two places."""
    family: Any
    """Each variable's entry in the memo."""
    random: Any
    events: Any
    """Scratch space of `slide`: where a family changed, and the entries of the passed variable and the moving one."""
    moved: Any
    """Scratch space of `tuck`: a bit set."""


@kernel
def draw(random: Any, count: int) -> int:
    """A random number below `count`."""
    random[0] = random[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return integer(random[0] >> np.uint64(33)) * count >> 31


@kernel
def slide(memo: Any, state: Any, node: int, slack: float) -> float:
    """Moves a variable to its best place, or a random one of several, and returns the gain.

    It gives up on a direction once the score has fallen by `slack`.
    """
    order, position, family, events = state.order, state.position, state.family, state.events
    entries, interests, tolerance = memo.entries, memo.interests, memo.header[0].tolerance
    home = position[node] >> 1
    best, goal, first, last, ties, count = 0.0, home, 0, 0, integer(0), 0
    for step in range(-1, 2, 2):
        own, gain, start, place = integer(family[node]), 0.0, count, home
        while gain > -slack:
            # Nothing changes on the way to the next variable that either family cares about.
            since, other = place, node
            while 0 <= place + step < len(order):
                other = integer(order[place + step])
                if concerns(interests, own, other) or concerns(interests, family[other], node):
                    break
                place += step
            if gain > best + tolerance:
                best, ties = gain, integer(0)
            if gain > best - tolerance:
                ties += 1
                if draw(state.random, ties) == 0:
                    goal, first, last = since + step * draw(state.random, abs(place - since) + 1), start, count
            place += step
            if not 0 <= place < len(order) or max(memo.rules[node, other], memo.rules[other, node]) == REQUIRED:
                break
            position[node], passed = 2 * place + step, integer(family[other])
            if concerns(interests, passed, node):
                passed = follow(memo, other, passed, position)
                gain += entries[passed].score - entries[family[other]].score
            if concerns(interests, own, other):
                gain -= entries[own].score
                own = follow(memo, node, own, position)
                gain += entries[own].score
            events[count, PLACE], events[count, PASSED], events[count, OWN] = place, passed, own
            count += 1
    for event in range(first, last):
        family[order[events[event, PLACE]]], family[node] = events[event, PASSED], events[event, OWN]
    step = 1 if goal > home else -1
    for place in range(home, goal, step):
        order[place] = order[place + step]
        position[order[place]] = 2 * place
    order[goal], position[node] = node, 2 * goal
    return best


@kernel
def tuck(memo: Any, state: Any, cause: int, effect: int) -> bool:
    """Moves `effect`, with its ancestors that follow `cause`, to just before `cause`, unless an edge is required."""
    order, position, family, moved, entries = state.order, state.position, state.family, state.moved, memo.entries
    first, last = position[cause] >> 1, position[effect] >> 1
    for word in range(moved.shape[1]):
        moved[0, word] = 0
    moved[0, effect >> 6] = 1 << (effect & 63)
    count, zero = 0, integer(0)
    for place in range(last, first, -1):
        node = integer(order[place])
        if concerns(moved, zero, node):
            if memo.rules[node, cause] == REQUIRED:
                return False
            state.events[count, PLACE], count = node, count + 1
            for i in range(entries[family[node]].start, entries[family[node]].wishes):
                parent = memo.items[i].variable
                moved[0, parent >> 6] |= (position[parent] > 2 * first) << (parent & 63)
    free = last
    for place in range(last, first - 1, -1):
        if not concerns(moved, zero, integer(order[place])):
            position[order[place]] = 2 * free
            order[free], free = order[place], free - 1
    for i in range(count):
        order[free - i], position[state.events[i, PLACE]] = state.events[i, PLACE], 2 * (free - i)
    for place in range(first, last + 1):
        node = integer(order[place])
        before, touched = integer(family[node]), False
        for word in range(moved.shape[1] if place > free else 0):
            touched |= memo.interests[before, word] & moved[0, word] != 0
        if touched or concerns(memo.interests, before, cause):
            family[node] = follow(memo, node, before, position)
    return True
