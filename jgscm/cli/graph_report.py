"""Delivering a learned graph: the file, the picture and the summary."""

from pathlib import Path
from typing import Any

import jgscm
from jgscm.cli.computing import save_picture
from jgscm.cli.terminal import print_json, print_lines
from jgscm.data.destination import replacing
from jgscm.data.settings import Dataset
from jgscm.discovery.result import Discovery
from jgscm.io.saving import document_of

_MEANINGS = {
    "---": "the data leaves the direction open",
    "<->": "a hidden common cause",
    "o->": "a cause, or a hidden common cause",
    "o-o": "either direction, or a hidden common cause",
}


def deliver(
    found: Discovery, dataset: Dataset, method: str, output: Path | None, picture: Path | None, as_json: bool
) -> None:
    """Prints first, so that a graph which a file cannot hold is not lost."""
    if as_json:
        settings = [{"rows": len(x.table), "targets": x.targets, "kind": x.kind} for x in dataset.settings]
        print_json(document_of(found) | {"method": method, "settings": settings})
    else:
        print_lines(_text(found, dataset, method))
    is_tree = hasattr(found.model, "contexts")
    shown: Any = found.model if hasattr(found.model, "coloring") else found.graph
    if output and output.suffix.lower() == ".json":
        jgscm.save(found, output)
    elif output:
        with replacing(output) as scratch:
            if output.suffix.lower() == ".csv":
                found.graph.to_csv(scratch)
            else:
                scratch.write_text(shown.to_dot(), encoding="utf-8")
    if picture:
        save_picture(jgscm.plot.ldag(found.model) if is_tree else jgscm.plot.graph(shown), picture)


def _text(found: Discovery, dataset: Dataset, method: str) -> list[str]:
    graph = found.graph
    score = "" if found.score is None else f", score {found.score:.2f}" + ", the global optimum" * found.optimal
    edges = f"{len(graph.edges):,} edge{'s' * (len(graph.edges) != 1)}"
    lines = [f"{method} on {dataset.rows:,} rows of {len(graph.nodes):,} variables: {edges}{score}"]
    lines += [f"  {' '.join(edge)}" for edge in graph.edges]
    symbols = {symbol for _, symbol, _ in graph.edges}
    lines += [f"{symbol} means: {meaning}." for symbol, meaning in _MEANINGS.items() if symbol in symbols]
    if len(dataset.settings) > 1 or any(x.targets != () for x in dataset.settings):
        for at, setting in enumerate(dataset.settings):
            done = f"{setting.kind} on {', '.join(setting.targets)}" if setting.targets else "observational"
            shifts = f"; also shifts {', '.join(found.shifts[at])}" if at in found.shifts else ""
            done = "unknown targets" if setting.targets is None else done
            lines.append(f"Setting {at}: {len(setting.table):,} rows, {done}{shifts}")
    return lines + ([] if found.model is None else repr(found.model).splitlines())
