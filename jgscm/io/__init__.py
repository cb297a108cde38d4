"""File formats: SBML, Antimony and PEtab to read, tables of draws to write, and saved results."""
