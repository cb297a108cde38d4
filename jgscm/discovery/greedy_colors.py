"""The greedy search for a BPEC-DAG of Boege, Kubjas, Misra and Solus, with its eight moves in three phases."""

import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from jgscm.discovery.gaussian import edge_costs
from jgscm.gaussian.score import GaussianScore
from jgscm.graph.knowledge import Rules
from jgscm.graph.marks import reachable

Block = frozenset[int]
Blocks = frozenset[Block]
Change = dict[int, Blocks]
"""New families, by variable."""

_TOLERANCE = 1e-8


class _State:
    def __init__(self, size: int) -> None:
        self.families: list[Blocks] = [frozenset()] * size
        self.arrows = np.zeros((size, size), bool)

    def apply(self, change: Change) -> None:
        for node, family in change.items():
            self.families[node] = family
            self.arrows[:, node] = False
            self.arrows[[parent for block in family for parent in block], node] = True

    def candidates(self, node: int) -> list[int]:
        """The variables that can become new parents without a cycle."""
        return np.flatnonzero(~reachable(self.arrows, [node]) & ~self.arrows[:, node]).tolist()

    def blocks(self, node: int, smallest: int = 2) -> list[Block]:
        return sorted((block for block in self.families[node] if len(block) >= smallest), key=min)

    def swapped(self, node: int, old: list[Block], new: list[Block]) -> Change:
        return {node: self.families[node].difference(old).union(new)}


def _add_color(state: _State, node: int) -> Iterator[Change]:
    for pair in itertools.combinations(state.candidates(node), 2):
        yield state.swapped(node, [], [frozenset(pair)])


def _split_color(state: _State, node: int) -> Iterator[Change]:
    for block in state.blocks(node, 4):
        for pair in map(frozenset, itertools.combinations(block, 2)):
            yield state.swapped(node, [block], [block - pair, pair])


def _add_edge(state: _State, node: int) -> Iterator[Change]:
    for block, parent in itertools.product(state.blocks(node), state.candidates(node)):
        yield state.swapped(node, [block], [block | {parent}])


def _detachable(state: _State, node: int) -> Iterator[tuple[Block, int]]:
    return ((block, parent) for block in state.blocks(node, 3) for parent in block)


def _move_edge(state: _State, node: int) -> Iterator[Change]:
    for (block, parent), other in itertools.product(_detachable(state, node), state.blocks(node)):
        if other != block:
            yield state.swapped(node, [block, other], [block - {parent}, other | {parent}])


def _reverse_edge(state: _State, node: int) -> Iterator[Change]:
    for block, parent in _detachable(state, node):
        detours = (child for child in np.flatnonzero(state.arrows[parent]).tolist() if child != node)
        if not reachable(state.arrows, detours)[node]:
            shrunk = state.swapped(node, [block], [block - {parent}])
            yield from (shrunk | state.swapped(parent, [other], [other | {node}]) for other in state.blocks(parent))


def _remove_edge(state: _State, node: int) -> Iterator[Change]:
    return (state.swapped(node, [block], [block - {parent}]) for block, parent in _detachable(state, node))


def _merge_colors(state: _State, node: int) -> Iterator[Change]:
    return (state.swapped(node, [a, b], [a | b]) for a, b in itertools.combinations(state.blocks(node), 2))


def _remove_color(state: _State, node: int) -> Iterator[Change]:
    return (state.swapped(node, [block], []) for block in state.blocks(node))


_PHASES = (
    (_add_color, _split_color),
    (_add_edge, _move_edge, _reverse_edge, _remove_edge),
    (_merge_colors, _remove_color),
)


def greedy_families(score: GaussianScore, rules: Rules) -> list[list[list[int]]]:
    """From the empty graph to one that none of the moves improves."""
    state, costs = _State(len(score.names)), edge_costs(score, rules)

    @functools.lru_cache(maxsize=2**18)
    def local(node: int, family: Blocks) -> float:
        return score.family(node, list(map(sorted, family))) - costs[list(itertools.chain(*family)), node].sum()

    def gain(change: Change) -> float:
        return sum(local(node, family) - local(node, state.families[node]) for node, family in change.items())

    def attempt(move: Callable[[_State, int], Iterator[Change]]) -> bool:
        best = max((change for node in range(len(score.names)) for change in move(state, node)), key=gain, default={})
        if improves := gain(best) > _TOLERANCE:
            state.apply(best)
        return improves

    before = None
    while before != state.families:
        before = list(state.families)
        for phase in _PHASES:
            while sum(map(attempt, phase)):
                pass
    return [sorted(map(sorted, family)) for family in state.families]
