"""Unsupported, invalid and oversized files get their cause named. Ordinary variations read like clean files."""

import gzip
import re

import pytest

import jgscm
from jgscm.io import limits
from tests.io.documents import (
    assignment,
    body,
    compartment,
    composed,
    definition,
    document,
    element,
    function,
    math,
    parameter,
    rate_rule,
    rates,
    reaction,
    reference,
    rule,
    sbml,
    species,
    submodels,
)

BASE = (compartment(), species("A", 3, name="protéine"), parameter("x", 1, constant=False))
CLEAN = document(*BASE, reaction("J", ["A"], [], "2 * A"))
TRIGGER = element("trigger", math("x > 1"), initialValue=True, persistent=True)
Y = parameter("y", constant=False)
SETTING = element("eventAssignment", math("2"), variable="cell")

FAULTS = {
    "the event assignment 'cell' sets something that is constant": [
        element(
            "event",
            TRIGGER + f"<listOfEventAssignments>{SETTING}</listOfEventAssignments>",
            useValuesFromTriggerTime=True,
        )
    ],
    "the model has algebraic rules": [element("algebraicRule", math("x - 1"))],
    "the kinetic law of reaction 'J' uses delay": [reaction("J", ["A"], [], "delay(A, 1)")],
    "the reaction 'J' has no kinetic law": [reaction("J", ["A"], [], None)],
    "gives no stoichiometry for 'A'": [reaction("J", [reference("A", None)], [], "1")],
    "changes 'Q', which is not a species": [reaction("J", ["Q"], [], "1")],
    "changes 'A', which is constant or has a rule": [rate_rule("A", "1"), reaction("J", ["A"], [], "1")],
    "the parameter 'y' has no value": [rate_rule("x", "y"), Y],
    "the local parameter 'k' has no value": [reaction("J", ["A"], [], "k", local={"k": None})],
    "the species 'B' has no value": [reaction("J", [], ["B"], "1"), species("B")],
    "the compartment 'c' has no value": [species("B", home="c", initialAmount=1), compartment("c", None)],
    "the compartment 'c' has size 0": [species("B", home="c", initialAmount=1), compartment("c", 0)],
    "the species 'B' lies in 'x'": [species("B", 1, home="x")],
    "the parameter 'y' starts at inf": [assignment("y", "x / 0"), Y],
    "the parameter 'A' has the id of another element": [parameter("A", 1)],
    "reads 'q', which the model does not declare": [rate_rule("x", "q")],
    "the rate rule for 'q' sets something that the model does not declare": [rate_rule("q", "1")],
    "the rate rule for 'cell' changes something that is declared constant": [rate_rule("cell", "1")],
    "the rate rule for 'x' sets something that another rule": [rule("x", "1"), rate_rule("x", "1")],
    "the initial assignment for 'x' sets something that another rule": [rule("x", "1"), assignment("x", "1")],
    "an algebraic loop (y, y)": [assignment("y", "y + 1"), Y],
    "the reaction 'J' uses its own value": [reaction("J", ["A"], [], "J")],
    "a formula that can jump": [rule("y", "floor(x)"), rate_rule("x", "1"), rate_rule("A", "rateOf(y)"), Y],
    "calls the function 'f', which is not defined": [rate_rule("x", "f(x)")],
    "calls the function 'f', which calls itself": [function("f", "a, f(a)"), rate_rule("x", "f(x)")],
    "calls 'f' with 2 arguments, but it takes 1": [function("f", "a, a"), rate_rule("x", "f(x, x)")],
    "calls 'divide' with 1 arguments": [rate_rule("x", "<apply><divide/><ci>x</ci></apply>")],
    "'1,5' is not a base-10 number of type 'real'": [rate_rule("x", "<cn>1,5</cn>")],
    "'1.5' is not a base-10 number of type 'integer'": [rate_rule("x", '<cn type="integer">1.5</cn>')],
    "'10' is not a base-10 number": [rate_rule("x", '<cn type="integer" base="16">10</cn>')],
    "invalid SBML": [parameter("k", "1,5")],
    "limit of 1,000 levels": [rate_rule("x", "<apply><sin/>" * 1000 + "<ci>x</ci>" + "</apply>" * 1000)],
    "limit of 10,000 operands": [rate_rule("x", f"<apply><plus/>{'<ci>x</ci>' * 10_001}</apply>")],
}


@pytest.mark.parametrize("cause", FAULTS)
def test_the_message_has_the_cause_and_its_line(read_text, cause):
    text = document(*BASE, *FAULTS[cause])
    with pytest.raises(ValueError, match=re.escape(cause)) as caught:
        read_text(text)
    line = int(re.search(r"model\.xml, line (\d+): ", str(caught.value))[1])
    assert text.split("\n")[line - 1] in FAULTS[cause]


LOOP = composed(submodels(a="p"), definition("p", submodels(b="p")))
DOUBLING = "".join(definition(f"m{i + 1}", submodels(a=f"m{i}", b=f"m{i}")) for i in range(40))
ABSENT = element("comp:externalModelDefinition", **{"comp:id": "far", "comp:source": "absent.xml"})
QUAL = 'xmlns:qual="http://www.sbml.org/sbml/level3/version1/qual/version1" qual:required="true"'
FILES = {
    "the file is empty": " \n",
    "line 8: the file ends too soon": CLEAN[: CLEAN.index("protéine")],
    "line 1: this is not well-formed XML": "time,A\n0,1\n",
    "line 1: this is not SBML: the root element is <html>": "<html></html>",
    "unknown encoding: martian": CLEAN.replace("UTF-8", "martian"),
    "line 1: multi-byte encodings are not supported": CLEAN.replace("UTF-8", "Shift_JIS"),
    "entity declarations": '<!DOCTYPE sbml [<!ENTITY a "b">]><sbml/>',
    "level '7' and version '2'": composed(submodels(a="p")).replace('level="3"', 'level="7"'),
    "do not match its namespace ''": CLEAN.replace("xmlns=", "xmlns:other=", 1),
    "the document holds no model": sbml(""),
    "the model has no variables": document(parameter("k", 1)),
    "the SBML package 'qual'": document(*BASE, root=QUAL),
    "the model has fast reactions": document(*BASE, reaction("J", ["A"], [], "A", fast=True), version=1),
    "'p' is a submodel of itself": LOOP,
    "limit of 2,000 submodels": composed(submodels(a="m40"), definition("m0", body(*BASE)) + DOUBLING),
    "'absent.xml', which is not a local file": composed(submodels(a="far"), externals=ABSENT),
    "nowhere": composed(submodels(a="nowhere")),
    "limit of 2,000 operators": sbml(element("kineticLaw", formula="-" * 2001 + "1")),
}


@pytest.mark.parametrize("cause", FILES)
def test_files_that_cannot_be_read(read_text, cause):
    with pytest.raises(ValueError, match=rf"model\.xml.*{re.escape(cause)}"):
        read_text(FILES[cause])


def test_a_missing_file_and_a_damaged_archive(read_text, tmp_path):
    with pytest.raises(ValueError, match=r"Cannot read .*absent\.xml: No such file"):
        jgscm.read_sbml(tmp_path / "absent.xml")
    with pytest.raises(ValueError, match=r"Cannot read .*model\.xml\.gz"):
        read_text(gzip.compress(CLEAN.encode())[:-30], "model.xml.gz")


def test_the_size_limit_counts_unpacked_bytes(read_text):
    with pytest.raises(ValueError, match="limit of 64 MiB"):
        read_text(gzip.compress(b" " * (limits.MOST_BYTES + 1), 1), "model.xml.gz")


def test_the_operation_limit_counts_expanded_functions(read):
    nested = [function(f"f{i + 1}", f"a, f{i}(f{i}(a))") for i in range(40)]
    with pytest.raises(ValueError, match="limit of 1,000,000 operations"):
        read(*BASE, function("f0", "a, a + 1"), *nested, rate_rule("x", "f40(x)"))


VARIATIONS = {
    "bom.xml": CLEAN.encode("utf-8-sig"),
    "crlf.xml": CLEAN.replace("\n", "\r\n"),
    "latin.xml": CLEAN.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
    "wide.xml": CLEAN.replace("UTF-8", "UTF-16").encode("utf-16"),
    "undeclared.xml": CLEAN.partition("\n")[2],
    "packed.xml.gz": gzip.compress(CLEAN.encode()),
    "modèle à lire.sbml": CLEAN,
    "notes.xml": CLEAN.replace("<listOfCompartments>", "<notes>plain text</notes><listOfCompartments>"),
    "optional.xml": CLEAN.replace(
        'version="2" ', 'version="2" ' + QUAL.replace("qual", "layout").replace("true", "false")
    ),
}


@pytest.mark.parametrize("name", VARIATIONS)
def test_ordinary_variations(read_text, name):
    model = read_text(VARIATIONS[name], name)
    assert (rates(model), model.labels) == ({"A": -6, "x": 0}, {"A": "protéine"})
