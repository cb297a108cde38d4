"""Slow and obvious versions of what CStrees compute, on the whole joint table."""

import itertools
import math

import numpy as np
import pandas as pd

MIXED = {"a": ["x", "y"], "b": 3, "c": [5, 1], "d": [False, True], "e": ["p", "q", "r"]}


def outcomes(tree):
    return pd.DataFrame(itertools.product(*tree.categories.values()), columns=tree.variables)


def matches(frame, context):
    return np.all([np.ones(len(frame), bool), *(frame[name] == value for name, value in context.items())], 0)


def joint(tree, **replaced):
    """The probability of each of `outcomes`. `replaced` has one distribution for some variables."""
    frame = outcomes(tree)
    result = np.ones(len(frame))
    for name, categories in tree.categories.items():
        stages = (
            [({}, replaced[name])]
            if name in replaced
            else zip(tree.contexts[name], tree.probabilities[name], strict=True)
        )
        for context, row in stages:
            for category, share in zip(categories, row, strict=True):
                result[matches(frame, {**context, name: category})] *= share
    return result


def simulated(tree, rows, seed=0, **replaced):
    frame = outcomes(tree)
    return frame.iloc[np.random.default_rng(seed).choice(len(frame), rows, p=joint(tree, **replaced))].reset_index(
        drop=True
    )


def with_random_probabilities(tree, seed=0):
    generator = np.random.default_rng(seed)
    return tree.with_probabilities(
        {name: generator.dirichlet([2] * len(own), len(tree.contexts[name])) for name, own in tree.categories.items()}
    )


def stage_score(frame, categories, name, context, weight=1.0):
    """CS-BDeu of one stage, by predicting its rows one after the other."""
    prior = weight / math.prod(len(categories[other]) for other in context)
    seen, total = dict.fromkeys(categories[name], 0), 0.0
    for count, value in enumerate(frame[name].to_numpy()[matches(frame, context)]):
        total += math.log((prior / len(seen) + seen[value]) / (prior + count))
        seen[value] += 1
    return total


def partitions_into_faces(sizes, reach):
    """Each as a set of faces, by plain exact cover."""
    cells = list(itertools.product(*map(range, sizes)))
    patterns = [
        p for p in itertools.product(*([None, *range(size)] for size in sizes)) if len(p) - p.count(None) <= reach
    ]
    faces = {p: frozenset(c for c in cells if all(a in (None, b) for a, b in zip(p, c, strict=True))) for p in patterns}

    def covers(left, usable):
        if not left:
            yield []
            return
        cell = min(left)
        for pattern in (p for p in usable if cell in faces[p]):
            rest = left - faces[pattern]
            yield from ([pattern, *more] for more in covers(rest, [p for p in usable if faces[p] <= rest]))

    for cover in covers(frozenset(cells), patterns):
        yield frozenset(frozenset((str(k), v) for k, v in enumerate(p) if v is not None) for p in cover)


def is_independent(table, a, b, given):
    """For the axes of a joint table."""
    table = table.sum(tuple(set(range(table.ndim)) - {a, b, *given}), keepdims=True)
    first, second = table.sum(a, keepdims=True), table.sum(b, keepdims=True)
    return np.allclose(table * table.sum((a, b), keepdims=True), first * second, rtol=1e-9, atol=0)
