"""Reading Antimony, the text form of SBML, into an `ODE`."""

import os
import re
import threading
from pathlib import Path

import antimony

from jgscm.io.limits import MOST_BYTES, check_infix, read_bytes
from jgscm.io.sbml.composition import flatten
from jgscm.io.sbml.document import parse
from jgscm.io.sbml.reading import to_ode
from jgscm.io.source import Source
from jgscm.model.ode import ODE

# The library keeps what it has loaded in global state.
_LIBRARY = threading.Lock()
_PROSE = re.compile(r'```.*?```|/\*.*?\*/|"[^"\n]*"|(?:#|//)[^\n]*', re.DOTALL)


def read_antimony(text_or_path: str | os.PathLike[str]) -> ODE:
    """The ODE of a model in Antimony, named as `read_sbml` names it.

    A string is the model itself if it has a line break, `;`, `=` or `->` and no file has that name.

    Example:
        >>> read_antimony("-> X; k; X -> ; X; k = 2; X = 0").variables
        ('X',)

    Raises:
        ValueError: With the cause, for a syntax error and for whatever `read_sbml` refuses.
    """
    if (
        isinstance(text_or_path, str)
        and re.search(r"[\n;=]|->|^\s*$", text_or_path)
        and not os.path.isfile(text_or_path)
    ):
        name, text, folder = "Antimony text", text_or_path, Path.cwd()
    else:
        name, folder = os.fspath(text_or_path), Path(text_or_path).parent
        # Only comments and display names may hold anything but ASCII, so a stray byte cannot change an equation.
        text = read_bytes(text_or_path).decode(errors="replace")
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    _check_text(text, Source(name))
    source = Source(name, numbered=False)
    document = parse(_to_sbml(text, folder, source).encode(), source)
    flatten(document, folder / "model", source)
    return to_ode(document, source)


def _check_text(text: str, source: Source) -> None:
    if len(text) > MOST_BYTES:
        raise source.error(None, f"the text is larger than the limit of {MOST_BYTES >> 20} MiB.")
    if "\0" in text:
        raise source.error(None, "this is not UTF-8 text.")
    code = _PROSE.sub(lambda match: "\n" * match[0].count("\n"), text)
    for number, line in enumerate(code.split("\n"), 1):
        if stray := re.search(r"[^\0-\x7f]", line):
            raise source.error(number, f"{stray[0]!r} cannot stand outside comments and quotes. Write it in ASCII.")
        for statement in line.split(";"):
            check_infix(statement, number, source)


def _to_sbml(text: str, folder: Path, source: Source) -> str:
    with _LIBRARY:
        antimony.addDirectory(str(folder))
        try:
            loaded = antimony.loadAntimonyString(text + "\n") >= 0
            sbml = loaded and antimony.getCompSBMLString(antimony.getMainModuleName())
            if not sbml:
                raise source.error(None, " ".join(str(antimony.getLastError()).split()))
            return sbml
        finally:
            antimony.clearPreviousLoads()
            antimony.clearDirectories()
