"""Which of a model's numbers `fit` estimates, and how to put estimates back."""

import dataclasses
import itertools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jgscm.fitting.space import Parameter, bounded, checked_bounds
from jgscm.model.base import Model, Signature, initial_name
from jgscm.model.domain import Domain
from jgscm.model.names import element_names, listed, listing, unknown_name
from jgscm.model.values import Coordinate, Shape, is_random, law_of, namespace, owners_of


class Unknown(NamedTuple):
    """An exogenous value, or the parameter `field` of the distribution of `owners`."""

    owners: tuple[str, ...]
    field: str | None
    shape: Shape
    places: tuple[int, ...]
    """The elements that are estimated. The others are zero."""

    @property
    def name(self) -> str:
        owner = self.owners[0] if len(self.owners) == 1 else f"({', '.join(self.owners)})"
        return owner if self.field is None else f"{owner}.{self.field}"

    def array(self, estimated: Any) -> Any:
        if len(estimated) < (size := math.prod(self.shape)):
            positions = np.full(size, len(estimated))
            positions[list(self.places)] = np.arange(len(estimated))
            estimated = namespace(estimated).append(estimated, 0.0)[positions]
        return estimated.reshape(self.shape)[()]


@dataclasses.dataclass(frozen=True)
class Unknowns:
    members: tuple[Unknown, ...]

    def __len__(self) -> int:
        return sum(len(member.places) for member in self.members)

    @property
    def spans(self) -> dict[Unknown, range]:
        """Where each unknown is in a vector."""
        ends = itertools.pairwise([0, *itertools.accumulate(len(member.places) for member in self.members)])
        return {member: range(*span) for member, span in zip(self.members, ends, strict=True)}

    def numbers(self) -> dict[str, Sequence[int]]:
        """The spans of the exogenous values that are estimated themselves."""
        return {member.name: span for member, span in self.spans.items() if member.field is None}

    def arrays(self, vector: Any) -> dict[Unknown, Any]:
        """Each unknown's share of a vector."""
        return {member: member.array(vector[span.start : span.stop]) for member, span in self.spans.items()}

    def laws(self, exogenous: Mapping[str, Any], vector: Any) -> dict[tuple[str, ...], Any]:
        """The distributions that `vector` changes, by their owners."""
        fields: dict[tuple[str, ...], dict[str, Any]] = {}
        for member, span in self.spans.items():
            if member.field is not None:
                fields.setdefault(member.owners, {})[member.field] = member.array(vector[span.start : span.stop])
        if not fields:
            return {}
        from jgscm.fitting.laws import with_parameters

        return {owners: with_parameters(law_of(exogenous[owners[0]]), own) for owners, own in fields.items()}

    def assignments(self, exogenous: Mapping[str, Any], vector: Any) -> dict[Any, Any]:
        """The numbers and distributions that `vector` stands for, as `with_exogenous` takes them."""
        found: dict[Any, Any] = {m.name: array for m, array in self.arrays(vector).items() if m.field is None}
        for owners, law in self.laws(exogenous, vector).items():
            found[owners if isinstance(exogenous[owners[0]], Coordinate) else owners[0]] = law
        return found


class _Choice(NamedTuple):
    start: np.ndarray
    domains: list[Domain]


def choose(
    model: Model, free: Iterable[str] | None, given: Collection[str], bounds: Any, log_scale: Any
) -> tuple[Unknowns, list[Parameter]]:
    """The arguments are those of `fit`. The data states the values of `given` in every row."""
    chosen: dict[Unknown, _Choice] = {}
    exogenous = model.exogenous
    for name in _defaults(model, given) if free is None else listed(free):
        chosen |= _named(model.signature, exogenous, name)
    for member in chosen:
        if member.owners[0] in given:
            raise ValueError(f"Cannot estimate {member.name!r}: the data gives its value in every row.")

    def ids(names: Iterable[str], role: str) -> dict[str, str]:
        known = {member.name for member in chosen} | {x for m in chosen for x in element_names(m.name, m.shape)}
        found = {model.signature.aliases.get(name, name): name for name in names}
        for stranger in sorted(found.keys() - known):
            raise ValueError(unknown_name(f"`{role}` names", stranger, "free parameters", sorted(known)))
        return found

    bounds = checked_bounds(bounds)
    limits = {name: bounds[typed] for name, typed in ids(bounds, "bounds").items()}
    logs = log_scale if isinstance(log_scale, bool | None) else ids(listed(log_scale), "log_scale")
    parameters, is_kinetic = [], _is_kinetic(model)
    for member, choice in chosen.items():
        labels = element_names(member.name, member.shape)
        for place, domain in zip(member.places, choice.domains, strict=True):
            label = labels[place]
            own = limits.get(label, limits.get(member.name))
            plain = bounded(label, float(choice.start.flat[place]), domain, own, False)
            if logs is None:
                is_rate = is_kinetic and member.field is None and plain.lower == -np.inf
                log = plain.start > 0 and (plain.lower >= 0 or is_rate)
            elif isinstance(logs, bool):
                log = logs and member.field is None
            else:
                log = label in logs or member.name in logs
            is_positive = domain.lower >= 0 and not domain.contains(0.0)
            parameters.append(bounded(label, plain.start, domain, own, log or is_positive))
    return Unknowns(tuple(chosen)), parameters


def _is_kinetic(model: Model) -> bool:
    """Whether its variables are amounts, so that a positive parameter is taken for a rate or a constant of one."""
    source = getattr(model, "source", model)
    return bool(getattr(source, "reactions", None)) or all(d.lower >= 0 for _, d in model.signature.variables)


def _defaults(model: Model, given: Collection[str]) -> list[str]:
    spared = model.signature.structural | set(given)
    exogenous = {name: value for name, value in model.exogenous.items() if name not in spared}
    starts = {initial_name(name) for name in getattr(model, "source", model).variables}
    numbers = [name for name, value in exogenous.items() if not is_random(value) and name not in starts]
    return numbers or [name for name, value in exogenous.items() if is_random(value)] or list(exogenous)


def _named(signature: Signature, exogenous: Mapping[str, Any], typed: str) -> dict[Unknown, _Choice]:
    name, field = typed, None
    if isinstance(typed, str) and typed not in exogenous and typed.rpartition(".")[0] in exogenous:
        name, _, field = typed.rpartition(".")
    advice = "An ODE's initial value of X is named 'X(0)'."
    name = signature.resolve(name, signature.exogenous_domains, "Cannot estimate", "exogenous variables", advice)
    if name not in exogenous:
        raise ValueError(f"Cannot estimate {name!r}: it is computed by a formula. Give it a number first.")
    value, domain = exogenous[name], signature.exogenous_domains[name]
    if not is_random(value):
        if field is not None:
            raise ValueError(f"Cannot estimate {typed!r}: {name!r} is a number, and no distribution.")
        start = np.broadcast_to(np.asarray(value, float), domain.shape)
        return {Unknown((name,), None, start.shape, tuple(range(start.size))): _Choice(start, [domain] * start.size)}
    return _fields(owners_of(name, value), law_of(value), field)


def _fields(owners: tuple[str, ...], law: Any, field: str | None) -> dict[Unknown, _Choice]:
    from jgscm.fitting import laws

    fields, found = laws.parameters(law), {}
    if not fields:
        raise ValueError(
            f"Cannot estimate the parameters of the {type(law).__name__} of {listing(owners)}. "
            "Use a family with named parameters, such as LogNormal."
        )
    if field is not None and field not in fields:
        raise ValueError(unknown_name("Cannot estimate", field, f"parameters of {listing(owners)}", fields))
    for name in fields if field is None else [field]:
        start, domains = fields[name]
        places = tuple(place for place, domain in enumerate(domains) if domain is not None)
        found[Unknown(owners, name, start.shape, places)] = _Choice(start, [d for d in domains if d is not None])
    return found
