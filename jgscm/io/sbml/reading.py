"""From an SBML document to the arguments of an `ODE`."""

import graphlib
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import libsbml

from jgscm.io.expression import TIME, Node
from jgscm.io.formula import Formula, Rates
from jgscm.io.limits import read_bytes
from jgscm.io.sbml.composition import flatten
from jgscm.io.sbml.document import parse
from jgscm.io.sbml.events import events
from jgscm.io.sbml.kinetics import Kinetics
from jgscm.io.source import Source
from jgscm.model.base import initial_name
from jgscm.model.domain import Domain
from jgscm.model.names import listing
from jgscm.model.ode import ODE

# Published rate laws can drive a species below zero, so the bound holds for doses and initial values only.
_CONCENTRATION = Domain(lower=0.0, binds_limit=False)


def read_sbml(path: str | os.PathLike[str]) -> ODE:
    """The ODE of an SBML file of level 1, 2 or 3, which may be gzipped.

    Species, as concentrations, are variables named by their ids. So are the parameters, compartments and
    stoichiometries that are not constant or have an initial assignment. Other parameters and compartment sizes are
    exogenous, local parameters as "reaction.parameter". A unique display name works wherever its id does.

    Raises:
        ValueError: With the line and the cause, if the file cannot be read, is invalid, lacks a value, or uses delay
            equations, algebraic rules, fast reactions or a required package other than `comp`.
    """
    return to_ode(*read_document(path))


def read_document(path: str | os.PathLike[str]) -> tuple[Any, Source]:
    """A file's libsbml document, with its submodels flattened."""
    source = Source(os.fspath(path))
    document = parse(read_bytes(path), source)
    flatten(document, Path(path), source)
    return document, source


def to_ode(document: Any, source: Source) -> ODE:
    """The ODE of a libsbml document without submodels."""
    model = document.getModel()
    _refuse_unsupported(model, source)
    kinetics = Kinetics(model, source)
    jumps = events(model, kinetics, source)
    assigned = {name for event in jumps.values() for name in event.assignments}
    rules: dict[str, Formula] = {}
    rates: dict[str, Node] = {}
    initial: dict[str, Any] = {}
    exogenous: dict[str, float] = {}
    for name, quantity in kinetics.quantities.items():
        if quantity.assignment_rule is not None:
            rules[name] = Formula.of(kinetics.rule(name))
        elif not quantity.is_variable:
            if quantity.value is not None and not kinetics.is_literal(name):
                exogenous[name] = quantity.value
        elif quantity.is_defined or quantity.uses or quantity.rate_rule is not None or name in assigned:
            rates[name], start = kinetics.rate(name), kinetics.start(name)
            initial[name] = Formula.of(start) if isinstance(start, Node) else start
    volumes = {name: kinetics.volume(name) for name in initial if jumps}
    if missing := kinetics.missing:
        others = f" The same holds for {listing(list(missing)[1:])}." if len(missing) > 1 else ""
        source.fail(next(iter(missing.values())), f"has no value. Give it a number or an assignment.{others}")
    if not rules and not initial:
        raise source.error(model.getLine(), "the model has no variables: no species, and nothing that a rule sets.")

    formulas = rules | {name: start for name, start in initial.items() if isinstance(start, Formula)}
    starts = _starting_values(formulas, exogenous | initial, kinetics, source)
    elements = {name: kinetics.quantities[name].element for name in starts}
    for name in initial:
        if not math.isfinite(starts[name]):
            source.fail(elements[name], f"starts at {starts[name]}. Give it a finite value.")
    species = [name for name, element in elements.items() if isinstance(element, libsbml.Species)]
    return ODE(
        Rates.of(rates),
        initial,
        exogenous,
        {name: _CONCENTRATION for name in species if not starts[name] < 0},
        rules=rules,
        labels={name: label for name, element in elements.items() if (label := element.getName())},
        structural=[
            name if name in exogenous else initial_name(name) for name in _structural(formulas, elements, kinetics)
        ],
        reactions=kinetics.reactions(set(species)),
        time=TIME.value if kinetics.reads_time else None,
        events=jumps,
        volumes={name: Formula.of(volume) for name, volume in volumes.items() if not volume.equals(1)},
    )


def _refuse_unsupported(model: Any, source: Source) -> None:
    unsupported = {
        "algebraic rules": [rule for rule in model.getListOfRules() if rule.isAlgebraic()],
        "fast reactions": [reaction for reaction in model.getListOfReactions() if reaction.getFast()],
    }
    found = {construct: elements[0] for construct, elements in unsupported.items() if len(elements)}
    if found:
        line = next(iter(found.values())).getLine()
        raise source.error(line, f"the model has {' and '.join(found)}, which are not supported.")


def _starting_values(
    formulas: Mapping[str, Formula], given: Mapping[str, Any], kinetics: Kinetics, source: Source
) -> dict[str, float]:
    """Every name's number at t = 0, with the file's own values."""
    values = {**given, TIME.value: 0.0}
    order = graphlib.TopologicalSorter({name: formula.reads for name, formula in formulas.items()})
    try:
        values |= dict.fromkeys(formulas)
        for name in order.static_order():
            if name in formulas:
                values[name] = formulas[name].at(values)
    except graphlib.CycleError as error:
        cycle = error.args[1]
        source.refuse(kinetics.quantities[cycle[0]].element, f"its own value, an algebraic loop ({listing(cycle)})")
    del values[TIME.value]
    return values


def _structural(formulas: Mapping[str, Formula], elements: Mapping[str, Any], kinetics: Kinetics) -> list[str]:
    """The numbers, other than species, that determine volumes, stoichiometries and conversion factors."""
    waiting = [name for name, element in elements.items() if isinstance(element, libsbml.Compartment)]
    waiting += [name for node in kinetics.proportions for name in Formula.of(node).reads]
    found: set[str] = set()
    while waiting:
        name = waiting.pop()
        if name not in found and name != TIME.value and not kinetics.quantities[name].is_species:
            found.add(name)
            waiting += formulas[name].reads if name in formulas else []
    return sorted(found - formulas.keys())
