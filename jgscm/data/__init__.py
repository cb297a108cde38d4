"""Named tables, and the experiments that they come from."""

from jgscm.data.benchpress import read_benchpress, write_benchpress
from jgscm.data.settings import Dataset, Setting
from jgscm.data.table import Table

__all__ = ["Dataset", "Setting", "Table", "read_benchpress", "write_benchpress"]
