"""Linear Gaussian DAG models, in which weights and noise variances may be shared."""

from jgscm.gaussian.algebra import Relation, is_equivalent, is_submodel, polynomials, relations, residuals
from jgscm.gaussian.identifiability import Identifiability, identifiability
from jgscm.gaussian.likelihood_ratio import LikelihoodRatio, likelihood_ratio_test
from jgscm.gaussian.model import ColoredDAG
from jgscm.gaussian.moments import Moments
from jgscm.gaussian.optimizers import Alternating, Gradient
from jgscm.gaussian.random import random_bpec, random_dag
from jgscm.gaussian.resampling import bootstrap

__all__ = [
    "Alternating",
    "ColoredDAG",
    "Gradient",
    "Identifiability",
    "LikelihoodRatio",
    "Moments",
    "Relation",
    "bootstrap",
    "identifiability",
    "is_equivalent",
    "is_submodel",
    "likelihood_ratio_test",
    "polynomials",
    "random_bpec",
    "random_dag",
    "relations",
    "residuals",
]
