import itertools


def subsets(names):
    return [frozenset(chosen) for size in range(len(names) + 1) for chosen in itertools.combinations(names, size)]


def members(active, names):
    return {target for target in subsets(names) if target in active}
