"""Learning graphs from data. Each method is an object for `jgscm.discover`, usable with no arguments."""

from jgscm.discovery.equal_variance import EqualVariance
from jgscm.discovery.gecs import GECS
from jgscm.discovery.order_search import OrderSearch
from jgscm.discovery.result import Discovery, Method

__all__ = ["GECS", "Discovery", "EqualVariance", "Method", "OrderSearch"]
