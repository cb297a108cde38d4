"""Errors that say where in a model's source the cause lies."""

import dataclasses
import re
from typing import Any, NoReturn

import libsbml


@dataclasses.dataclass(frozen=True)
class Source:
    """Where a document came from.

    Attributes:
        name: A path, or words such as "Antimony text".
        numbered: Whether the document's lines are those that the user sees.
    """

    name: str
    numbered: bool = True

    def error(self, line: int | None, message: str) -> ValueError:
        where = f"{self.name}, line {line}" if line and self.numbered else self.name
        return ValueError(f"{where}: {message}")

    def fail(self, element: Any, problem: str) -> NoReturn:
        """Raises "model.xml, line 7: the rate rule for 'x' " followed by `problem`."""
        raise self.error(element.getLine(), f"{_described(element)} {problem}")

    def refuse(self, element: Any, construct: str) -> NoReturn:
        self.fail(element, f"uses {construct}, which is not supported.")


def _described(element: Any) -> str:
    kind = re.sub("(?=[A-Z])", " ", element.getElementName()).lower()
    if isinstance(element, libsbml.Rule | libsbml.InitialAssignment) and element.getId():
        return f"the {kind} for {element.getId()!r}"
    if element.getId():
        return f"the {kind} {element.getId()!r}"
    reaction = element.getAncestorOfType(libsbml.SBML_REACTION)
    return f"the {kind}" + (f" of reaction {reaction.getId()!r}" if reaction else "")
