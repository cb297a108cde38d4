"""The reactions of a network, which `knock_out` and `inhibit` act on."""

import dataclasses
from collections.abc import Iterable, Mapping

from jgscm.model.names import listing, unknown_name

Side = tuple[tuple[str, float | None], ...]


@dataclasses.dataclass(frozen=True, repr=False)
class Reaction:
    """
    Attributes:
        reactants: Each species with its stoichiometry, which is None where a formula gives it.
        label: The display name, if any.
    """

    id: str
    reactants: Side
    products: Side
    label: str | None = None

    @property
    def species(self) -> frozenset[str]:
        return frozenset(name for name, _ in self.reactants + self.products)

    def __repr__(self) -> str:
        return f"Reaction({self.id}: {self})"

    def __str__(self) -> str:
        return f"{_written(self.reactants)} -> {_written(self.products)}".strip()


def _written(side: Side) -> str:
    return " + ".join(name if n == 1 else f"{'?' if n is None else format(n, 'g')} {name}" for name, n in side)


def activity_name(reaction: str) -> str:
    """The name under which a rate law reads the share of a reaction that interventions leave."""
    return f"activity({reaction})"


def inhibition_name(reaction: str) -> str:
    return f"inhibit({reaction})"


def resolved(reactions: Mapping[str, Reaction], name: str) -> str:
    """The id that `name`, an id or a unique display name, stands for."""
    sharers = [name] if name in reactions else [id_ for id_, reaction in reactions.items() if reaction.label == name]
    if len(sharers) > 1:
        raise ValueError(
            f"Cannot inhibit {name!r}: it is the display name of {listing(sharers)}. Use one of these ids."
        )
    if not sharers:
        raise ValueError(unknown_name("Cannot inhibit", name, "reactions", reactions))
    return sharers[0]


def checked_reactions(reactions: Iterable[Reaction], variables: Iterable[str]) -> tuple[Reaction, ...]:
    reactions, known = tuple(reactions), dict.fromkeys(variables)
    for reaction in reactions:
        for stranger in sorted(reaction.species - known.keys()):
            raise ValueError(unknown_name(f"Reaction {reaction.id!r} names", stranger, "variables", known))
    return reactions
