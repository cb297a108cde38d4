"""Reaction networks written in Python."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from typing import Any

import jax

from jgscm.model.domain import nonnegative
from jgscm.model.function import Function, evaluated
from jgscm.model.names import Draw, checked_names
from jgscm.model.ode import ODE
from jgscm.model.reactions import Reaction, Side, activity_name
from jgscm.model.values import Assignments, split_joint_laws

_TERM = re.compile(r"(?:(\d+\.?\d*)\s+)?(\S.*)")


def reaction_network(
    reactions: Mapping[str, tuple[str, str | Callable[[Any], Any]]],
    initial: Assignments,
    exogenous: Assignments | None = None,
) -> ODE:
    """The ODE of a list of reactions, in non-negative concentrations. It can `knock_out` and `inhibit`.

    Args:
        reactions: By name, a scheme such as `"2 A + B -> C"` and its rate. The rate is a function of one draw, or
            the name of the rate constant for the law of mass action. A side of the scheme may be empty.
        initial: Each species' initial concentration.
        exogenous: Numbers, arrays or numpyro distributions by name.

    Example:
        >>> reaction_network({"make": ("-> A", "k"), "decay": ("A ->", lambda v: v.A)}, {"A": 0.0}, {"k": 2.0})
        ODE(variables: A; exogenous: k, A(0))
    """
    listed, laws = [], []
    for name in checked_names(reactions, "reactions"):
        given = reactions[name]
        if not isinstance(given, tuple | list) or len(given) != 2 or str(given[0]).count("->") != 1:
            raise ValueError(
                f"Reaction {name!r} must be a scheme and a rate, as in ('A + B -> C', 'k'), not {given!r}."
            )
        reactants, products = (_side(text, name) for text in given[0].split("->"))
        listed.append(Reaction(name, reactants, products))
        law = _MassAction(given[1], reactants) if isinstance(given[1], str) else given[1]
        laws.append(Function(law, f"The rate of reaction {name!r}").original)
    species = tuple(name for name, _ in split_joint_laws(initial))
    return ODE(_Balance(tuple(laws), tuple(listed), species), initial, exogenous, nonnegative, reactions=listed)


def _side(text: str, reaction: str) -> Side:
    counts: dict[str, float] = {}
    for term in text.split("+") if text.strip() else ():
        if not (match := _TERM.fullmatch(term.strip())):
            raise ValueError(f"Reaction {reaction!r} has a '+' with no species beside it.")
        counts[match[2]] = counts.get(match[2], 0.0) + float(match[1] or 1)
    return tuple(counts.items())


@dataclasses.dataclass(frozen=True)
class _MassAction:
    constant: str
    reactants: Any

    def __call__(self, draw: Draw) -> Any:
        rate = draw[self.constant]
        for name, count in self.reactants:
            rate = rate * (draw[name] if count == 1 else draw[name] ** (int(count) if count.is_integer() else count))
        return rate


# Not an Equinox module, whose tree structure does not survive pickling.
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Balance:
    laws: tuple[Any, ...]
    reactions: tuple[Any, ...] = dataclasses.field(metadata={"static": True})
    species: tuple[str, ...] = dataclasses.field(metadata={"static": True})

    def __call__(self, draw: Draw) -> dict[str, Any]:
        # Tracing takes a large network's time, so nothing is multiplied by one or added to zero.
        rates: dict[str, Any] = {}
        for reaction, law in zip(self.reactions, self.laws, strict=True):
            share = draw[activity_name(reaction.id)]
            if isinstance(share, float) and not share:
                continue
            role = f"The rate of reaction {reaction.id!r}"
            flux = _times(share, evaluated(law, draw, role))
            made, used = dict(reaction.products), dict(reaction.reactants)
            for name in used | made:
                count = made.get(name, 0.0) - used.get(name, 0.0)
                if name not in rates:
                    rates[name] = _times(count, flux)
                elif count:
                    change = _times(abs(count), flux)
                    rates[name] = rates[name] + change if count > 0 else rates[name] - change
        return {name: rates.get(name, 0.0) for name in self.species}


def _times(factor: Any, flux: Any) -> Any:
    return flux if isinstance(factor, float) and factor == 1 else factor * flux
