import itertools

import numpy as np
import pytest

import jgscm
from jgscm.structure.siphons import breeding_groups
from jgscm.structure.system import traced_system


@pytest.mark.parametrize("seed", range(12))
def test_each_group_of_a_random_network_is_a_least_siphon(seed):
    random, size = np.random.default_rng(seed), 6
    pairs = [[set(random.choice(size, random.integers(1, 3))) for _ in range(2)] for _ in range(5)]
    # Two variables that make each other, the first with the help of a third.
    pairs += [[{1, 2}, {0, 1}], [{0}, {1}], *([{i}, set()] for i in range(size))]
    reactions = {
        f"r{n}": (" -> ".join(" + ".join(f"x{i}" for i in side) for side in pair), f"k{n}")
        for n, pair in enumerate(pairs)
    }
    rates = {f"k{n}": 1.0 for n in range(len(pairs))}
    model = jgscm.reaction_network(reactions, {f"x{i}": 1.0 for i in range(size)}, rates)
    subsets = [set(some) for count in range(1, size + 1) for some in itertools.combinations(range(size), count)]
    siphons = [group for group in subsets if all(used & group for used, made in pairs if (made - used) & group)]
    least = [group for group in siphons if not any(other < group for other in siphons)]
    found = breeding_groups(traced_system(model, ()))
    assert all(group in least for group in found)
    assert ({0, 1} in found) == ({0, 1} in least)
