"""Causal models on JAX: where a system settles under an intervention, for millions of random draws."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jgscm.engine.options import Options as Options
    from jgscm.engine.results import Solution as Solution
    from jgscm.engine.results import Trajectories as Trajectories
    from jgscm.engine.rodas import Rodas as Rodas
    from jgscm.engine.simulate import simulate as simulate
    from jgscm.engine.status import Status as Status
    from jgscm.engine.verbs import sample as sample
    from jgscm.engine.verbs import solve as solve
    from jgscm.io.antimony import read_antimony as read_antimony
    from jgscm.io.sbml import read_sbml as read_sbml
    from jgscm.model.activation import ActivationSet as ActivationSet
    from jgscm.model.activation import always as always
    from jgscm.model.activation import only_under as only_under
    from jgscm.model.activation import unless as unless
    from jgscm.model.domain import Domain as Domain
    from jgscm.model.domain import interval as interval
    from jgscm.model.domain import nonnegative as nonnegative
    from jgscm.model.domain import positive as positive
    from jgscm.model.domain import real as real
    from jgscm.model.gscm import GSCM as GSCM
    from jgscm.model.gscm import Constraint as Constraint
    from jgscm.model.ode import ODE as ODE
    from jgscm.model.spread import vary as vary

# Each name is imported on first use, so that no call waits for a library that it does not need.
_EXPORTS = {
    "engine.options": ("Options",),
    "engine.results": ("Solution", "Trajectories"),
    "engine.rodas": ("Rodas",),
    "engine.simulate": ("simulate",),
    "engine.status": ("Status",),
    "engine.verbs": ("sample", "solve"),
    "io.antimony": ("read_antimony",),
    "io.sbml": ("read_sbml",),
    "model.activation": ("ActivationSet", "always", "only_under", "unless"),
    "model.domain": ("Domain", "interval", "nonnegative", "positive", "real"),
    "model.gscm": ("GSCM", "Constraint"),
    "model.ode": ("ODE",),
    "model.spread": ("vary",),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)  # pyright: ignore[reportUnsupportedDunderAll]


def __getattr__(name: str) -> Any:
    if name == "plot":
        return importlib.import_module("jgscm.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'jgscm' has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"jgscm.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "plot"]
