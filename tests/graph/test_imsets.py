import itertools

import numpy as np
import pytest

from jgscm import DAG
from jgscm.graph import Imset
from tests.gaussian.reference import all_dags


def dags_on(names):
    """Each DAG once, as the forward edges of some order."""
    pairs = (list(itertools.combinations(order, 2)) for order in itertools.permutations(names))
    return {frozenset(itertools.compress(own, kept)) for own in pairs for kept in np.ndindex((2,) * len(own))}


def verma_pearl(edges):
    skeleton = frozenset(map(frozenset, edges))
    pairs = itertools.combinations(sorted(edges), 2)
    return skeleton, frozenset((a, c, b) for (a, c), (b, d) in pairs if c == d and {a, b} not in skeleton)


@pytest.mark.parametrize(("names", "count", "classes"), [("abc", 25, 11), ("abcd", 543, 185), ("abcde", 29_281, 8_782)])
def test_imsets_are_equal_exactly_for_equivalent_dags(names, count, classes):
    dags = dags_on(names)
    pairs = {(Imset.of(DAG(edges, names)), verma_pearl(edges)) for edges in dags}
    assert len(dags) == count
    assert len(pairs) == len({imset for imset, _ in pairs}) == len({key for _, key in pairs}) == classes


@pytest.mark.parametrize("targets", [[], ["a"], [["a", "b"], ["b"]]])
def test_the_definition_and_the_way_back(targets):
    found = {}
    for edges in all_dags("abcd"):
        dag = DAG(edges, "abcd")
        found.setdefault(Imset.of(dag, targets), []).append(dag)
    for imset, dags in found.items():
        whole = dags[0].augmented(targets)
        for chosen in (set(some) for size in (1, 2, 3, 4) for some in itertools.combinations(whole.nodes, size)):
            assert imset[chosen] == any(chosen - {node} <= set(whole.parents(node)) for node in chosen)
        assert np.array_equal(imset.essential_graph().to_numpy(), np.any([dag.arrows for dag in dags], 0))


def test_vectors_that_are_no_imsets_and_large_families_are_refused():
    for sets in (["ab", "bc", "cd", "ad"], ["ab", "bc", "ac"], ["ab", "abc"], ["ab", "bc", "cd", "abc", "bcd"]):
        with pytest.raises(ValueError, match="No DAG has this imset"):
            Imset(map(list, sets), "abcd").essential_graph()
    with pytest.raises(ValueError, match="'hub' has 40 parents"):
        Imset.of([(str(k), "hub") for k in range(40)])
    assert len(Imset.of([(str(k), str(k + 1)) for k in range(500)]).sets) == 500
