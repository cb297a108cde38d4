"""What `discover` and `fit` return, as JSON documents. The graphs and models within them are left to the caller."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

import jgscm
from jgscm.io.saving.models import Document
from jgscm.io.saving.values import read_label, read_numbers, write_label, write_numbers


def write_discovery(found: Any) -> Document:
    return {
        "score": None if found.score is None else write_numbers(found.score),
        "optimal": bool(found.optimal),
        "shifts": [{"setting": int(at), "variables": names} for at, names in found.shifts.items()],
        "graph": found.graph,
        "model": found.model,
    }


def _discovery_fields(document: Document) -> dict[str, Any]:
    if not isinstance(document["graph"], jgscm.Graph):
        raise ValueError("the discovery has no graph")
    return {
        "graph": document["graph"],
        "score": None if document["score"] is None else read_numbers(document["score"]),
        "model": document["model"],
        "optimal": bool(document["optimal"]),
        "shifts": {int(shift["setting"]): tuple(shift["variables"]) for shift in document["shifts"]},
    }


def read_discovery(document: Document) -> Any:
    return jgscm.Discovery(**_discovery_fields(document))


def write_bounded_discovery(found: Any) -> Document:
    return write_discovery(found) | {"gap": write_numbers(found.gap), "stage": found.stage}


def read_bounded_discovery(document: Document) -> Any:
    from jgscm.discovery.imset_lp import BoundedDiscovery

    return BoundedDiscovery(**_discovery_fields(document), gap=read_numbers(document["gap"]), stage=document["stage"])


def write_cstree_discovery(found: Any) -> Document:
    return write_discovery(found) | {
        "edge_probabilities": write_numbers(found.edge_probabilities.to_numpy()),
        "orders": found.orders.tolist(),
        "trace": write_numbers(found.trace),
    }


def read_cstree_discovery(document: Document) -> Any:
    import pandas as pd

    from jgscm.discovery.cstree_search import CStreeDiscovery

    fields = _discovery_fields(document)
    names, shares = pd.Index(fields["graph"].nodes), read_numbers(document["edge_probabilities"])
    return CStreeDiscovery(
        **fields,
        edge_probabilities=pd.DataFrame(shares, names.rename("cause"), names.rename("effect")),
        orders=np.array(document["orders"], int),
        trace=read_numbers(document["trace"]),
    )


def _write_named(values: Mapping[Any, Any]) -> list[Document]:
    return [{"of": write_label(key), "value": write_numbers(value)} for key, value in values.items()]


def _read_named(entries: list[Document]) -> dict[Any, Any]:
    return {read_label(entry["of"]): read_numbers(entry["value"]) for entry in entries}


def write_fit(found: Any) -> Document:
    return {
        "log_likelihood": write_numbers(found.log_likelihood),
        "rows": write_numbers(found.rows),
        "dimension": int(found.dimension),
        "standard_errors": _write_named(found.standard_errors),
        "model": found.model,
    }


def _fit_fields(document: Document) -> dict[str, Any]:
    return {
        "model": document["model"],
        "log_likelihood": np.float64(read_numbers(document["log_likelihood"])),
        "standard_errors": _read_named(document["standard_errors"]),
        "rows": np.int64(read_numbers(document["rows"])),
        "dimension": int(document["dimension"]),
    }


def read_fit(document: Document) -> Any:
    from jgscm.gaussian.parameters import Parameters, stack

    fields = _fit_fields(document)
    if isinstance(document["model"], jgscm.ColoredDAG):  # JAX cannot sort a dict whose keys are names and edges
        errors = fields["standard_errors"]
        fields["standard_errors"] = Parameters({key: at for at, key in enumerate(errors)}, stack([*errors.values()]))
    return jgscm.Fit(**fields)


def write_equilibrium_fit(found: Any) -> Document:
    """The model is code, so only its estimates are kept."""
    inference, report = found.inference, found.identifiability
    return write_fit(found) | {
        "model": None,
        "estimates": _write_named(found.estimates),
        "noise": _write_named(found.noise),
        "start_log_likelihoods": write_numbers(found.start_log_likelihoods),
        "converged": bool(found.converged),
        "degrees_of_freedom": write_numbers(inference.freedom),
        "parameters": {
            name: {key: bool(x) if key == "log" else write_numbers(x) for key, x in row._asdict().items()}
            for name, row in inference.rows.items()
        },
        "identifiability": dataclasses.asdict(report)
        | {"flat_directions": int(report.flat_directions), "combinations": _write_named(report.combinations)},
    }


def read_equilibrium_fit(document: Document) -> Any:
    from jgscm.fitting.identifiability import Estimate, Identifiability
    from jgscm.fitting.inference import Inference, Row

    fields, saved = _fit_fields(document), document["identifiability"]
    rows = {
        name: Row(**{key: x if key == "log" else read_numbers(x) for key, x in row.items()})
        for name, row in document["parameters"].items()
    }
    report = Identifiability(
        **{key: read_label(saved[key]) for key in ("unidentified", "common_factors", "weak", "at_bounds")},
        flat_directions=int(saved["flat_directions"]),
        combinations={name: Estimate(*x.tolist()) for name, x in _read_named(saved["combinations"]).items()},
    )
    errors = np.array([row.standard_error for row in rows.values()])
    freedom = read_numbers(document["degrees_of_freedom"])
    return jgscm.EquilibriumFit(
        **fields,
        estimates=_read_named(document["estimates"]),
        noise=_read_named(document["noise"]),
        start_log_likelihoods=read_numbers(document["start_log_likelihoods"]),
        inference=Inference(-fields["log_likelihood"], bool(document["converged"]), rows, errors, freedom, report),
    )
