"""File formats: SBML and Antimony."""
