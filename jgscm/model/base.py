"""What all models share: named variables, exogenous values and interventions."""

import abc
import collections
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, Self

import equinox as eqx

from jgscm.model.copying import replaced
from jgscm.model.domain import Domain, interval, real
from jgscm.model.names import Named, UnknownNameError, checked_names, listing, unknown_name
from jgscm.model.values import Assignments, Shape, batch_shape, checked_value, shape_of, split_joint_laws

Arrays = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Signature:
    """A model's names, with the domain and shape of each."""

    variables: tuple[tuple[str, Domain], ...]
    exogenous: tuple[tuple[str, Domain], ...]
    labels: tuple[tuple[str, str], ...] = ()
    structural: frozenset[str] = frozenset()
    """The exogenous values that are neither rates nor amounts, such as volumes."""
    memo: dict[Any, Any] = dataclasses.field(default_factory=dict, compare=False, repr=False)
    """What the engine has worked out for this model and those made from it."""

    def __post_init__(self) -> None:
        checked_names((name for name, _ in self.variables + self.exogenous), "variables and exogenous variables")
        for stranger in sorted(self.structural - self.exogenous_domains.keys()):
            raise ValueError(
                unknown_name("`structural` names", stranger, "exogenous variables", self.exogenous_domains)
            )

    def __hash__(self) -> int:
        return hash((len(self.variables), len(self.exogenous)))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "memo": {}}

    @functools.cached_property
    def variable_domains(self) -> dict[str, Domain]:
        return dict(self.variables)

    @functools.cached_property
    def exogenous_domains(self) -> dict[str, Domain]:
        return dict(self.exogenous)

    @functools.cached_property
    def domains(self) -> dict[str, Domain]:
        """Those of the exogenous variables, then those of the variables."""
        return self.exogenous_domains | self.variable_domains

    @functools.cached_property
    def held_names(self) -> dict[str, str]:
        """Each variable by the name under which a function asks whether it is intervened on."""
        return {held_name(name): name for name in self.variable_domains}

    @functools.cached_property
    def aliases(self) -> dict[str, str]:
        """Ids by display name, for the display names that are unique and are not ids themselves."""
        uses = collections.Counter(label for _, label in self.labels)
        ids = self.domains
        aliases = {label: name for name, label in self.labels if uses[label] == 1 and label not in ids}
        initial = {initial_name(label): initial_name(name) for label, name in aliases.items()}
        return {label: name for label, name in initial.items() if name in ids and label not in ids} | aliases

    def resolve(self, name: Any, known: Mapping[str, Domain], action: str, kind: str, advice: str = "") -> str:
        """The id that `name` stands for among `known`."""
        found = self.aliases.get(name) or name
        if found in known:
            return found
        if found in self.domains:
            raise ValueError(f"{action} {name!r}: it is not one of the {kind} ({listing(known)}). {advice}".strip())
        sharers = [id_ for id_, label in self.labels if label == name]
        if sharers:
            raise ValueError(f"{action} {name!r}: it is the display name of {listing(sharers)}. Use one of these ids.")
        raise ValueError(unknown_name(action, name, kind, known))

    def shape(self, variable: str) -> Shape:
        domains = self.variable_domains
        return domains[self.resolve(variable, domains, "There is no shape for", "variables")].shape

    def read(self, name: str, variable: Callable[[str], Any], exogenous: Callable[[str], Any]) -> Any:
        """What a function gets for `name`. This is no method of the model, since Equinox flattens it to bind one."""
        name = self.aliases.get(name, name)
        if name in self.variable_domains:
            return variable(name)
        if name in self.exogenous_domains:
            return exogenous(name)
        known = self.variable_domains | self.exogenous_domains
        advice = f" Only an ODE reads the time, under the name that it is given, as in ODE(..., time={name!r})."
        message = unknown_name("cannot read", name, "variables and exogenous variables", known)
        raise UnknownNameError(message + advice * (name in ("t", "time")))


def initial_name(variable: str) -> str:
    return f"{variable}(0)"


def held_name(variable: str) -> str:
    return f"do({variable})"


def switch_names(variable: str) -> tuple[str, str]:
    """The exogenous values that say whether a variable is held in a draw, and at what."""
    return f"held({variable})", f"dose({variable})"


def push_name(variable: str) -> str:
    return f"push({variable})"


def declare(assignments: Assignments, domains: Mapping[str, Domain]) -> tuple[tuple[tuple[str, Domain], ...], tuple]:
    """The signature entries and the checked values of newly declared exogenous variables."""
    entries, values = [], []
    for name, given in split_joint_laws(assignments):
        domain = domains.get(name, real)
        values.append(checked_value(name, given, domain))
        entries.append((name, domain.array(*shape_of(values[-1]))))
    return tuple(entries), tuple(values)


class Model(eqx.Module):
    """A causal model. It is immutable: its numbers are pytree leaves and its structure is static."""

    signature: Signature = eqx.field(static=True)
    functions: Any
    _exogenous: tuple[Any, ...]
    _doses: dict[str, Any]

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of the variables, in order."""
        return tuple(self.signature.variable_domains)

    @property
    def exogenous(self) -> Mapping[str, Any]:
        """Each exogenous variable's number, array or distribution."""
        names = self.signature.exogenous_domains
        given = [(name, value) for name, value in zip(names, self._exogenous, strict=True) if value is not None]
        return Named("exogenous variables", dict(given), self.signature.aliases, lambda position: given[position][1])

    @property
    def interventions(self) -> Mapping[str, Any]:
        """The dose of each variable that is intervened on."""
        return dict(self._doses)

    @property
    def labels(self) -> Mapping[str, str]:
        """Display names by id."""
        return dict(self.signature.labels)

    @property
    def shape(self) -> Callable[[str], Shape]:
        """`.shape(name)` is that of a variable. It is no method, since Equinox flattens the model to bind one."""
        return self.signature.shape

    @abc.abstractmethod
    def expressions(self, values: Arrays, exogenous: Arrays) -> list[Any]:
        """The results of all of the model's functions for one draw, whatever the interventions switch off.

        `values` holds every variable, but a variable that the model computes or initializes takes that value.
        """

    def do(self, doses: Assignments | None = None, /, **named: Any) -> Self:
        """The model with the given variables held at a number, an array of doses or a distribution.

        A later intervention on a variable replaces an earlier one.
        """
        given = split_joint_laws({} if doses is None else doses) + list(named.items())
        advice = "Change an exogenous value with .with_exogenous()."
        checked = self._checked(given, self.signature.variable_domains, "Cannot intervene on", "variables", advice)
        return self._replace("_doses", self._doses | checked)

    def with_exogenous(self, values: Assignments | None = None, /, **named: Any) -> Self:
        """The model with other numbers, arrays or distributions for the given exogenous variables."""
        given = split_joint_laws({} if values is None else values) + list(named.items())
        domains = self.signature.exogenous_domains
        advice = "Hold a variable fixed with .do(); an ODE's initial value of X is named 'X(0)'."
        checked = self._checked(given, domains, "Cannot set", "exogenous variables", advice)
        return self._replace("_exogenous", tuple(map(checked.get, domains, self._exogenous)))

    def with_functions(self, functions: Any) -> Self:
        """The model with another pytree in place of `.functions`, such as one with trained weights."""
        return self._replace("functions", functions)

    def with_inputs_of(self, other: "Model") -> Self:
        """The model with the exogenous variables and labels of `other`, and its doses of the shared variables."""
        signature = dataclasses.replace(other.signature, variables=self.signature.variables, memo={})
        doses = {name: dose for name, dose in other._doses.items() if name in signature.variable_domains}
        return self._replace("signature", signature)._replace("_exogenous", other._exogenous)._replace("_doses", doses)

    def _extended(self, domains: Mapping[str, Domain], values: Assignments) -> Self:
        """The model with further exogenous variables that describe an intervention. `vary` leaves them alone."""
        signature = self.signature
        new = tuple((name, domain) for name, domain in domains.items() if name not in signature.exogenous_domains)
        signature = dataclasses.replace(
            signature, exogenous=signature.exogenous + new, structural=signature.structural | domains.keys()
        )
        model = self._replace("signature", signature)._replace("_exogenous", self._exogenous + (None,) * len(new))
        return model.with_exogenous(values)

    def _with_switches(self, switches: Mapping[str, tuple[Any, Any]]) -> Self:
        """The model with the exogenous variables that say whether each of these variables is held and at what."""
        domains, values = {}, {}
        free = {name: domain for name, domain in self.signature.variables if name not in self._doses}
        for key, pair in switches.items():
            name = self.signature.resolve(key, free, "Cannot intervene on", "variables that are not held already")
            domains |= zip(switch_names(name), (interval(0, 1), free[name]), strict=True)
            values |= zip(switch_names(name), pair, strict=True)
        return self._extended(domains, values)

    def _checked(
        self, given: list[tuple[Any, Any]], domains: Mapping[str, Domain], action: str, kind: str, advice: str
    ) -> dict[str, Any]:
        checked = {}
        for key, value in given:
            name = self.signature.resolve(key, domains, action, kind, advice)
            if name in checked:
                raise ValueError(f"{action} {name!r} twice in one call. Give it one value.")
            checked[name] = checked_value(name, value, domains[name])
            batch_shape(name, checked[name], domains[name].shape)
        return checked

    def _replace(self, field: str, value: Any) -> Self:
        return replaced(self, **{field: value})

    def __repr__(self) -> str:
        held = f"; do({listing(self._doses)})" if self._doses else ""
        return (
            f"{type(self).__name__}(variables: {listing(self.variables)}; exogenous: {listing(self.exogenous)}{held})"
        )
