import io
import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest

import jgscm
from jgscm import CStree
from jgscm.cstree import all_cstrees, count_stagings, random_cstree, stagings
from jgscm.cstree.counting import count_covers
from tests.cstree.reference import is_independent, outcomes, partitions_into_faces, with_random_probabilities
from tests.gaussian.reference import all_dags

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def listed(sizes, reach):
    return [frozenset(frozenset(context.items()) for context in staging) for staging in stagings(sizes, reach)]


def table_of(tree):
    return np.exp(tree.log_prob(outcomes(tree))).reshape([len(own) for own in tree.categories.values()])


def within(tree, table, context):
    return table[tuple(slice(context[n], context[n] + 1) if n in context else slice(None) for n in tree.variables)]


@pytest.mark.parametrize(
    ("reach", "counts"), [(1, [2, 3, 4, 5]), (2, [2, 8, 25, 59, 116, 202]), (3, [2, 8, 154, 2_283, 17_056])]
)
def test_binary_stagings_by_formula_and_by_enumeration(reach, counts):
    for size, count in enumerate(counts, 1):
        found = listed(size, reach)
        assert count_stagings(size, reach) == len(found) == len(set(found)) == count


@pytest.mark.parametrize(
    ("sizes", "reach"), [((2,) * 4, 2), ((2,) * 4, 3), ((2, 3, 4), 1), ((2, 3, 4), 2), ((3, 3, 3), 2), ((2, 2, 3), 3)]
)
def test_stagings_are_the_partitions_into_faces(sizes, reach):
    expected = set(partitions_into_faces(sizes, reach))
    assert set(listed(sizes, reach)) == expected
    assert count_stagings(sizes, reach) == len(expected)


def test_the_polynomial_for_size_three_holds_beyond_what_it_was_fitted_to():
    assert count_stagings(8, 3) == count_covers([2] * 8, 3) == 864_789
    assert count_stagings(0) == count_stagings([1, 1]) == len(list(stagings(0))) == 1


def test_enumerations_state_their_limits():
    for call in (lambda: stagings(9, 3), lambda: count_stagings([5, 5, 5], 3)):
        with pytest.raises(ValueError, match="context_size=2"):
            call()
    with pytest.raises(ValueError, match="CStreeSearch"):
        all_cstrees(dict.fromkeys("abcdefghijkl", 2))


def test_independences_and_labels_hold_in_the_joint_table():
    for seed in range(6):
        tree = random_cstree({"a": 2, "b": 3, "c": 2, "d": 2, "e": 3}, seed, split_probability=0.8)
        table, axis = table_of(tree), tree.variables.index
        for said in tree.independences():
            for other in said.others:
                rest = [axis(name) for name in said.others if name != other]
                assert is_independent(within(tree, table, said.context), axis(said.variable), axis(other), rest)
        for (cause, effect), contexts in tree.graph.labels.items():
            rest = [axis(name) for name in tree.graph.parents(effect) if name != cause]
            assert not is_independent(table, axis(cause), axis(effect), rest)
            assert all(is_independent(within(tree, table, c), axis(cause), axis(effect), rest) for c in contexts)


def test_minimal_contexts_and_their_dags_by_brute_force():
    for seed in range(15):
        tree = with_random_probabilities(random_cstree(5, seed, context_size=2 + seed % 2, split_probability=0.8))
        table, expected = table_of(tree), {frozenset()}

        def separated(context, k, j, tree=tree, table=table):
            rest = [int(name) for name in tree.order[: tree.order.index(j)] if name != k]
            return is_independent(within(tree, table, context), int(k), int(j), rest)

        for k, j in itertools.combinations(tree.order, 2):
            choices = [[(), ((n, 0),), ((n, 1),)] for n in tree.order[: tree.order.index(j)] if n != k]
            contexts = (frozenset(sum(parts, ())) for parts in itertools.product(*choices))
            holding = [context for context in contexts if separated(dict(context), k, j)]
            expected |= {context for context in holding if not any(wider < context for wider in holding)}
        assert {frozenset(context.items()) for context in tree.minimal_contexts()} == expected
        for context in map(dict, expected):
            pairs = itertools.combinations([name for name in tree.order if name not in context], 2)
            assert tree.context_dag(context).directed_edges == {e for e in pairs if not separated(context, *e)}


def contains(outer, inner):
    """Whether a generic distribution of `inner` is constant on the stages of `outer`."""
    table = table_of(with_random_probabilities(inner))
    for at, name in enumerate(outer.order):
        axes = [outer.variables.index(other) for other in outer.order]
        for context in outer.contexts[name]:
            part = within(outer, table, context).transpose(axes).sum(tuple(range(at + 1, table.ndim)))
            if np.ptp((part / part.sum(-1, keepdims=True)).reshape(-1, part.shape[-1]), axis=0).max() > 1e-9:
                return False
    return True


def test_equivalence_is_having_the_same_distributions():
    classes = []
    for tree in all_cstrees(dict.fromkeys("abc", 2)):
        if known := [other for other in classes if tree.is_equivalent(other)]:
            assert contains(tree, known[0]) and contains(known[0], tree)
        else:
            assert not any(o.dimension == tree.dimension and contains(tree, o) and contains(o, tree) for o in classes)
            classes.append(tree)
    assert len(classes) == 29
    dags = [jgscm.DAG(edges, "abc") for edges in all_dags("abc")]
    networks = [CStree.from_dag(dag, {"a": 2, "b": 3, "c": 2}) for dag in dags]
    for i, j in itertools.combinations(range(len(dags)), 2):
        assert networks[i].is_equivalent(networks[j]) == dags[i].is_equivalent(dags[j])


def test_equivalent_trees_can_have_context_dags_that_are_not():
    binary, on_b = dict.fromkeys("abcd", 2), [{"a": 0, "b": 0}, {"a": 0, "b": 1}]
    first = CStree(binary, {"c": [{"a": 0}, {"a": 1}], "d": [*on_b, {"a": 1, "c": 0}, {"a": 1, "c": 1}]})
    second = CStree(binary, {"d": [*on_b, {"a": 1}], "c": [{"a": 0}, {"a": 1, "d": 0}, {"a": 1, "d": 1}]}, order="abdc")
    assert contains(first, second) and contains(second, first) and first.is_equivalent(second)
    assert not first.context_dag({}).is_equivalent(second.context_dag({}))


def test_pictures_keep_names_as_text():
    odd = '$\\x{$ "quoted"'
    tree = CStree({odd: ["$", "_"], "b": 2, "c": 2}, {"c": [{odd: "$"}, {odd: "_", "b": 0}, {odd: "_", "b": 1}]})
    staged, labelled = jgscm.plot.staged_tree(with_random_probabilities(tree), title=odd), jgscm.plot.ldag(tree)
    for figure in (staged, labelled):
        figure.savefig(io.BytesIO())
    assert [text.get_text() for text in staged.axes[0].texts].count("2") == 2  # the nodes of the shared stage of c
    assert f"b → c: {odd} = $" in labelled.texts[0].get_text()
    assert jgscm.Graph.from_dot(tree.graph.to_dot()) == tree.graph
    with pytest.raises(ValueError, match="`variables`"):
        jgscm.plot.staged_tree(random_cstree(9))


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("chicken_pox", ["carrier is independent of income, immune when exposed = no", "to the truth: True"]),
        ("three_variables", ["96 CStrees in all orders give 29 different models, of which 11"]),
    ],
)
def test_the_examples_of_the_talk(name, phrases, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / f"{name}.py"))
    printed = capsys.readouterr().out
    assert all(phrase in printed for phrase in phrases)
    assert next(tmp_path.glob("*.png")).read_bytes().startswith(b"\x89PNG")
