"""The events of an SBML model."""

from collections.abc import Callable
from typing import Any

from jgscm.io.expression import Node, as_condition, as_number
from jgscm.io.formula import Formula
from jgscm.io.sbml.kinetics import Kinetics
from jgscm.io.source import Source
from jgscm.model.events import Event


def events(model: Any, kinetics: Kinetics, source: Source) -> dict[str, Event]:
    """The events that can have an effect, by id or else by their place in the file."""

    def formula(element: Any, kind: Callable[[Node], Node] = as_number) -> Formula | None:
        if element is None or element.isSetMath():
            return None if element is None else Formula.of(kind(kinetics.formula(element)))
        # From level 3 version 2 on, an element may lack its formula, and then has no effect.
        if (model.getLevel(), model.getVersion()) < (3, 2):
            source.fail(element, "has no formula that can be read.")
        return None

    found = {}
    for place, event in enumerate(model.getListOfEvents(), 1):
        trigger, assignments = formula(event.getTrigger(), as_condition), {}
        for assignment in event.getListOfEventAssignments():
            name = assignment.getVariable()
            target = kinetics.quantities.get(name)
            if target is None:
                source.fail(assignment, "sets something that the model does not declare.")
            if target.constant or target.assignment_rule is not None or name in assignments:
                source.fail(assignment, "sets something that is constant, has an assignment rule, or is set twice.")
            if value := formula(assignment):
                assignments[name] = value
        if trigger and assignments:
            found[event.getId() if event.getId() and event.getId() not in found else f"event {place}"] = Event(
                trigger,
                assignments,
                delay=formula(event.getDelay()),
                priority=formula(event.getPriority()),
                at_start=not event.getTrigger().getInitialValue(),
                persistent=event.getTrigger().getPersistent(),
                values_from_trigger=event.getUseValuesFromTriggerTime(),
                amounts=[name for name in assignments if kinetics.is_amount(name)],
            )
    return found
