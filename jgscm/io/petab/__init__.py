"""Reading and fitting PEtab problems whose measurements are steady states."""

from jgscm.io.petab.problem import PetabProblem, read_petab

__all__ = ["PetabProblem", "read_petab"]
