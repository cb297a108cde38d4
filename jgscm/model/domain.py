"""The sets in which variables take their values."""

import dataclasses
import math
import numbers
from collections.abc import Collection, Mapping
from typing import Any

from jgscm.model.names import unknown_name


@dataclasses.dataclass(frozen=True)
class Domain:
    """An interval of finite numbers, or an array of such numbers.

    Attributes:
        lower: The lower end.
        upper: The upper end.
        closed: Whether finite ends belong to the domain.
        shape: The shape of a `GSCM` variable. An `ODE` takes shapes from its initial values.
        binds_limit: If false, the domain restricts doses and initial values only, and an ODE may settle outside it.
    """

    lower: float = -math.inf
    upper: float = math.inf
    closed: bool = True
    shape: tuple[int, ...] = ()
    binds_limit: bool = True

    def __post_init__(self) -> None:
        if not self.lower < self.upper:
            raise ValueError(f"A domain needs lower < upper, but got {self.lower} and {self.upper}.")
        if not all(isinstance(length, numbers.Integral) and length >= 0 for length in self.shape):
            raise ValueError(f"A shape is given by whole numbers, as in jgscm.real.array(2, 3), but got {self.shape}.")

    def array(self, *shape: int) -> "Domain":
        """The same domain for an array-valued variable, as in `jgscm.positive.array(3)`."""
        return dataclasses.replace(self, shape=shape)

    def contains(self, value: Any) -> Any:
        """Tests each element. NaN and infinities belong to no domain."""
        if self.closed:
            return (value >= self.lower) & (value <= self.upper) & (abs(value) < math.inf)
        return (value > self.lower) & (value < self.upper)

    @property
    def example(self) -> float:
        """Some number in the domain."""
        lower = self.lower if self.lower > -math.inf else min(self.upper, 2.0) - 2
        return (lower + min(self.upper, lower + 2 + abs(lower))) / 2

    def __repr__(self) -> str:
        left = "[" if self.closed and math.isfinite(self.lower) else "("
        right = "]" if self.closed and math.isfinite(self.upper) else ")"
        return f"{left}{self.lower:g}, {self.upper:g}{right}" + (f" of shape {self.shape}" if self.shape else "")


def interval(lower: float, upper: float, *, closed: bool = True) -> Domain:
    """The numbers between `lower` and `upper`."""
    return Domain(float(lower), float(upper), closed)


def checked_domains(names: Collection[str], domain: Domain | Mapping[str, Domain]) -> dict[str, Domain]:
    """Each variable's domain, from one for all or from some by name. The default is `real`."""
    given = domain if isinstance(domain, Mapping) else dict.fromkeys(names, domain)
    for stranger in sorted(given.keys() - set(names), key=str):
        raise ValueError(unknown_name("`domain` names", stranger, "variables", names))
    for name in (name for name, own in given.items() if not isinstance(own, Domain)):
        raise TypeError(
            f"The domain of {name!r} is {given[name]!r}. "
            "Use jgscm.real, jgscm.positive, jgscm.nonnegative or jgscm.interval(lower, upper)."
        )
    return {name: given.get(name, real) for name in names}


real = Domain()
positive = Domain(lower=0.0, closed=False)
nonnegative = Domain(lower=0.0)
