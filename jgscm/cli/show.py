"""`jgscm show`."""

import math
from typing import Any

from jgscm.cli import options
from jgscm.cli.terminal import aligned, print_json, print_lines


def show(model: options.ModelFile, as_json: options.Json = False) -> None:
    """List a model's variables, exogenous values and reactions.

    \b
    Example:
      jgscm show model.xml
    """
    from jgscm.cli.experiment import read_model
    from jgscm.model.base import initial_name

    ode = read_model(model)
    labels, starts = ode.labels, {name: initial_name(name) for name in ode.states}
    numbers = {name: float(value) for name, value in ode.exogenous.items() if math.isfinite(value)}
    initial = {name: numbers.pop(start, "formula") for name, start in starts.items()}
    variables = [{"id": name, "initial": initial.get(name, "rule"), "name": labels.get(name)} for name in ode.variables]
    exogenous = [{"id": name, "value": value, "name": labels.get(name)} for name, value in numbers.items()]
    reactions = [{"id": name, "scheme": str(r), "name": r.label} for name, r in ode.reactions.items()]
    if as_json:
        print_json({"variables": variables, "exogenous": exogenous, "reactions": reactions})
    else:
        held, changed = "Variables, to hold with --do", "Exogenous values, to change with --set"
        lines = [*_section(held, variables), "", *_section(changed, exogenous)]
        print_lines([*lines, "", *_section("Reactions", reactions, range(0))] if reactions else lines)


def _section(title: str, entries: list[dict[str, Any]], numeric: range = range(1, 2)) -> list[str]:
    rows = [[f"{x:.10g}" if isinstance(x, float) else x or "" for x in entry.values()] for entry in entries]
    return [f"{title}: {len(entries):,}", *(aligned([list(entries[0]), *rows], numeric) if entries else [])]
