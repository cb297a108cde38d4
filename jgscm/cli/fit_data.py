"""The tables of `jgscm fit`."""

import re
from pathlib import Path
from typing import Any

import jgscm
from jgscm.cli.experiment import exogenous_name
from jgscm.cli.terminal import tell
from jgscm.model.ode import ODE

_CHANGE = re.compile(r"(do|set) ?[(（](.+)[)）]", re.IGNORECASE)


def read_settings(path: Path, model: ODE, **layout: Any) -> list[Any]:
    """A setting for each kind of row. An empty do(S) or set(k) cell means that nothing was done."""
    known, ignored = {*model.variables, *model.exogenous, *model.signature.aliases, "status"}, []

    def is_stranger(name: str) -> bool:
        if name in known or _CHANGE.fullmatch(name):
            return False
        ignored.extend([name] * bool(name))
        return True

    frame = jgscm.read_table(path, drop=is_stranger, **layout)
    if ignored:
        tell(f"{path}: the model has nothing named {', '.join(map(repr, ignored))}, so that is left out.")
    if isinstance(frame, list):  # Benchpress's layout
        return frame
    marked = {x: match.groups() for x in frame if (match := _CHANGE.fullmatch(x))}
    changed = {x: name if verb.lower() == "do" else exogenous_name(model, name) for x, (verb, name) in marked.items()}
    settings = []
    for done, rows in frame.groupby([frame[x].notna() for x in changed]) if changed else [((), frame)]:
        targets = {x: name for (x, name), is_done in zip(changed.items(), done, strict=True) if is_done}
        held = {model.signature.aliases.get(name, name) for name in targets.values()}
        kept = [x for x in rows if x in targets or not (x in changed or model.signature.aliases.get(x, x) in held)]
        settings.append((rows[kept].rename(columns=targets), list(targets.values())))
    return settings
