"""From bytes to a libsbml document that is well formed and within the limits."""

import re
from typing import Any
from xml.parsers import expat

import libsbml

from jgscm.io.limits import MOST_NESTING, MOST_OPERANDS, check_infix
from jgscm.io.source import Source

_MATHML = "http://www.w3.org/1998/Math/MathML"
_NAMESPACES = {
    (str(level), str(version)): libsbml.SBMLNamespaces.getSBMLNamespaceURI(level, version)
    for level, versions in ((1, 2), (2, 5), (3, 2))
    for version in range(1, versions + 1)
}
_INTEGER, _DECIMAL = r"[-+]?\d+", r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?"
_NUMBERS = {
    "real": _DECIMAL,
    "integer": rf"{_INTEGER}(\.0*)?",
    "rational": rf"{_INTEGER}\s+{_INTEGER}",
    "e-notation": rf"{_DECIMAL}\s+{_INTEGER}",
}
_PACKAGES = ("comp", "l3v2extendedmath")
_CUT_SHORT = {
    expat.errors.codes[message]
    for message in (
        expat.errors.XML_ERROR_NO_ELEMENTS,
        expat.errors.XML_ERROR_UNCLOSED_TOKEN,
        expat.errors.XML_ERROR_PARTIAL_CHAR,
    )
}
# Published models often break the rules on metadata, annotations, notes and units. None bears on the equations.
_HARMLESS = {
    libsbml.DuplicateMetaId,
    libsbml.InvalidSBOTermSyntax,
    libsbml.InvalidMetaidSyntax,
    libsbml.InvalidUnitIdSyntax,
    *range(libsbml.MissingAnnotationNamespace, libsbml.OnlyOneNotesElementAllowed + 1),
    *range(libsbml.InvalidUnitDefId, libsbml.AllowedAttributesOnUnit + 1),
}


def parse(data: bytes, source: Source) -> Any:
    """The SBML document in `data`."""
    try:
        text = _as_utf8(data, source)
        _check_outline(data, source)
        _check_numbers(data, source)
    except expat.ExpatError as error:
        cause = "the file ends too soon" if error.code in _CUT_SHORT else "this is not well-formed XML"
        raise source.error(error.lineno, f"{cause} ({expat.ErrorString(error.code)}).") from error
    document = libsbml.readSBMLFromString(text)
    raise_first_error(document, source)
    if document.getModel() is None:
        raise source.error(document.getLine(), "the document holds no model.")
    return document


def raise_first_error(document: Any, source: Source) -> None:
    for error in map(document.getError, range(document.getNumErrors())):
        if error.getSeverity() >= libsbml.LIBSBML_SEV_ERROR and error.getErrorId() not in _HARMLESS:
            # The message is a rule of the specification, a reference to it, and then what is particular to this case.
            rule, _, reference = error.getMessage().strip().partition("\nReference:")
            cause = " ".join((reference.partition("\n")[2] or rule).split())
            raise source.error(error.getLine(), f"invalid SBML ({error.getShortMessage().rstrip('.')}). {cause}")


def _check_outline(data: bytes, source: Source) -> None:
    """Refuses what is not SBML, and what would overflow the stack of libsbml's recursive parser."""
    parser = expat.ParserCreate(namespace_separator=" ")
    # For each open element, its MathML children so far and the greatest height among them. libsbml turns a sum of
    # n terms into n nested sums, so an element's height in libsbml's tree is at most the total of the two.
    stack: list[list[int]] = []

    def start(tag: str, attributes: dict[str, str]) -> None:
        if not stack:
            _check_root(tag, attributes, parser.CurrentLineNumber, source)
        if "formula" in attributes:
            check_infix(attributes["formula"], parser.CurrentLineNumber, source)
        stack.append([0, 0])
        if len(stack) > MOST_NESTING:
            raise source.error(parser.CurrentLineNumber, f"elements nest beyond the limit of {MOST_NESTING:,} levels.")

    def end(tag: str) -> None:
        height = sum(stack.pop())
        if height > MOST_OPERANDS:
            raise source.error(parser.CurrentLineNumber, f"a formula exceeds the limit of {MOST_OPERANDS:,} operands.")
        if tag.startswith(_MATHML):
            stack[-1] = [stack[-1][0] + 1, max(stack[-1][1], height)]

    def entity(*_: Any) -> None:
        raise source.error(parser.CurrentLineNumber, "XML entity declarations are not supported.")

    parser.StartElementHandler, parser.EndElementHandler, parser.EntityDeclHandler = start, end, entity
    parser.Parse(data, True)


def _check_root(tag: str, attributes: dict[str, str], line: int, source: Source) -> None:
    namespace, _, name = tag.rpartition(" ")
    if name != "sbml":
        raise source.error(line, f"this is not SBML: the root element is <{name}>, not <sbml>.")
    # libsbml ends the process on some mismatches.
    level, version = (attributes.get(key, "").strip() for key in ("level", "version"))
    if _NAMESPACES.get((level, version)) != namespace:
        raise source.error(
            line, f"SBML level {level!r} and version {version!r} do not match its namespace {namespace!r}."
        )
    for attribute, value in attributes.items():
        namespace, _, name = attribute.rpartition(" ")
        # A package's namespace ends in /name/versionN.
        package = namespace.rpartition("/")[0].rpartition("/")[2] or namespace
        if namespace and name == "required" and value.strip() in ("true", "1") and package not in _PACKAGES:
            raise source.error(line, f"the model requires the SBML package {package!r}, which is not supported.")


def _check_numbers(data: bytes, source: Source) -> None:
    """Refuses the numbers of which libsbml would read a part without a word, such as 1,5."""
    parser = expat.ParserCreate(namespace_separator=" ")
    pieces: list[str] = []
    declared: dict[str, str] = {}

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal declared
        pieces.append(" ")
        if tag == f"{_MATHML} cn":
            pieces.clear()
            declared = attributes

    def end(tag: str) -> None:
        if tag == f"{_MATHML} cn":
            text, kind = "".join(pieces).strip(), declared.get("type", "real")
            if declared.get("base", "10") != "10" or not re.fullmatch(_NUMBERS.get(kind, _DECIMAL), text):
                raise source.error(parser.CurrentLineNumber, f"{text[:40]!r} is not a base-10 number of type {kind!r}.")

    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, pieces.append
    parser.Parse(data, True)


def _as_utf8(data: bytes, source: Source) -> str:
    """The same lines under a declaration of UTF-8, the only encoding that libsbml accepts."""
    pieces = ['<?xml version="1.0" encoding="UTF-8"?>']
    parser = expat.ParserCreate()
    parser.XmlDeclHandler = lambda *_: None
    parser.DefaultHandler = pieces.append
    try:
        parser.Parse(data, True)
    except (LookupError, ValueError) as error:
        raise source.error(1, f"{error}. Save the file as UTF-8.") from error
    return "".join(pieces)
