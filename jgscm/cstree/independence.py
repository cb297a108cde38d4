"""What a CStree's structure implies: its independences, its minimal contexts with their DAGs, and its equivalents."""

import collections
import dataclasses
import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from jgscm.cstree.structure import Face, Structure, agree
from jgscm.graph.dag import DAG
from jgscm.model.names import listing

MOST_CONTEXTS = 10_000


@dataclasses.dataclass(frozen=True)
class Independence:
    """`variable` is independent of `others` among the outcomes that agree with `context`. It prints in words."""

    variable: str
    others: tuple[str, ...]
    context: dict[str, Hashable]

    def __repr__(self) -> str:
        case = " and ".join(f"{name} = {value}" for name, value in self.context.items())
        return f"{self.variable} is independent of {listing(self.others)}" + f" when {case}" * bool(case)


def independences(structure: Structure) -> Iterator[Independence]:
    for rank, node in enumerate(structure.order):
        earlier = [structure.names[other] for other in structure.order[:rank] if structure.sizes[other] > 1]
        for context in map(structure.context, structure.stagings[node]):
            if others := tuple(name for name in earlier if name not in context):
                yield Independence(structure.names[node], others, context)


def minimal_contexts(structure: Structure) -> list[Face]:
    """The empty context, and each in which a variable does not depend on a parent but does in every wider one."""
    return _in_order(structure, {()}.union(*idle_contexts(structure).values()))


def idle_contexts(structure: Structure) -> dict[tuple[int, int], list[Face]]:
    """For each edge, the widest contexts in which it has no effect."""
    return {
        (parent, node): _in_order(structure, _widest([f for f in faces if parent not in dict(f)], structure.sizes))
        for node, faces in enumerate(structure.stagings)
        for parent in structure.parents[node]
    }


def _in_order(structure: Structure, faces: set[Face]) -> list[Face]:
    return sorted(faces, key=lambda face: (len(face), sorted((structure.rank[node], code) for node, code in face)))


def _widest(faces: Sequence[Face], sizes: Sequence[int]) -> set[Face]:
    """The maximal faces inside the union of `faces`. Absorbing each variable in turn finds all (Tison's method)."""
    found = set(faces)
    for node in sorted({node for face in faces for node, _ in face}):
        common: set[Face] = {()}
        for code in range(sizes[node]):
            rests = [tuple(pair for pair in face if pair[0] != node) for face in found if (node, code) in face]
            if len(common) * len(rests) > MOST_CONTEXTS:
                raise ValueError(
                    f"One edge has over {MOST_CONTEXTS:,} contexts to compare. Read .independences() instead."
                )
            common = _unimplied({tuple(sorted({*a, *b})) for a in common for b in rests if agree(a, dict(b))})
        found = _unimplied(found | common)
    return found


def _unimplied(faces: set[Face]) -> set[Face]:
    kept: set[Face] = set()
    for _, alike in itertools.groupby(sorted(faces, key=len), len):
        kept |= {face for face in alike if not any(map(set(face).issuperset, kept))}
    return kept


def context_dag(structure: Structure, context: Face) -> DAG:
    """A DAG on the other variables: without k → j, the two are independent there given j's other predecessors.

    Each stage that the context allows ties its variable and its context variables together. Holding an effect fixed
    also ties its causes, by way of any later variable that is summed out. Only then can an edge be needless.
    """
    fixed, rank = dict(context), structure.rank
    kept = [[face for face in faces if agree(face, fixed)] for faces in structure.stagings]
    scopes = [[{node, *dict(face)} - set(fixed) for face in faces] for node, faces in enumerate(kept)]
    ancestors = structure.restaged(dict(enumerate(kept))).ancestry(fixed)
    arrows = np.zeros((len(rank),) * 2, bool)
    ties: list[set[int]] = [scope for node in fixed for scope in scopes[node]]
    for node in (node for node in reversed(structure.order) if node not in fixed):
        family = set().union(*scopes[node], *(tie for tie in ties if node in tie)) - {node}
        arrows[list(family), node] = True
        if node in ancestors:
            ties = [*(tie for tie in ties if node not in tie), family]
    free = [node for node in range(len(rank)) if node not in fixed]
    return DAG.from_numpy(arrows[np.ix_(free, free)], [structure.names[node] for node in free])


def signature(structure: Structure) -> frozenset[Any]:
    """Equal exactly for structures that have the same distributions.

    The maximal log-likelihood is Σ c_F N_F log N_F over contexts F, in which a stage counts −1 and each of its outcomes
    +1. That function determines the model, and its terms are linearly independent.
    """
    terms: collections.Counter[frozenset[Any]] = collections.Counter()
    for variable, faces in zip(structure.variables, structure.stagings, strict=True):
        for face in faces if len(variable) > 1 else ():
            stage = frozenset(structure.context(face).items())
            terms[stage] -= 1
            terms.update(stage | {(variable.name, category)} for category in variable.categories)
    outcomes = frozenset((variable.name, frozenset(variable.categories)) for variable in structure.variables)
    return frozenset({outcomes, *(term for term in terms.items() if term[1])})
