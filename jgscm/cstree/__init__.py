"""CStrees: causal models of categories whose independences may hold only in some contexts."""

from jgscm.cstree.categories import categories_of
from jgscm.cstree.counting import all_cstrees, count_stagings, stagings
from jgscm.cstree.estimation import PosteriorMean
from jgscm.cstree.independence import Independence
from jgscm.cstree.ldag import LDAG
from jgscm.cstree.model import CStree
from jgscm.cstree.random import random_cstree

__all__ = [
    "LDAG",
    "CStree",
    "Independence",
    "PosteriorMean",
    "all_cstrees",
    "categories_of",
    "count_stagings",
    "random_cstree",
    "stagings",
]
