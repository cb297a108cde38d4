"""`save` and `load`: versioned JSON."""

import json
import os
from pathlib import Path
from typing import Any

from jgscm.data.destination import check_destination, replacing
from jgscm.io.saving import models, results

VERSION = 1
MOST_BYTES = 2**30

# A file can name nothing but these. Classes go by name, so that saving a graph does not wait for JAX.
_KINDS = {
    "Graph": (models.write_graph, models.read_graph),
    "DAG": (models.write_graph, models.read_graph),
    "CPDAG": (models.write_graph, models.read_graph),
    "LDAG": (models.write_ldag, models.read_ldag),
    "ColoredDAG": (models.write_colored_dag, models.read_colored_dag),
    "CStree": (models.write_cstree, models.read_cstree),
    "Discovery": (results.write_discovery, results.read_discovery),
    "BoundedDiscovery": (results.write_bounded_discovery, results.read_bounded_discovery),
    "CStreeDiscovery": (results.write_cstree_discovery, results.read_cstree_discovery),
    "Fit": (results.write_fit, results.read_fit),
    "EquilibriumFit": (results.write_equilibrium_fit, results.read_equilibrium_fit),
}
_NESTED = ("graph", "model")


def save(subject: Any, path: str | os.PathLike[str]) -> None:
    """Writes a graph, a `Discovery`, a `ColoredDAG`, a `CStree` or a `Fit` to a .json file, which `load` reads.

    An earlier file is replaced only once the new one is whole. A fit of an ODE, a GSCM or an SCM is saved without its
    model, which is code.

    Raises:
        ValueError: For a path that cannot be written, and for a model that holds distributions, NaN or traced values.
    """
    if type(subject).__name__ not in _KINDS:
        raise TypeError(
            f"Cannot save a {type(subject).__name__}: `save` takes a graph, a Discovery, a ColoredDAG, a CStree or a "
            "Fit, and then the path."
        )
    check_destination(path := Path(path), [".json"])
    try:
        text = json.dumps(document_of(subject), allow_nan=False)
        if len(text) > MOST_BYTES:
            raise ValueError(f"it is above the limit of {MOST_BYTES >> 30} GiB")
        _read(json.loads(text))  # nothing is written that would not load
    except ValueError as error:
        raise ValueError(f"Cannot save this {type(subject).__name__}: {str(error).rstrip('.')}.") from None
    with replacing(path) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")


def document_of(subject: Any) -> dict[str, Any]:
    return {"format": "jgscm", "version": VERSION} | _write(subject)


def _write(subject: Any) -> dict[str, Any]:
    if (kind := type(subject).__name__) not in _KINDS:
        raise ValueError(f"it holds a {kind}, which has no saved form")
    document = {"kind": kind} | _KINDS[kind][0](subject)
    return document | {key: _write(document[key]) for key in _NESTED if document.get(key) is not None}


def load(path: str | os.PathLike[str]) -> Any:
    """Reads what `save` wrote, in this release or an earlier one. Nothing in the file is run.

    Raises:
        ValueError: For a file that is damaged, of another kind, or from a later release.
    """
    try:
        if Path(path).stat().st_size > MOST_BYTES:
            raise ValueError(f"it is above the limit of {MOST_BYTES >> 30} GiB")
        document = json.loads(Path(path).read_bytes())
        if not isinstance(document, dict) or document.get("format") != "jgscm":
            raise ValueError("it was not written by jgscm.save")
        if int(document["version"]) not in range(1, VERSION + 1):
            raise ValueError(f"it has format version {document['version']!r}, and this reads {VERSION}. Upgrade jgscm")
        return _read(document)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        cause = f"it is not JSON ({error})"
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error)
    except KeyError as error:
        cause = f"it lacks the entry {error}"
    except (TypeError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        cause = f"it is damaged ({error})"
    raise ValueError(f"Cannot load {os.fspath(path)}: {cause.rstrip('.')}.")


def _read(document: dict[str, Any]) -> Any:
    if document["kind"] not in _KINDS:
        raise ValueError(f"it holds a {document['kind']!r}, which this release does not know")
    parts = {key: _read(document[key]) for key in _NESTED if document.get(key) is not None}
    return _KINDS[document["kind"]][1](document | parts)
