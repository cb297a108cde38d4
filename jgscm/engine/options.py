"""Settings of the search for an equilibrium."""

import dataclasses
from typing import Literal


@dataclasses.dataclass(frozen=True)
class Options:
    """How hard `solve` and `sample` try. No setting loosens a check.

    Attributes:
        max_steps: The integration steps that one draw of an ODE may take before it is `UNDECIDED`.
        starts: The starting points tried for constraints whose solution is not proved unique.
        compiler: `"auto"` uses machine code made for the model on a CPU, where it can, and XLA otherwise.
    """

    max_steps: int = 100_000
    starts: int = 32
    compiler: Literal["auto", "xla"] = "auto"

    def __post_init__(self) -> None:
        for name, least in (("max_steps", 1), ("starts", 8)):
            value = getattr(self, name)
            if not isinstance(value, int) or value < least:
                raise ValueError(f"`{name}` must be a whole number of at least {least}, but is {value!r}.")
        if self.compiler not in ("auto", "xla"):
            raise ValueError(f"`compiler` must be 'auto' or 'xla', but is {self.compiler!r}.")
