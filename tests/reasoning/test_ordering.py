import itertools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import brentq

import jgscm
from jgscm import GSCM, ODE, SCM, Status, paper
from jgscm.numerics.expressions import bits
from jgscm.reasoning import causal_ordering, sigma_separated
from jgscm.structure.ordering import ordered_blocks
from tests.reasoning import networks


def order(model):
    return [(*cluster.equations, *cluster.variables) for cluster in causal_ordering(model).clusters]


def test_the_bathtub():
    tub = paper.bathtub()
    ordering = causal_ordering(tub)
    assert order(tub) == [("f1", "O"), ("f2", "P"), ("f3", "D")]
    assert ordering.markov_graph.directed_edges == set(map(tuple, ["IO", "OP", "KP", "PD", "gD"]))
    assert ordering.graph.parents("{f2: P}") == ("K", "{f1: O}")
    assert ordering.independences() == [("O", "D", ("P",))]
    assert ordering.independent("O", "D", given="I") and not ordering.independent("K", "O", given="P")
    assert ordering.responses_to("K") == ordering.responses_to("f2") == ("P", "D")
    assert order(tub.replace("f1", lambda v: v.D - 1)) == [("f1", "D"), ("f3", "P"), ("f2", "O")]


def test_three_replacements_in_the_bathtub_have_no_matching():
    irregular = set()
    for equation, variable in itertools.product(["f1", "f2", "f3"], "OPD"):
        ordering = causal_ordering(paper.bathtub().replace(equation, lambda v, name=variable: v[name] - 1))
        assert bool(ordering.overdetermined) == bool(ordering.underdetermined)
        irregular |= {(equation, variable)} if ordering.overdetermined else set()
    assert irregular == {("f2", "O"), ("f3", "O"), ("f3", "P")}


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 31), max_size=6))
def test_blocks_against_random_matrices(supports):
    generator = np.random.default_rng(0)
    matrix = np.array([[generator.normal() * (s >> j & 1) for j in range(5)] for s in [*supports, 0]])
    rank, blocks, seen = np.linalg.matrix_rank, ordered_blocks(supports, 31), 0
    for block in blocks:
        seen |= block.unknowns
        assert all(not supports[i] & ~seen for i in block.equations)
        for j in bits(block.unknowns):
            assert (block.excess < 0) == (rank(np.vstack([matrix, np.eye(5)[j]])) > rank(matrix))
        for i in block.equations:
            assert (block.excess > 0) == (rank(np.delete(matrix, i, 0)) == rank(matrix))
        if not block.excess:
            assert (abs(np.linalg.inv(matrix[np.ix_(block.equations, bits(block.unknowns))])) > 1e-9).all()
    assert seen == 31


def test_figure_1_says_what_depends_on_the_initial_conditions():
    def remembering(model):
        ordering = causal_ordering(model)
        return {name for start in "SECP" for name in ordering.responses_to(f"{start}(0)")}

    enzyme = paper.enzyme()
    assert [remembering(m) for m in (enzyme, enzyme.do(S=1.0), enzyme.do(E=1.0))] == [set("SE"), set("ECP"), set()]
    assert set(causal_ordering(enzyme).adapts_to("k1")) == set("ECP")
    assert causal_ordering(enzyme.do(C=0.5)).overdetermined[0].parents == ("k0", "k2", "C")


def test_a_switch_remembers_what_its_equations_do_not_read():
    switch = ODE(lambda v: {"x": v.x - v.x**3 + v.y, "y": -v.k * v.y}, {"x": 0.1, "y": -1.0}, {"k": 1.0})
    assert causal_ordering(switch).causes_of("x") == ("k", "x(0)", "y(0)")
    assert "y(0)" not in causal_ordering(switch).causes_of("y")


@pytest.mark.parametrize("seed", range(12))
def test_nothing_responds_that_the_ordering_rules_out(seed):
    ode, _, target = networks.random_network(seed)
    ode, count = ode.do(dict.fromkeys(target, 1.3)), len(ode.exogenous)
    base = networks.random_values(ode.exogenous, seed, ())
    changed = {name: x * (1 + 0.2 * np.eye(count + 1)[at]) for at, (name, x) in enumerate(base.items())}
    solution, ordering = jgscm.solve(ode, changed), causal_ordering(ode)
    for (at, cause), name in itertools.product(enumerate(base), ode.states):
        if solution.ok[at] and solution.ok[-1] and name not in ordering.responses_to(cause):
            assert_allclose(solution.values[name][at], solution.values[name][-1], 1e-5, 1e-8)


def test_independences_need_a_unique_solution_and_respect_joint_laws():
    with pytest.raises(ValueError, match="D is underdetermined"):
        causal_ordering(paper.market().do(P=1.0)).independent("S", "D")
    equations = {"X": lambda v: v.U, "Y": lambda v: v.W}
    apart = SCM(equations, {"U": dist.Normal(), "W": dist.Normal()})
    joint = SCM(equations, {("U", "W"): dist.MultivariateNormal(np.zeros(2), np.array([[1, 0.5], [0.5, 1]]))})
    assert [causal_ordering(m).independent("X", "Y") for m in (apart, joint)] == [True, False]
    assert [sigma_separated(m, "X", "Y") for m in (apart, joint)] == [True, False]


def test_sigma_separation_against_the_blocking_of_paths():
    import networkx as nx

    def is_open(graph, path, forward, given):
        loops = {node: i for i, loop in enumerate(nx.strongly_connected_components(graph)) for node in loop}
        for at, node in enumerate(path[1:-1], 1):
            children = [path[at - 1]] * (not forward[at - 1]) + [path[at + 1]] * forward[at]
            if not children and not given & (nx.descendants(graph, node) | {node}):
                return False
            if node in given and any(loops[child] != loops[node] for child in children):
                return False
        return True

    assert not sigma_separated(list(zip("abcd", "bcda", strict=True)), "a", "c", ["b", "d"])
    generator, verdicts = np.random.default_rng(0), set()
    for _ in range(300):
        edges = [(a, b) for a, b in itertools.product("abcde", repeat=2) if a == b or generator.random() < 0.22]
        graph, known = nx.DiGraph(edges), {name for name in "cde" if generator.random() < 0.5}
        connected = any(
            is_open(graph, path, forward, known)
            for path in nx.all_simple_paths(graph.to_undirected(), "a", "b")
            for forward in itertools.product(
                *([f for f in (1, 0) if graph.has_edge(*p[:: 2 * f - 1])] for p in itertools.pairwise(path))
            )
        )
        assert sigma_separated(edges, "a", "b", known) != connected
        verdicts.add(connected)
    assert verdicts == {True, False}


@pytest.mark.parametrize("compiler", ["auto", "xla"])
def test_the_solver_takes_a_chain_of_nonlinear_clusters_in_turn(compiler):
    names = [f"x{i}" for i in range(40 if compiler == "auto" else 4)]
    links = {b: lambda v, a=a, b=b: v[b] ** 3 + v[b] - 3 * v[a] for a, b in itertools.pairwise(["u", *names])}
    expected = -5.0
    for _ in names:
        expected = brentq(lambda x, before=expected: x**3 + x - 3 * before, -9, 9)
    solution = jgscm.solve(GSCM(names, links, {"u": -5.0}), options=jgscm.Options(compiler=compiler))
    assert_allclose(solution.values[names[-1]], expected, rtol=1e-6)


def test_clusters_with_several_solutions_or_none():
    constraints = {
        "fork": lambda v: v.x**2 - v.u,
        "pair": lambda v: jnp.stack([v.y**3 + v.z - v.x - 1, v.y - v.z]),
        "log": lambda v: jnp.exp(v.w) - v.x - v.shift,
    }
    model = GSCM(list("wxyz"), constraints, {"u": 1.0, "shift": 0.0})
    # The later clusters rule out one, none and both of the roots of the first, or it has none.
    exogenous = {"u": np.array([1.0, 1.0, 1.0, -1.0]), "shift": np.array([0.0, 2.0, -2.0, 0.0])}
    for solution in (jgscm.solve(model, exogenous), jax.jit(jgscm.solve)(model, exogenous)):
        assert solution.status.tolist() == [Status.SOLVED, Status.NOT_UNIQUE, Status.NO_SOLUTION, Status.NO_SOLUTION]
        assert_allclose(solution.to_pandas().iloc[0], [0, 1, 1, 1], atol=1e-6)


def test_closed_forms_that_are_plain_numbers_survive_their_rounding():
    model = GSCM(["a", "b"], {"1": lambda v: 2 * v.b - 1 - v.a, "2": lambda v: 1 - v.a - v.b})
    assert_allclose(jgscm.solve(model).to_pandas(), [[1 / 3, 2 / 3]], rtol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_all_independences_against_networkx(seed):
    import networkx as nx

    generator, names = np.random.default_rng(seed), "abcdefg"
    parents = {name: [p for p in names[:at] if generator.random() < 0.35] for at, name in enumerate(names)}
    equations = {name: lambda v, name=name: sum(v[p] for p in [*parents[name], name.upper()]) for name in names}
    graph = nx.DiGraph((p, name) for name in names for p in [*parents[name], name.upper()])
    expected = set()
    for a, b in itertools.combinations(names, 2):
        sets = [set(g) for size in range(3) for g in itertools.combinations(set(names) - {a, b}, size)]
        sets = [given for given in sets if nx.is_d_separator(graph, {a}, {b}, given)]
        expected |= {(frozenset([a, b]), frozenset(g)) for g in sets if not any(other < g for other in sets)}
    found = causal_ordering(SCM(equations, dict.fromkeys(names.upper(), 1.0))).independences(2)
    assert {(frozenset([a, b]), frozenset(given)) for a, b, given in found} == expected and len(found) == len(expected)


def test_too_many_conditioning_sets_are_refused():
    ordering = causal_ordering(SCM({f"x{i}": lambda v: v.u for i in range(40)}, {"u": 1.0}))
    with pytest.raises(ValueError, match=r"too many sets of up to 8 .* ask .independent"):
        ordering.independences(8)


def test_an_ordering_prints_and_answers_by_display_name():
    labels = {"x": "mRNA", "y": "protein", "k": "promoter"}
    gene = jgscm.ODE(lambda v: {"x": v.k - v.x, "y": v.x - v.y}, {"x": 0.0, "y": 0.0}, {"k": 1.0}, labels=labels)
    ordering = causal_ordering(gene)
    assert repr(ordering).splitlines()[1:] == [
        "  mRNA     by rest of mRNA, from promoter",
        "  protein  by rest of protein, from mRNA",
    ]
    assert ordering.responses_to("promoter") == ("x", "y") and ordering.causes_of("protein") == ("k",)
    assert ordering.adapts_to("mRNA(0)") == ("x", "y") and ordering.independent("promoter", "protein", "mRNA")
