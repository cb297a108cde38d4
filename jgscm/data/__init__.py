"""Named tables, and the experiments that they come from."""

from jgscm.data.settings import Dataset, Setting
from jgscm.data.table import Table

__all__ = ["Dataset", "Setting", "Table"]
