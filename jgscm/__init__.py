"""Causal models on JAX: where a system settles under an intervention, for millions of random draws."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jgscm.cstree.model import CStree as CStree
    from jgscm.data.reading import read_table as read_table
    from jgscm.data.settings import Setting as Setting
    from jgscm.data.table import Table as Table
    from jgscm.discovery.result import Discovery as Discovery
    from jgscm.discovery.verb import discover as discover
    from jgscm.engine.options import Options as Options
    from jgscm.engine.results import Solution as Solution
    from jgscm.engine.results import Trajectories as Trajectories
    from jgscm.engine.rodas import Rodas as Rodas
    from jgscm.engine.screening import screen as screen
    from jgscm.engine.simulate import simulate as simulate
    from jgscm.engine.status import Status as Status
    from jgscm.engine.streaming import stream as stream
    from jgscm.engine.summarize import summarize as summarize
    from jgscm.engine.summary import Summary as Summary
    from jgscm.engine.verbs import sample as sample
    from jgscm.engine.verbs import solve as solve
    from jgscm.fitting.doses import Design as Design
    from jgscm.fitting.doses import design as design
    from jgscm.fitting.noise import LogNormalNoise as LogNormalNoise
    from jgscm.fitting.noise import NormalNoise as NormalNoise
    from jgscm.fitting.report import EquilibriumFit as EquilibriumFit
    from jgscm.fitting.result import Fit as Fit
    from jgscm.fitting.sensitivity import sensitivities as sensitivities
    from jgscm.fitting.sobol import SobolIndices as SobolIndices
    from jgscm.fitting.sobol import sobol_indices as sobol_indices
    from jgscm.fitting.verb import fit as fit
    from jgscm.gaussian.model import ColoredDAG as ColoredDAG
    from jgscm.gaussian.moments import Moments as Moments
    from jgscm.graph.base import Graph as Graph
    from jgscm.graph.dag import CPDAG as CPDAG
    from jgscm.graph.dag import DAG as DAG
    from jgscm.graph.knowledge import Knowledge as Knowledge
    from jgscm.io.antimony import read_antimony as read_antimony
    from jgscm.io.draws import write_draws as write_draws
    from jgscm.io.petab import PetabProblem as PetabProblem
    from jgscm.io.petab import read_petab as read_petab
    from jgscm.io.saving import load as load
    from jgscm.io.saving import save as save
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
    from jgscm.model.events import Event as Event
    from jgscm.model.gscm import GSCM as GSCM
    from jgscm.model.gscm import Constraint as Constraint
    from jgscm.model.network import reaction_network as reaction_network
    from jgscm.model.ode import ODE as ODE
    from jgscm.model.scm import SCM as SCM
    from jgscm.model.spread import vary as vary
    from jgscm.reasoning.clustering import causal_ordering as causal_ordering
    from jgscm.reasoning.counterfactuals import counterfactual as counterfactual
    from jgscm.reasoning.derivation import derive as derive
    from jgscm.reasoning.effects import average_effect as average_effect
    from jgscm.reasoning.explanation import explain as explain
    from jgscm.reasoning.marginalization import marginalize as marginalize

# Each name is imported on first use, so that no call waits for a library that it does not need.
_EXPORTS = {
    "cstree.model": ("CStree",),
    "data.reading": ("read_table",),
    "data.settings": ("Setting",),
    "data.table": ("Table",),
    "discovery.result": ("Discovery",),
    "discovery.verb": ("discover",),
    "fitting.doses": ("Design", "design"),
    "fitting.noise": ("LogNormalNoise", "NormalNoise"),
    "fitting.report": ("EquilibriumFit",),
    "fitting.result": ("Fit",),
    "fitting.sensitivity": ("sensitivities",),
    "fitting.sobol": ("SobolIndices", "sobol_indices"),
    "fitting.verb": ("fit",),
    "gaussian.model": ("ColoredDAG",),
    "gaussian.moments": ("Moments",),
    "graph.base": ("Graph",),
    "graph.dag": ("CPDAG", "DAG"),
    "graph.knowledge": ("Knowledge",),
    "engine.options": ("Options",),
    "engine.results": ("Solution", "Trajectories"),
    "engine.rodas": ("Rodas",),
    "engine.screening": ("screen",),
    "engine.simulate": ("simulate",),
    "engine.status": ("Status",),
    "engine.streaming": ("stream",),
    "engine.summarize": ("summarize",),
    "engine.summary": ("Summary",),
    "engine.verbs": ("sample", "solve"),
    "io.antimony": ("read_antimony",),
    "io.draws": ("write_draws",),
    "io.petab": ("PetabProblem", "read_petab"),
    "io.saving": ("load", "save"),
    "io.sbml": ("read_sbml",),
    "model.activation": ("ActivationSet", "always", "only_under", "unless"),
    "model.domain": ("Domain", "interval", "nonnegative", "positive", "real"),
    "model.events": ("Event",),
    "model.gscm": ("GSCM", "Constraint"),
    "model.network": ("reaction_network",),
    "model.ode": ("ODE",),
    "model.scm": ("SCM",),
    "model.spread": ("vary",),
    "reasoning.derivation": ("derive",),
    "reasoning.counterfactuals": ("counterfactual",),
    "reasoning.effects": ("average_effect",),
    "reasoning.clustering": ("causal_ordering",),
    "reasoning.explanation": ("explain",),
    "reasoning.marginalization": ("marginalize",),
}
_PACKAGES = ("cstree", "data", "discovery", "gaussian", "graph", "paper", "plot", "reasoning")
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)  # pyright: ignore[reportUnsupportedDunderAll]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module(f"jgscm.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'jgscm' has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"jgscm.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES]
