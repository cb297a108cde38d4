"""A model file, with what the command line changes in it."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import jgscm
from jgscm.model.base import initial_name
from jgscm.model.ode import ODE
from jgscm.model.values import is_random
from jgscm.plot.words import display_names

_MOST_SETTINGS = 10**7


def read_model(path: Path) -> ODE:
    is_antimony = path.name.lower().removesuffix(".gz").endswith((".ant", ".antimony", ".txt"))
    return jgscm.read_antimony(path) if is_antimony else jgscm.read_sbml(path)


def exogenous_name(model: ODE, typed: str) -> str:
    """A variable stands for its initial value."""
    name = model.signature.aliases.get(typed.strip(), typed.strip())
    return initial_name(name) if initial_name(name) in model.signature.exogenous_domains else name


def numbers(text: str, context: str) -> np.ndarray:
    """The numbers in "1", "0.5,1,2" or "START:STOP:COUNT"."""
    try:
        if ":" not in text:
            return np.array([float(part) for part in text.split(",")])
        start, stop, count = text.split(":")
        if 1 < int(count) <= _MOST_SETTINGS and math.isfinite(float(stop) - float(start)):
            return np.linspace(float(start), float(stop), int(count))
    except ValueError:
        pass
    raise ValueError(f"Cannot read {context}: give a number, a list such as 0.5,1,2, or START:STOP:COUNT as in 0:2:5.")


@dataclasses.dataclass(frozen=True)
class Experiment:
    """A model whose first batch axis runs over the settings, which are all combinations of the given values.

    Attributes:
        changes: The value in each setting of what is changed, by its option ("do" or "set") and its id.
        count: The number of settings.
        untreated: The model without the doses.
    """

    model: ODE
    changes: dict[tuple[str, str], np.ndarray]
    count: int
    untreated: ODE

    @classmethod
    def read(cls, path: Path, do: list[str] | None, set_: list[str] | None) -> "Experiment":
        given = [("do", *_assignment("do", text)) for text in do or ()]
        given += [("set", *_assignment("set", text)) for text in set_ or ()]
        count = math.prod(len(values) for *_, values in given)
        if count > _MOST_SETTINGS:
            raise ValueError(f"The lists have {count:,} combinations, and the limit is {_MOST_SETTINGS:,}.")
        model, changes, doses = read_model(path), {}, {}
        unused = iter(np.meshgrid(*(values for *_, values in given if len(values) > 1), indexing="ij"))
        for option, typed, values in given:
            name = exogenous_name(model, typed) if option == "set" else model.signature.aliases.get(typed, typed)
            if (option, name) in changes:
                raise ValueError(f"--{option} names {typed!r} twice. For several values, write {typed}=1,2.")
            value = next(unused).ravel() if len(values) > 1 else values[0]
            if option == "do":
                doses[name] = value
            else:
                model = model.with_exogenous({name: value})
            changes[option, name] = np.broadcast_to(value, count)
        return cls(model.do(doses), changes, count, model)

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """The columns by which a table tells the settings apart."""
        return {f"{option}({name})": values for (option, name), values in self.changes.items()}

    @property
    def random(self) -> list[str]:
        return [name for name, value in self.model.exogenous.items() if is_random(value)]

    def with_axis_for_draws(self) -> ODE:
        """The model, for a batch that has an axis of draws after that of the settings."""

        def spread(values: Mapping[str, Any]) -> dict[str, Any]:
            return {name: x[:, None] for name, x in values.items() if not is_random(x) and np.ndim(x)}

        return self.model.with_exogenous(spread(self.model.exogenous)).do(spread(self.model.interventions))

    def names(self, texts: Iterable[str] | None) -> list[str] | None:
        """The names in a repeated option. Commas part them, except within a display name."""
        if texts is None:
            return None
        whole = self.model.signature.aliases
        return [name for text in texts for name in ([text] if text in whole else map(str.strip, text.split(",")))]

    def varied(self, spread: float, names: Iterable[str] | None) -> "Experiment":
        untreated = jgscm.vary(self.untreated, spread, self.names(names))
        return dataclasses.replace(self, model=untreated.do(self.model.interventions), untreated=untreated)

    def setting(self, at: int, option: str) -> dict[str, float]:
        return {name: float(values[at]) for (kind, name), values in self.changes.items() if kind == option}

    def labels(self, most: int | None = None) -> list[str]:
        """Words such as "do(S=1), k=2" for the first `most` settings."""
        shown = display_names(self.model.signature)
        forms = {"do": "do({}={:.6g})", "set": "{}={:.6g}"}
        return [
            ", ".join(forms[kind].format(shown.get(name, name), x[at]) for (kind, name), x in self.changes.items())
            for at in range(self.count)[:most]
        ]


def _assignment(option: str, text: str) -> tuple[str, np.ndarray]:
    name, _, values = text.rpartition("=")
    if not name.strip():
        raise ValueError(f"Cannot read --{option} {text!r}: write NAME=VALUE, as in --{option} S=1.5.")
    return name.strip(), numbers(values, f"--{option} {text!r}")
