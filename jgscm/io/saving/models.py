"""Graphs, coloured DAGs and CStrees as JSON documents. Reading goes through their constructors, which check them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import jgscm
from jgscm.io.saving.values import read_label, read_numbers, write_label, write_numbers

Document = dict[str, Any]


def write_graph(graph: Any) -> Document:
    return {"nodes": graph.nodes, "edges": graph.edges}


def read_graph(document: Document) -> Any:
    return getattr(jgscm, document["kind"])(document["edges"], document["nodes"])


def write_ldag(graph: Any) -> Document:
    labels = [{"edge": edge, "contexts": list(map(_write_context, own))} for edge, own in graph.labels.items()]
    return write_graph(graph) | {"labels": labels}


def read_ldag(document: Document) -> Any:
    from jgscm.cstree.ldag import LDAG

    graph = LDAG(document["edges"], document["nodes"])
    graph.labels = {tuple(x["edge"]): tuple(map(_read_context, x["contexts"])) for x in document["labels"]}
    return graph


def _write_context(context: Mapping[str, Any]) -> Document:
    return {name: write_label(category) for name, category in context.items()}


def _read_context(context: Document) -> dict[str, Any]:
    return {name: read_label(category) for name, category in context.items()}


def _check_noises(model: Any) -> None:
    if not model.has_own_noises:
        raise ValueError("a noise was replaced. Save the model as it is before .with_exogenous()")


def write_colored_dag(model: Any) -> Document:
    _check_noises(model)
    edges, vertices = model.coloring.edges.labels, model.coloring.vertices.labels
    # A model without weights shows its variances and intercepts only once it has some.
    filled = model if model.has_parameters else model.with_parameters(dict.fromkeys(edges, 0.0))
    weights, variances, intercepts = filled.weights, filled.variances, filled.intercepts
    return {
        "nodes": [
            {
                "name": name,
                "color": write_label(color),
                "variance": write_numbers(variances[name]),
                "intercept": write_numbers(intercepts[name]),
            }
            for name, color in vertices.items()
        ],
        "edges": [
            {"edge": edge, "color": write_label(color)}
            | ({"weight": write_numbers(weights[edge])} if model.has_parameters else {})
            for edge, color in edges.items()
        ],
        "do": {name: write_numbers(dose) for name, dose in model.interventions.items()},
    }


def read_colored_dag(document: Document) -> Any:
    nodes, edges = document["nodes"], document["edges"]
    return jgscm.ColoredDAG(
        {tuple(edge["edge"]): read_label(edge["color"]) for edge in edges},
        {node["name"]: read_label(node["color"]) for node in nodes},
        nodes=[node["name"] for node in nodes],
        weights={tuple(edge["edge"]): read_numbers(edge["weight"]) for edge in edges if "weight" in edge} or None,
        variances={node["name"]: read_numbers(node["variance"]) for node in nodes},
        intercepts={node["name"]: read_numbers(node["intercept"]) for node in nodes},
    ).do({name: read_numbers(dose) for name, dose in document["do"].items()})


def write_cstree(tree: Any) -> Document:
    _check_noises(tree)
    for name in (name for name, dose in tree.interventions.items() if np.ndim(dose) > 1):
        raise ValueError(f"{name!r} has a batch of doses. Save the model as it is before .do()")
    contexts, probabilities = tree.contexts, tree.probabilities if tree.has_parameters else {}
    variables = [
        {"name": name, "categories": write_label(own), "contexts": list(map(_write_context, contexts[name]))}
        | ({"probabilities": write_numbers(probabilities[name])} if probabilities else {})
        for name, own in tree.categories.items()
    ]
    doses = {name: write_numbers(dose) for name, dose in tree.interventions.items()}
    return {"variables": variables, "order": tree.order, "do": doses}


def read_cstree(document: Document) -> Any:
    import jax

    variables = document["variables"]
    categories = {x["name"]: read_label(x["categories"]) for x in variables}
    contexts = {x["name"]: list(map(_read_context, x["contexts"])) for x in variables}
    rows = {x["name"]: read_numbers(x["probabilities"]) for x in variables if "probabilities" in x}
    tree = jgscm.CStree(categories, contexts, rows or None, order=document["order"])

    def as_saved(table: np.ndarray) -> np.ndarray:
        """The constructor divides each row by its sum, which can change the last digit."""
        for node, own in enumerate(rows.values()):
            table[tree.structure.block(node)] = own
        return table

    doses = {name: dict(zip(categories[name], shares, strict=True)) for name, shares in document["do"].items()}
    return jax.tree.map(lambda table: as_saved(np.array(table)), tree).do(doses)
