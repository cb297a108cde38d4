"""Saving graphs, learned models and fits as versioned JSON."""

from jgscm.io.saving.files import document_of, load, save

__all__ = ["document_of", "load", "save"]
