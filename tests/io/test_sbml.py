"""The meaning of each SBML construct, against values worked out on paper."""

import pickle

import jax
import pytest
from pytest import approx

from tests.io.documents import (
    MATH,
    assignment,
    body,
    compartment,
    composed,
    definition,
    document,
    element,
    function,
    parameter,
    rate_rule,
    rates,
    reaction,
    reference,
    rule,
    species,
    start,
    submodels,
)

DECAY = (compartment(), species("A", 3), parameter("k", 2), reaction("J", ["A"], [], "k * A"))


def test_names(read):
    model = read(
        compartment(size=2),
        species("total", name="Total"),
        species("A", 1),
        species("B", 2, boundary=True),
        parameter("k", 3),
        parameter("free", 4, constant=False),
        parameter("derived"),
        parameter("unused"),
        rule("total", "A + B"),
        assignment("derived", "2 * k"),
        reaction("J", ["A"], ["B"], "k * A", local={"k": 5}),
    )
    assert model.variables == ("A", "B", "free", "derived", "total")
    assert model.exogenous == {"cell": 2, "k": 3, "J.k": 5, "A(0)": 1, "B(0)": 2, "free(0)": 4}
    assert rates(model) == {"A": -2.5, "B": 0, "free": 0, "derived": 0}
    assert model.labels == {"total": "Total"}
    assert start(model.do(Total=7.0))["total"] == 7


def test_transport_between_volumes(read):
    model = read(
        compartment("big", 10),
        compartment("small", 2),
        species("A", home="big", initialAmount=30),
        species("B", 4, home="small", amounts=True),
        reaction("J", [reference("A", 2)], [reference("B", 0.5)], "A * B"),
    )
    assert start(model) == {"A": 3, "B": 4}
    assert rates(model) == approx({"A": -2 * 24 / 10, "B": 0.5 * 24 / 2})


def test_formulas_of_a_species_in_substance_units_give_amounts(read):
    model = read(
        compartment(size=4),
        *(species(name, amounts=True) for name in "ABC"),
        assignment("A", "8"),
        rate_rule("A", "A"),
        rule("B", "A + 4"),
        assignment("C", "B"),
    )
    assert start(model) == {"A": 2, "B": 3, "C": 3}
    assert rates(model) == {"A": 2, "C": 0}


@pytest.mark.parametrize("home", [compartment(size=None), compartment(size=None, spatialDimensions=0)])
def test_amounts_stand_where_there_is_no_size(read, home):
    model = read(home, species("A", amounts=True, initialAmount=5), reaction("J", ["A"], [], "A"))
    assert (start(model), rates(model)) == ({"A": 5}, {"A": -5})


def test_a_size_that_nothing_needs_may_be_missing(read):
    model = read(compartment(size=None), species("A", 2), species("B", 1), rate_rule("B", "A"))
    assert rates(model) == {"A": 0, "B": 2}


def test_initial_assignments_follow_parameters_but_not_doses(read):
    model = read(
        compartment(size=None),
        species("A", 1),
        species("B"),
        species("C", initialAmount=12),
        parameter("k", 2),
        assignment("cell", "k + 1"),
        assignment("B", "k * A + time"),
    )
    assert start(model) == {"A": 1, "B": 2, "C": 4, "cell": 3}
    assert start(model.with_exogenous({"k": 5, "A(0)": 2})) == {"A": 2, "B": 10, "C": 2, "cell": 6}
    assert start(model.do(A=7.0))["B"] == 2
    assert start(model.with_exogenous({"B(0)": 9}))["B"] == 9


def test_growth_dilutes_until_it_is_held(read):
    model = read(
        compartment(size=None, constant=False),
        species("A", 3),
        species("B", 5, boundary=True),
        species("C", 7),
        species("D", 1, amounts=True),
        parameter("r", 2, constant=False),
        rate_rule("r", "0.5"),
        rule("cell", "r^3"),
        rate_rule("C", "1"),
        rate_rule("D", "16"),
        reaction("J", [], ["A"], "4"),
    )
    growth = 3 * 0.5 / 2
    assert rates(model) == approx({"A": 0.5 - 3 * growth, "B": -5 * growth, "C": 1, "D": 2 - growth, "r": 0.5})
    assert rates(model.do(r=2.0)) == {"A": 0.5, "B": 0, "C": 1, "D": 2}
    assert rates(model.do(cell=4.0)) == {"A": 1, "B": 0, "C": 1, "D": 4, "r": 0.5}


def test_rate_of(read):
    model = read(*DECAY, parameter("speed", constant=False), rule("speed", "rateOf(A)"))
    assert start(model)["speed"] == -6
    assert start(model.do(A=3.0))["speed"] == 0


def test_conversion_factors(read):
    model = read(
        compartment(),
        species("A", 1),
        species("B", 1, conversionFactor="own"),
        parameter("common", 3),
        parameter("own", 5),
        reaction("J", ["A"], ["B"], "2"),
        conversionFactor="common",
    )
    assert rates(model) == {"A": -6, "B": 10}


def test_stoichiometries_and_reactions_by_id(read):
    model = read(
        compartment(),
        species("A", 1),
        species("B", 1),
        parameter("flux", constant=False),
        rule("n", "m + A"),
        rule("flux", "J"),
        reaction("J", [reference("A", 2, id="m")], [reference("B", None, False, id="n")], "k", local={"k": 5}),
    )
    assert start(model) == {"A": 1, "B": 1, "flux": 5, "n": 3}
    assert rates(model) == {"A": -10, "B": 15}


def test_function_arguments_do_not_capture_names(read):
    model = read(
        function("f", "x, y, x - 2 * y"),
        function("g", "y, x, f(y, x) * x"),
        parameter("x", 3, constant=False),
        parameter("y", 5),
        rate_rule("x", "g(x, y)"),
    )
    assert rates(model) == {"x": (3 - 2 * 5) * 5}


def test_level_1(read_text):
    model = read_text("""<?xml version="1.0" encoding="UTF-8"?>
        <sbml xmlns="http://www.sbml.org/sbml/level1" level="1" version="2"><model name="m">
        <listOfCompartments><compartment name="c"/></listOfCompartments>
        <listOfSpecies><species name="A" compartment="c" initialAmount="3"/></listOfSpecies>
        <listOfParameters><parameter name="p" value="1"/><parameter name="q" value="2"/></listOfParameters>
        <listOfRules><parameterRule name="p" formula="q * sqr(A)" type="rate"/></listOfRules>
        <listOfReactions><reaction name="J">
        <listOfReactants><speciesReference species="A" stoichiometry="3" denominator="2"/></listOfReactants>
        <kineticLaw formula="k * A"><listOfParameters><parameter name="k" value="4"/></listOfParameters></kineticLaw>
        </reaction></listOfReactions></model></sbml>""")
    assert model.exogenous == {"c": 1, "q": 2, "J.k": 4, "A(0)": 3, "p(0)": 1}
    assert rates(model) == {"A": -18, "p": 18}


def test_level_2_stoichiometry_math(read_text):
    model = read_text(f"""<?xml version="1.0" encoding="UTF-8"?>
        <sbml xmlns="http://www.sbml.org/sbml/level2/version4" level="2" version="4"><model>
        <listOfCompartments><compartment id="c" size="2"/></listOfCompartments>
        <listOfSpecies><species id="A" compartment="c" initialConcentration="3"/></listOfSpecies>
        <listOfReactions><reaction id="J"><listOfProducts><speciesReference species="A">
        <stoichiometryMath>{MATH.format("<ci>A</ci>")}</stoichiometryMath></speciesReference></listOfProducts>
        <kineticLaw>{MATH.format("<cn>4</cn>")}</kineticLaw></reaction></listOfReactions></model></sbml>""")
    assert rates(model) == {"A": 6}


def test_submodels_of_this_file_and_of_another(read_text, tmp_path):
    (tmp_path / "part.xml").write_text(document(*DECAY, id="part").replace('value="2"', 'value="5"'))
    external = element("comp:externalModelDefinition", **{"comp:id": "far", "comp:source": "part.xml"})
    model = read_text(composed(submodels(a="near", b="far"), definition("near", body(*DECAY)), external))
    assert rates(model) == {"a__A": -6, "b__A": -15}


def test_species_are_nonnegative_unless_they_start_negative(read):
    model = read(compartment(), species("A", 1), species("B", -1), species("C"), assignment("C", "A + 2 * B"))
    assert start(model.do(B=-2.0, C=-3.0)) == {"A": 1, "B": -2, "C": -3}
    assert not model.signature.variable_domains["A"].binds_limit
    with pytest.raises(ValueError, match="'A' cannot be -1"):
        model.do(A=-1.0)


def test_the_trace_is_scalar_and_computes_each_rate_once(read):
    model = read(
        compartment(),
        *(species(name, 1) for name in "ABE"),
        reaction("J", ["A", "E"], [reference("B", 2), "E"], "exp(A) * E^2"),
    )
    exogenous = dict(model.exogenous)
    jaxpr = jax.make_jaxpr(model.rates)(model.initial_state(exogenous), exogenous).jaxpr
    used = [equation.primitive.name for equation in jaxpr.eqns]
    assert (used.count("exp"), used.count("integer_pow"), used.count("pow")) == (1, 1, 0)
    assert {(v.aval.shape, v.aval.dtype.name) for e in jaxpr.eqns for v in e.outvars} == {((), "float64")}
    catalyst = model.functions.rates.original(start(model) | exogenous | {"activity(J)": 1.0})["E"]
    assert type(catalyst) is float and catalyst == 0


def test_copies_of_a_model_share_their_structure(read):
    model = read(*DECAY, parameter("p", constant=False), rule("p", "piecewise(A, A > 1)"))
    copy = pickle.loads(pickle.dumps(model))
    assert rates(copy) == {"A": -6}
    assert jax.tree.structure(copy) == jax.tree.structure(model)
    assert jax.tree.structure(read(*DECAY)) == jax.tree.structure(read(*DECAY))


def test_a_long_sum(read):
    model = read(parameter("x", 1, constant=False), rate_rule("x", f"<apply><plus/>{'<ci>x</ci>' * 3000}</apply>"))
    assert rates(model) == {"x": 3000}


def test_a_long_chain_of_rules_and_initial_assignments(read):
    links = [(rule if i % 2 else assignment)(f"p{i}", f"p{i - 1} + 1") for i in range(1, 600)]
    links += [rule(f"p{i}", f"p{i - 1} + 1") for i in range(600, 1200)]
    model = read(
        parameter("x", constant=False),
        parameter("p0", 0),
        *(parameter(f"p{i}", constant=False) for i in range(1, 1200)),
        *reversed(links),
        assignment("x", "p1199"),
        rate_rule("x", "x + p1199"),
    )
    assert rates(model)["x"] == 2 * 1199
