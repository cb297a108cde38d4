"""The equations of an SBML model, with each species as a concentration."""

import math
from collections.abc import Callable, Collection, Hashable
from typing import Any

import libsbml

from jgscm.io.expression import ONE, TIME, ZERO, Node, Task, chain_rule, finish, literal, read
from jgscm.io.sbml.mathml import Scope, Translator
from jgscm.io.sbml.quantities import Quantity, local_name, local_parameters, quantities
from jgscm.io.source import Source
from jgscm.model.reactions import Reaction, Side


class Kinetics:
    """Builds the expression for each quantity's rule, rate and initial value.

    Attributes:
        missing: The elements whose value an expression needed, and that have none, by name.
        proportions: The expressions that served as a volume, a stoichiometry or a conversion factor.
    """

    def __init__(self, model: Any, source: Source) -> None:
        self.quantities = quantities(model, source)
        self.missing: dict[str, Any] = {}
        self.proportions: list[Node] = []
        self._model, self._source = model, source
        self._reactions = {reaction.getId(): reaction for reaction in model.getListOfReactions()}
        self._translator = Translator(model, source, self._symbol, self._slope)
        self._done: dict[Hashable, Node | None] = {}

    def is_literal(self, name: str) -> bool:
        """Whether a constant goes into formulas as a number, since it is a stoichiometry or infinite."""
        quantity = self.quantities[name]
        if quantity.is_variable or quantity.value is None:
            return False
        return isinstance(quantity.element, libsbml.SpeciesReference) or math.isinf(quantity.value)

    @property
    def reads_time(self) -> bool:
        """Whether an expression built so far reads the time."""
        return self._translator.reads_time

    def is_amount(self, name: str) -> bool:
        """Whether the id stands for an amount in formulas, while the variable is a concentration."""
        return not self._unit(self.quantities[name]).equals(1)

    def volume(self, name: str) -> Node:
        """The volume that a variable is a concentration in, or 1."""
        return self._volume(self.quantities[name]) if self.quantities[name].is_species else ONE

    def formula(self, element: Any) -> Node:
        return finish(self._translator.number(Scope(element)))

    def rule(self, name: str) -> Node:
        return finish(self._rule(name))

    def rate(self, name: str) -> Node:
        return finish(self._rate(name))

    def start(self, name: str) -> Node | float:
        """The initial value of a variable without an assignment rule."""
        quantity = self.quantities[name]
        if quantity.initial_assignment is not None:
            return finish(self._translator.number(Scope(quantity.initial_assignment, time=ZERO))) / self._unit(quantity)
        value = self._value(name) if quantity.value is None else literal(quantity.value)
        if quantity.is_species and quantity.element.isSetInitialAmount():
            volume = self._volume(quantity)
            home = self._home(quantity)
            fixed = volume.op == "read" and home.assignment_rule is None and home.initial_assignment is None
            value /= literal(home.value) if fixed and home.value is not None else volume
        return value.value if value.op == "literal" else value

    def reactions(self, variables: Collection[str]) -> list[Reaction]:
        """The reactions, with those of their species that are among `variables`."""

        def side(references: Any) -> Side:
            return tuple((r.getSpecies(), self._count(r)) for r in references if r.getSpecies() in variables)

        return [
            Reaction(name, side(found.getListOfReactants()), side(found.getListOfProducts()), found.getName() or None)
            for name, found in self._reactions.items()
        ]

    def _count(self, reference: Any) -> float | None:
        count, own = reference.getStoichiometry() / reference.getDenominator(), self.quantities.get(reference.getId())
        return None if reference.isSetStoichiometryMath() or math.isnan(count) or (own and own.is_variable) else count

    def _once(self, key: Hashable, element: Any, build: Callable[[], Task]) -> Task:
        if key not in self._done:
            self._done[key] = None
            self._done[key] = yield build()
        return self._done[key] or self._source.refuse(element, "its own value or rate of change, an algebraic loop")

    def _value(self, name: str) -> Node:
        quantity = self.quantities[name]
        if not quantity.is_defined:
            self.missing.setdefault(name, quantity.element)
        return literal(quantity.value) if quantity.value is not None and self.is_literal(name) else read(name)

    def _home(self, species: Quantity) -> Quantity:
        return self.quantities[species.element.getCompartment()]

    def _volume(self, species: Quantity) -> Node:
        """What divides a species' amount to give its variable: 1 where its compartment has no size."""
        element = species.element
        home = self._home(species)
        is_point = home.element.getSpatialDimensionsAsDouble() == 0
        counted = is_point or (element.getHasOnlySubstanceUnits() and not element.isSetInitialConcentration())
        if counted and not home.is_defined:
            return ONE
        if home.value == 0 and not home.is_variable:
            if is_point:
                return ONE
            self._source.fail(home.element, f"has size 0, so {element.getId()!r} has no concentration.")
        return self._value(element.getCompartment())

    def _unit(self, quantity: Quantity) -> Node:
        """What multiplies a variable to give the meaning of its id in a formula."""
        return self._volume(quantity) if quantity.is_species and quantity.element.getHasOnlySubstanceUnits() else ONE

    def _symbol(self, name: str, element: Any) -> Task:
        if name in self.quantities:
            return self._value(name) * self._unit(self.quantities[name])
        if name not in self._reactions:
            self._source.fail(element, f"reads {name!r}, which the model does not declare.")
        return (yield self._flux(self._reactions[name]))

    def _flux(self, reaction: Any) -> Task:
        def build() -> Task:
            law = reaction.getKineticLaw()
            if law is None or not law.isSetMath():
                self._source.fail(reaction, "has no kinetic law.")
            names = {parameter.getId(): local_name(reaction, parameter) for parameter in local_parameters(reaction)}
            flux = yield self._translator.number(Scope(law, {id_: self._value(name) for id_, name in names.items()}))
            return flux if flux.equals(0) else Node("flux", (flux,), reaction.getId())

        return self._once(("flux", reaction.getId()), reaction, build)

    def _rule(self, name: str) -> Task:
        quantity = self.quantities[name]

        def build() -> Task:
            return (yield self._translator.number(Scope(quantity.assignment_rule))) / self._unit(quantity)

        return self._once(("rule", name), quantity.assignment_rule, build)

    def _rate(self, name: str) -> Task:
        quantity = self.quantities[name]

        def build() -> Task:
            if quantity.assignment_rule is not None:
                return (yield self._slope((yield self._rule(name)), quantity.assignment_rule))
            if quantity.rate_rule is not None:
                change = yield self._translator.number(Scope(quantity.rate_rule))
                volume = self._unit(quantity)
            elif quantity.is_species and (quantity.uses or not self._home(quantity).constant):
                change = yield self._production(quantity)
                volume = self._volume(quantity)
            else:
                return ZERO
            # For an amount n = c V, dc/dt = (dn/dt - c dV/dt) / V.
            growth = yield self._slope(volume, quantity.element)
            if not growth.equals(0):
                change -= read(name) * growth
            return ZERO if change.equals(0) else change / volume

        return self._once(("rate", name), quantity.element, build)

    def _production(self, species: Quantity) -> Task:
        """The net rate at which reactions add to a species' amount."""
        net: dict[str, Node] = {}
        for reaction, reference, sign in species.uses:
            count = yield self._stoichiometry(reference)
            self.proportions.append(count)
            before = net.get(reaction.getId(), ZERO)
            net[reaction.getId()] = before + count if sign > 0 else before - count
        total = ZERO
        for reaction, count in net.items():
            flux = yield self._flux(self._reactions[reaction])
            if not count.equals(0):
                total = total - flux if count.equals(-1) else total + count * flux
        factor = species.element.getConversionFactor() or self._model.getConversionFactor()
        if factor and not total.equals(0):
            self.proportions.append((yield self._symbol(factor, species.element)))
            total *= self.proportions[-1]
        return total

    def _stoichiometry(self, reference: Any) -> Task:
        if reference.isSetStoichiometryMath() and reference.getStoichiometryMath().isSetMath():
            return (yield self._translator.number(Scope(reference.getStoichiometryMath())))
        if self._model.getLevel() > 2 and reference.isSetId():
            return self._value(reference.getId())
        if math.isnan(reference.getStoichiometry()):
            self._source.fail(reference, f"gives no stoichiometry for {reference.getSpecies()!r}.")
        return literal(reference.getStoichiometry()) / literal(reference.getDenominator())

    def _slope(self, node: Node, element: Any) -> Task:
        """The time derivative of an expression. An intervention stops a variable, whatever its rate would be."""

        def build() -> Task:
            if node is TIME:
                return ONE
            if node.op == "read":
                rate = yield self._rate(node.value)
                return ZERO if rate.equals(0) else Node("unless_held", (rate,), node.value)
            slopes = []
            for arg in node.args:
                slopes.append((yield self._slope(arg, element)))
            jump = "a formula that can jump, as a compartment's size or in rateOf"
            return chain_rule(node, slopes) or self._source.refuse(element, jump)

        return self._once(node, element, build)
