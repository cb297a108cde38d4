"""The tables of `jgscm fit`."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from jgscm.cli.terminal import tell
from jgscm.model.ode import ODE

_CHANGE = re.compile(r"(do|set) ?[(（](.+)[)）]", re.IGNORECASE)


def read_settings(path: Path, model: ODE) -> list[Any]:
    """A setting for each kind of row. An empty do(S) or set(k) cell means that nothing was done."""
    frame = _read(path)
    marked = {x: match.groups() for x in frame if (match := _CHANGE.fullmatch(x))}
    changed = {x: name if verb.lower() == "do" else exogenous_name(model, name) for x, (verb, name) in marked.items()}
    known = {*model.variables, *model.exogenous, *model.signature.aliases, *changed, "status"}
    if (ignored := [x for x in frame if x not in known]) and len(ignored) < len(frame.columns):
        tell(f"{path}: the model has nothing named {', '.join(map(repr, ignored))}, so that is left out.")
    settings = []
    for done, rows in frame.groupby([frame[x].notna() for x in changed]) if changed else [((), frame)]:
        targets = {x: name for (x, name), is_done in zip(changed.items(), done, strict=True) if is_done}
        held = {model.signature.aliases.get(name, name) for name in targets.values()}
        kept = [x for x in rows if x in targets or not (x in changed or model.signature.aliases.get(x, x) in held)]
        settings.append((rows[kept].rename(columns=targets), list(targets.values())))
    return settings


def _read(path: Path) -> Any:
    try:
        if path.suffix.lower() == ".parquet":
            frame = pd.read_parquet(path)
        else:
            separator = "\t" if path.suffix.lower() == ".tsv" else ","
            header = pd.read_csv(path, sep=separator, header=None, nrows=1, dtype=str).iloc[0].dropna()
            for name in header[header.duplicated()]:
                raise ValueError(f"two columns are named {name!r}")
            frame = pd.read_csv(path, sep=separator, skipinitialspace=True)
            if not isinstance(frame.index, pd.RangeIndex):
                raise ValueError("its rows have more cells than its first line has names")
        if not len(frame := frame.dropna(how="all")):
            raise ValueError("it has no rows")
    except (OSError, ValueError) as error:
        raise ValueError(f"Cannot read {path}: {getattr(error, 'strerror', None) or str(error).strip()}.") from None
    return frame.rename(columns=lambda name: str(name).strip())


def exogenous_name(model: ODE, typed: str) -> str:
    """A variable stands for its initial value."""
    name = model.signature.aliases.get(typed.strip(), typed.strip())
    return f"{name}(0)" if name in model.variables else name
