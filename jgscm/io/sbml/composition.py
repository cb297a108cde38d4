"""Flattening of hierarchical models, those of the SBML `comp` package."""

import graphlib
from pathlib import Path
from typing import Any

import libsbml

from jgscm.io.limits import MOST_SUBMODELS, read_bytes
from jgscm.io.sbml.document import parse, raise_first_error
from jgscm.io.source import Source

_NEEDLESS_CHECKS = (
    libsbml.LIBSBML_CAT_UNITS_CONSISTENCY,
    libsbml.LIBSBML_CAT_MATHML_CONSISTENCY,
    libsbml.LIBSBML_CAT_SBO_CONSISTENCY,
    libsbml.LIBSBML_CAT_MODELING_PRACTICE,
    libsbml.LIBSBML_CAT_OVERDETERMINED_MODEL,
)
_Key = tuple[Path, str]
"""A file, and the id of a model in it. The empty id stands for the file's main model."""


def flatten(document: Any, path: Path, source: Source) -> None:
    """Replaces the document's submodels with their contents, which take ids such as "submodel__id"."""
    plugin = document.getModel().getPlugin("comp")
    if plugin is None or not plugin.getNumSubmodels():
        return
    _check_size(_parts(document, path.resolve(), source), path.resolve(), source)
    document.setLocationURI(f"file:{path.resolve()}")
    for check in _NEEDLESS_CHECKS:
        document.setConsistencyChecks(check, False)
    options = libsbml.ConversionProperties()
    options.addOption("flatten comp", True)
    if document.convert(options) != libsbml.LIBSBML_OPERATION_SUCCESS:
        raise_first_error(document, source)
        raise source.error(None, "the submodels cannot be flattened.")


def _parts(document: Any, path: Path, source: Source) -> dict[_Key, list[_Key]]:
    """The models that each model instantiates. Other files are checked like this one before libsbml opens them."""
    parts: dict[_Key, list[_Key]] = {}
    waiting, seen = [(document, path, source)], {path}
    while waiting:
        document, path, source = waiting.pop()
        plugin, main = document.getPlugin("comp"), document.getModel()
        if plugin is None:
            continue
        for model in (main, *plugin.getListOfModelDefinitions()):
            parts[path, model.getId()] = [(path, s.getModelRef()) for s in model.getPlugin("comp").getListOfSubmodels()]
        parts[path, ""] = parts[path, main.getId()]
        for external in plugin.getListOfExternalModelDefinitions():
            other = (path.parent / external.getSource().removeprefix("file:")).resolve()
            if not other.is_file():
                source.fail(external, f"refers to {external.getSource()!r}, which is not a local file.")
            parts[path, external.getId()] = [(other, external.getModelRef())]
            if other not in seen:
                seen.add(other)
                waiting.append((parse(read_bytes(other), Source(str(other))), other, Source(str(other))))
    return parts


def _check_size(parts: dict[_Key, list[_Key]], path: Path, source: Source) -> None:
    instances: dict[_Key, int] = {}
    try:
        for model in graphlib.TopologicalSorter(parts).static_order():
            instances[model] = sum(1 + instances[part] for part in parts.get(model, ()))
    except graphlib.CycleError as error:
        raise source.error(None, f"the model {error.args[1][0][1]!r} is a submodel of itself.") from error
    if instances[path, ""] > MOST_SUBMODELS:
        raise source.error(None, f"the model exceeds the limit of {MOST_SUBMODELS:,} submodels.")
