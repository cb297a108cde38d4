"""Activation sets against the families of targets that they stand for, enumerated."""

import itertools
import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jgscm import always, only_under, unless

NAMES = "ABCD"
TARGETS = frozenset(frozenset(c) for size in range(5) for c in itertools.combinations(NAMES, size))
targets = st.frozensets(st.sampled_from(NAMES))


def combined(pairs):
    def both(op, left, right):
        return op(left[0], right[0]), op(left[1], right[1])

    return st.one_of(
        st.builds(both, st.sampled_from([operator.and_, operator.or_]), pairs, pairs),
        pairs.map(lambda pair: (~pair[0], TARGETS - pair[1])),
        st.builds(lambda pair, done: (pair[0].do(done), {t for t in TARGETS if t | done in pair[1]}), pairs, targets),
    )


# An activation set with its members.
pairs = st.recursive(
    targets.map(lambda names: (unless(*names), {t for t in TARGETS if not t & names}))
    | st.sets(targets, max_size=3).map(lambda listed: (only_under(*listed), listed)),
    combined,
    max_leaves=8,
)
repeatable = settings(max_examples=200, derandomize=True, database=None, deadline=None)


@repeatable
@given(pairs)
def test_membership(pair):
    active, members = pair
    assert {target for target in TARGETS if set(target) in active} == members


@repeatable
@given(pairs)
def test_the_repr_builds_an_equivalent_set(pair):
    rebuilt = eval(repr(pair[0]), {"always": always, "only_under": only_under, "unless": unless})
    assert {target for target in TARGETS if target in rebuilt} == pair[1]


def test_the_repr_does_not_depend_on_hashes():
    assert repr(only_under(*"FEDCBA", set())) == "only_under(set(), {'A'}, {'B'}, {'C'}, {'D'}, {'E'}, {'F'})"


def test_a_string_is_one_name():
    assert "AB" in only_under({"AB"})
    assert "AB" in unless("A", "B")
    assert {"AB"} in only_under("AB")


def test_thousands_of_variables():
    active = always
    for index in range(2000):
        active &= unless(f"x{index}")
    assert {"y"} in active
    assert {"y", "x1999"} not in active
    assert len(active.names) == 2000


@pytest.mark.parametrize("build", [lambda: unless(1), lambda: unless(["A", "B"]), lambda: only_under(1)])
def test_targets_are_made_of_names(build):
    with pytest.raises(TypeError, match="a set of variable names"):
        build()
