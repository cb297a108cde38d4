"""Builders of small SBML documents, and views of a model at t = 0."""

import libsbml

MATH = '<math xmlns="http://www.w3.org/1998/Math/MathML">{}</math>'
COMP = 'xmlns:comp="http://www.sbml.org/sbml/level3/version1/comp/version1" comp:required="true"'
_LISTS = {
    "functionDefinition": "FunctionDefinitions",
    "compartment": "Compartments",
    "species": "Species",
    "parameter": "Parameters",
    "initialAssignment": "InitialAssignments",
    "assignmentRule": "Rules",
    "rateRule": "Rules",
    "algebraicRule": "Rules",
    "constraint": "Constraints",
    "reaction": "Reactions",
    "event": "Events",
}


def math(formula):
    """MathML for an infix formula, or around MathML content."""
    if formula.startswith("<"):
        return MATH.format(formula)
    return " ".join(libsbml.writeMathMLToString(libsbml.parseL3Formula(formula)).split("?>")[1].split())


def element(tag, content="", **attributes):
    written = {k: str(v).lower() if isinstance(v, bool) else v for k, v in attributes.items() if v is not None}
    return f"<{tag} " + " ".join(f'{key}="{value}"' for key, value in written.items()) + f">{content}</{tag}>"


def compartment(name="cell", size=1.0, constant=True, **more):
    return element("compartment", id=name, size=size, constant=constant, **more)


def species(name, /, start=None, home="cell", amounts=False, boundary=False, constant=False, **more):
    flags = {"hasOnlySubstanceUnits": amounts, "boundaryCondition": boundary, "constant": constant}
    return element("species", **{"id": name, "compartment": home, "initialConcentration": start} | flags | more)


def parameter(name, value=None, constant=True):
    return element("parameter", id=name, value=value, constant=constant)


def function(name, definition):
    return element("functionDefinition", math(f"lambda({definition})"), id=name)


def rule(name, formula):
    return element("assignmentRule", math(formula), variable=name)


def rate_rule(name, formula):
    return element("rateRule", math(formula), variable=name)


def assignment(name, formula):
    return element("initialAssignment", math(formula), symbol=name)


def reference(name, count=1, constant=True, **more):
    return element("speciesReference", species=name, stoichiometry=count, constant=constant, **more)


def reaction(name, reactants, products, law, local=None, **more):
    content = ""
    for tag, side in (("listOfReactants", reactants), ("listOfProducts", products)):
        content += element(tag, "".join(r if r.startswith("<") else reference(r) for r in side)) if side else ""
    parameters = "".join(element("localParameter", id=key, value=value) for key, value in (local or {}).items())
    if law:
        content += element("kineticLaw", math(law) + (parameters and element("listOfLocalParameters", parameters)))
    return element("reaction", content, id=name, reversible=False, **more)


def body(*elements):
    """The elements in their lists, one to a line."""
    lists = {}
    for text in elements:
        lists.setdefault(_LISTS[text[1:].split()[0]], []).append(text)
    order = [name for name in dict.fromkeys(_LISTS.values()) if name in lists]
    return "".join(f"<listOf{name}>\n" + "\n".join(lists[name]) + f"\n</listOf{name}>\n" for name in order)


def sbml(content, version=2, root=""):
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        f'<sbml xmlns="http://www.sbml.org/sbml/level3/version{version}/core" level="3" version="{version}" {root}>\n'
        f"{content}\n</sbml>\n"
    )


def document(*elements, version=2, root="", **attributes):
    return sbml(element("model", "\n" + body(*elements), **attributes), version, root)


def composed(main, definitions="", externals=""):
    lists = definitions and element("comp:listOfModelDefinitions", definitions)
    lists += externals and element("comp:listOfExternalModelDefinitions", externals)
    return sbml(element("model", main, id="main") + lists, root=COMP)


def submodels(**models):
    parts = (element("comp:submodel", **{"comp:id": name, "comp:modelRef": model}) for name, model in models.items())
    return element("comp:listOfSubmodels", "".join(parts))


def definition(name, content):
    return element("comp:modelDefinition", content, id=name)


def start(model):
    """Every variable's value at t = 0."""
    exogenous = dict(model.exogenous)
    known = model.initial_state(exogenous) | model.interventions
    return {name: float(value) for name, value in model.values(known, exogenous).items()}


def rates(model):
    """The rate of each state at t = 0."""
    exogenous = dict(model.exogenous)
    known = model.initial_state(exogenous) | model.interventions
    return {name: float(rate) for name, rate in model.rates(known, exogenous).items()}
