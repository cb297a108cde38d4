"""Learning graphs from data. Each method is an object for `jgscm.discover`, usable with no arguments."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jgscm.discovery.confidence import Confidence as Confidence
    from jgscm.discovery.confidence import bootstrap as bootstrap
    from jgscm.discovery.cstree_search import CStreeSearch as CStreeSearch
    from jgscm.discovery.equal_variance import EqualVariance as EqualVariance
    from jgscm.discovery.exact import Exact as Exact
    from jgscm.discovery.fci import FCI as FCI
    from jgscm.discovery.fci import IFCI as IFCI
    from jgscm.discovery.gecs import GECS as GECS
    from jgscm.discovery.ges import GES as GES
    from jgscm.discovery.ges import GIES as GIES
    from jgscm.discovery.imset_lp import ImsetLP as ImsetLP
    from jgscm.discovery.imset_score import ImsetScore as ImsetScore
    from jgscm.discovery.imset_walks import GreedyCIM as GreedyCIM
    from jgscm.discovery.imset_walks import SkeletalGreedyCIM as SkeletalGreedyCIM
    from jgscm.discovery.independence import DSeparation as DSeparation
    from jgscm.discovery.independence import FisherZ as FisherZ
    from jgscm.discovery.independence import GSquared as GSquared
    from jgscm.discovery.lingam import LiNGAM as LiNGAM
    from jgscm.discovery.order_search import BOSS as BOSS
    from jgscm.discovery.order_search import GRaSP as GRaSP
    from jgscm.discovery.order_search import OrderSearch as OrderSearch
    from jgscm.discovery.pc import PC as PC
    from jgscm.discovery.result import Discovery as Discovery
    from jgscm.discovery.result import Method as Method
    from jgscm.discovery.scores import BDeu as BDeu
    from jgscm.discovery.scores import DiscreteBIC as DiscreteBIC
    from jgscm.discovery.scores import GaussianBIC as GaussianBIC
    from jgscm.discovery.simulation import Simulation as Simulation
    from jgscm.discovery.simulation import categorical_data as categorical_data
    from jgscm.discovery.simulation import linear_data as linear_data
    from jgscm.discovery.sparsest import IGSP as IGSP
    from jgscm.discovery.sparsest import GreedySP as GreedySP
    from jgscm.discovery.tree_learn import QIGTreeLearn as QIGTreeLearn
    from jgscm.graph.knowledge import Knowledge as Knowledge

# Each name is imported on first use, so that no method waits for the libraries of another.
_EXPORTS = {
    "discovery.cstree_search": ("CStreeSearch",),
    "discovery.equal_variance": ("EqualVariance",),
    "discovery.exact": ("Exact",),
    "discovery.fci": ("FCI", "IFCI"),
    "discovery.ges": ("GES", "GIES"),
    "discovery.pc": ("PC",),
    "discovery.sparsest": ("GreedySP", "IGSP"),
    "discovery.lingam": ("LiNGAM",),
    "discovery.confidence": ("Confidence", "bootstrap"),
    "discovery.simulation": ("Simulation", "categorical_data", "linear_data"),
    "discovery.gecs": ("GECS",),
    "discovery.imset_lp": ("ImsetLP",),
    "discovery.imset_score": ("ImsetScore",),
    "discovery.imset_walks": ("GreedyCIM", "SkeletalGreedyCIM"),
    "discovery.independence": ("DSeparation", "FisherZ", "GSquared"),
    "discovery.order_search": ("BOSS", "GRaSP", "OrderSearch"),
    "discovery.result": ("Discovery", "Method"),
    "discovery.scores": ("BDeu", "DiscreteBIC", "GaussianBIC"),
    "discovery.tree_learn": ("QIGTreeLearn",),
    "graph.knowledge": ("Knowledge",),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)  # pyright: ignore[reportUnsupportedDunderAll]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jgscm.discovery' has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"jgscm.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
