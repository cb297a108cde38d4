"""Compiled moves on an order: one variable slides past the others, whose families follow it from warm starts."""

from typing import Any

from jgscm.discovery import families as local
from jgscm.discovery.compilation import entry_point, fingerprint, integer, kernel
from jgscm.discovery.families import FREE, NOTHING, OUT, PROPER, TOLERANCE, copy, improve

BEST, STAY = -1, -2
"""In place of a position: wherever the score is best; or where it is, with its family searched anew."""

SCRATCH = 3
"""The records after the families and their trial copies."""

TOUCHED, ACTIVE = range(2)
"""The rows of `flags`: whether a family was written, and whether its variable may now have a better position."""


@kernel
def _follow(source: Any, target: Any, spare: Any, covariances: Any, position: Any, rule: int, other: int) -> bool:
    """Writes to `target` what `source` becomes now that `other` has passed it. False if it stays as it is."""
    nothing = integer(NOTHING)
    gained = position[other] < position[source.node]
    if gained:
        if local.scan(source, covariances, position, rule, other, nothing)[1] == NOTHING and not local.has_seed(source):
            return False
    elif local.find(source, other) == source.parents:
        return False
    before = source.cost
    copy(source, target)
    if not gained:
        local.move(target, covariances, other, nothing, integer(OUT))
    improve(target, spare, covariances, position, rule, other if gained else nothing)
    return target.cost != before or not gained


@kernel
def _commit(new: Any, old: Any, flags: Any) -> None:
    flags[TOUCHED, old.node] = flags[ACTIVE, old.node] = True
    for i in range(old.parents):
        flags[ACTIVE, old.parent[i]] = True
    for i in range(new.parents):
        flags[ACTIVE, new.parent[i]] = True
    copy(new, old)


@kernel
def _relocate(
    records: Any, covariances: Any, order: Any, position: Any, flags: Any, rule: int, node: int, goal: int, slack: float
) -> None:
    size, home = len(order), position[node]
    moving, chosen, spare = records[2 * size], records[2 * size + 1], records[2 * size + 2]
    least, best = -TOLERANCE, home
    for step in range(-1, 2, 2):
        copy(records[node], moving)
        end = goal if goal != BEST else 0 if step < 0 else size - 1
        change = 0.0
        for place in range(home + step, end + step, step):
            other = order[place]
            position[node], position[other] = place, place - step
            trial = records[size + other]
            if _follow(records[other], trial, spare, covariances, position, rule, node):
                change += trial.cost - records[other].cost
            else:
                trial.node = NOTHING
            _follow(moving, moving, spare, covariances, position, rule, other)
            if (place == goal) if goal != BEST else change + moving.cost - records[node].cost < least:
                least, best = change + moving.cost - records[node].cost - TOLERANCE, place
                copy(moving, chosen)
            if goal == BEST and change + moving.cost - records[node].cost > slack:
                break
        for place in range(size):
            position[order[place]] = place
    if best == home:
        return
    step = 1 if best > home else -1
    for place in range(home + step, best + step, step):
        other = order[place]
        order[place - step], position[other] = other, place - step
        if records[size + other].node != NOTHING:
            _commit(records[size + other], records[other], flags)
    order[best], position[node] = node, best
    _commit(chosen, records[node], flags)


@kernel
def _renew(records: Any, covariances: Any, position: Any, flags: Any, rule: int, node: int) -> None:
    """Searches a family from where it is, and from no parents."""
    family, fresh, spare = records[node], records[len(records) - 3], records[len(records) - 1]
    local.refit(family, covariances)
    copy(family, fresh)
    fresh.parents = 0
    local.refit(fresh, covariances)
    if rule == PROPER:
        improve(fresh, spare, covariances, position, integer(FREE), integer(NOTHING))
    improve(fresh, spare, covariances, position, rule, integer(NOTHING))
    improve(family, spare, covariances, position, rule, integer(NOTHING))
    _commit(fresh if fresh.cost < family.cost - TOLERANCE else family, family, flags)


def _compiled(version: int) -> Any:
    @entry_point
    def relocate(
        records: Any, covariances: Any, order: Any, position: Any, flags: Any, rule: int, moves: Any, slack: float
    ) -> int:
        """Takes each `(node, position)` of `moves` in turn. For `BEST` it skips the nodes that are not active.

        A variable gives up on a direction once its cost has risen by `slack`.
        """
        for i in range(len(moves)):
            node, goal = moves[i, 0], moves[i, 1]
            if goal == STAY:
                _renew(records, covariances, position, flags, rule, node)
            elif goal != BEST or flags[ACTIVE, node]:
                _relocate(records, covariances, order, position, flags, rule, node, goal, slack)
                flags[ACTIVE, node] = goal != BEST
        return version

    return relocate


relocate = _compiled(fingerprint(local))
