"""The kinds of output file, and how they are written."""

from jgscm.data.destination import TABLES, check_destination, replacing

__all__ = ["PICTURES", "TABLES", "check_destination", "replacing"]

PICTURES = (".png", ".pdf", ".svg")
