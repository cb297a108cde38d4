"""What an SBML model declares: its quantities, and the rules and reactions that bear on each."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import libsbml

from jgscm.io.source import Source


@dataclasses.dataclass
class Quantity:
    """A species, compartment, parameter or stoichiometry, with the SBML elements that set or change it.

    Attributes:
        value: The number in the file, if any.
        uses: For a species, each reaction that changes it, with the species reference and its sign.
    """

    element: Any
    value: float | None
    constant: bool
    assignment_rule: Any = None
    rate_rule: Any = None
    initial_assignment: Any = None
    uses: list[tuple[Any, Any, int]] = dataclasses.field(default_factory=list)

    @property
    def is_species(self) -> bool:
        return isinstance(self.element, libsbml.Species)

    @property
    def is_variable(self) -> bool:
        return self.is_species or not self.constant or self.initial_assignment is not None

    @property
    def is_defined(self) -> bool:
        return any(given is not None for given in (self.value, self.assignment_rule, self.initial_assignment))


def local_name(reaction: Any, parameter: Any) -> str:
    return f"{reaction.getId()}.{parameter.getId()}"


def local_parameters(reaction: Any) -> list[Any]:
    law = reaction.getKineticLaw()
    return [] if law is None else [law.getParameter(position) for position in range(law.getNumParameters())]


def quantities(model: Any, source: Source) -> dict[str, Quantity]:
    """The model's quantities by id: species, compartments, parameters, then what reactions declare."""
    found: dict[str, Quantity] = {}
    reactions: set[str] = set()
    for name, element, value, constant in _declarations(model):
        if name in found or name in reactions:
            source.fail(element, "has the id of another element.")
        if isinstance(element, libsbml.Reaction):
            reactions.add(name)
        else:
            found[name] = Quantity(element, None if math.isnan(value) else value, constant)
    _attach_formulas(model, found, source)
    _attach_reactions(model, found, source)
    for species in model.getListOfSpecies():
        home = found.get(species.getCompartment())
        if home is None or not isinstance(home.element, libsbml.Compartment):
            source.fail(species, f"lies in {species.getCompartment()!r}, which is not a compartment of the model.")
    return found


def _declarations(model: Any) -> Iterator[tuple[str, Any, float, bool]]:
    # Level 1 does not declare what is constant: that is whatever has no rule.
    ruled = {rule.getVariable() for rule in model.getListOfRules()}

    def constant(element: Any) -> bool:
        return element.getId() not in ruled if model.getLevel() == 1 else element.getConstant()

    def value(parameter: Any) -> float:
        return parameter.getValue() if parameter.isSetValue() else math.nan

    for species in model.getListOfSpecies():
        concentration = species.getInitialConcentration() if species.isSetInitialConcentration() else math.nan
        start = species.getInitialAmount() if species.isSetInitialAmount() else concentration
        yield species.getId(), species, start, species.getConstant()
    for compartment in model.getListOfCompartments():
        size = compartment.getSize() if compartment.isSetVolume() else math.nan
        yield compartment.getId(), compartment, size, constant(compartment)
    for parameter in model.getListOfParameters():
        yield parameter.getId(), parameter, value(parameter), constant(parameter)
    for reaction in model.getListOfReactions():
        yield reaction.getId(), reaction, math.nan, True
        for parameter in local_parameters(reaction):
            yield local_name(reaction, parameter), parameter, value(parameter), True
        for reference in (*reaction.getListOfReactants(), *reaction.getListOfProducts()):
            if model.getLevel() > 2 and reference.isSetId():
                yield reference.getId(), reference, reference.getStoichiometry(), reference.getConstant()


def _attach_formulas(model: Any, found: dict[str, Quantity], source: Source) -> None:
    for element in (*model.getListOfRules(), *model.getListOfInitialAssignments()):
        is_rule = isinstance(element, libsbml.Rule)
        target = found.get(element.getVariable() if is_rule else element.getSymbol())
        if target is None:
            source.fail(element, "sets something that the model does not declare.")
        if not element.isSetMath():
            # From level 3 version 2 on, an element may lack its formula, and then has no effect.
            if (model.getLevel(), model.getVersion()) < (3, 2):
                source.fail(element, "has no formula that can be read.")
            continue
        if is_rule and target.constant:
            source.fail(element, 'changes something that is declared constant. Give it constant="false".')
        field = "initial_assignment" if not is_rule else "rate_rule" if element.isRate() else "assignment_rule"
        rivals = {"assignment_rule", field, *(("rate_rule", "initial_assignment") * (field == "assignment_rule"))}
        if any(getattr(target, rival) is not None for rival in rivals):
            source.fail(element, "sets something that another rule or initial assignment sets.")
        setattr(target, field, element)


def _attach_reactions(model: Any, found: dict[str, Quantity], source: Source) -> None:
    for reaction in model.getListOfReactions():
        for sign, references in ((-1, reaction.getListOfReactants()), (1, reaction.getListOfProducts())):
            for reference in references:
                name = reference.getSpecies()
                species = found.get(name)
                if species is None or not species.is_species:
                    source.fail(reaction, f"changes {name!r}, which is not a species of the model.")
                if species.element.getBoundaryCondition():
                    continue
                if species.constant or species.assignment_rule is not None or species.rate_rule is not None:
                    source.fail(
                        reaction, f"changes {name!r}, which is constant or has a rule. Make it a boundary species."
                    )
                species.uses.append((reaction, reference, sign))
