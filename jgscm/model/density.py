"""The density of an SCM in which each variable has a noise term of its own.

A row gives the noise terms u one by one, and its density is p(u) · |det du/dx|. Without cycles that matrix is
triangular, so each equation adds one term to the logarithm.
"""

import contextlib
import functools
from collections import ChainMap
from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np

from jgscm.data.settings import Dataset, Setting
from jgscm.model.base import Arrays
from jgscm.model.inputs import batches_of, inputs_of
from jgscm.model.inversion import NotInvertible, inverted, is_affine
from jgscm.model.names import element_names, listing
from jgscm.model.scm import SCM, right_side
from jgscm.model.values import Coordinate, is_random, is_traced, law_of, namespace, owners_of


class NoDensityError(ValueError):
    def __init__(self, reason: str) -> None:
        super().__init__(
            f"`log_prob` has no formula for this SCM: {reason}. jgscm.fit(model, data, free=[]).log_likelihood "
            "integrates over unseen values, and allows for measurement noise."
        )


class Density:
    """What is known about the density before any numbers are, if the variables and exogenous values `given` are.

    Attributes:
        reads: The ids that the equation of each variable that is left reads.
        noises: The noise term of each such variable.
        cycles: The sets of them that lie on a cycle together.
    """

    def __init__(self, scm: SCM, given: Collection[str]) -> None:
        signature, inputs, exogenous = scm.signature, inputs_of(scm), scm.exogenous
        unseen = {name for name, value in exogenous.items() if is_random(value) and name not in given}
        for name in (name for name in given if name in exogenous and unseen & {*owners_of(name, inputs[name])}):
            raise NoDensityError(f"the data gives {name!r}, but not all that shares its joint law")
        self.reads = {
            name: tuple(dict.fromkeys(signature.aliases.get(read, read) for read in reads))
            for name, reads in scm.parents.items()
            if name not in given and name not in scm._doses
        }
        self.noises, owners = {}, {}
        for name, reads in self.reads.items():
            own = [read for read in reads if read in unseen]
            if len(own) != 1:
                raise NoDensityError(f"{name!r} needs exactly one random exogenous value, but reads {listing(own)}")
            (noise,) = own
            if owners.setdefault(noise, name) != name:
                raise NoDensityError(f"{owners[noise]!r} and {name!r} share the noise {noise!r}")
            if law_of(inputs[noise]).is_discrete:
                raise NoDensityError(f"the noise {noise!r} is discrete")
            if signature.domains[noise].shape != signature.domains[name].shape:
                raise NoDensityError(f"{name!r} and its noise {noise!r} differ in shape")
            self.noises[name] = noise
        self._signature, self._functions = signature, dict(zip(scm.variables, scm.functions, strict=True))
        self.cycles = [] if scm.order else _cycles(self.reads)

    def noise(
        self, name: str, known: Arrays, through: Callable[[jax.Array], jax.Array] = lambda u: u
    ) -> tuple[jax.Array, jax.Array]:
        """For one row, the u that gives the variable its value if the noise is `through(u)`, and log |du/dx|."""
        noise = self.noises[name]

        def equation(u: jax.Array) -> jax.Array:
            return right_side(self._signature, name, self._functions[name], ChainMap({noise: through(u)}, known))  # pyright: ignore

        try:
            return inverted(equation, known[name])
        except NotInvertible as error:
            raise NoDensityError(
                f"the equation of {name!r} cannot be solved for {noise!r}, because of {error}"
            ) from None

    def log_volume(self, cycle: list[str], known: Arrays) -> jax.Array:
        """log |det du/dx| on a cycle."""
        ends = np.cumsum([known[name].size for name in cycle])[:-1]

        def noises(flat: jax.Array) -> jax.Array:
            parts = zip(cycle, (flat[a:b] for a, b in zip([0, *ends], [*ends, None], strict=True)), strict=True)
            moved = {**known, **{name: part.reshape(known[name].shape) for name, part in parts}}
            return jnp.concatenate([self.noise(name, moved)[0].ravel() for name in cycle])

        flat = jnp.concatenate([known[name].ravel() for name in cycle])
        if not is_affine(noises, flat):
            raise NoDensityError(f"the cycle of {listing(cycle)} is not linear, so it may have several solutions")
        return jnp.linalg.slogdet(jax.jacfwd(noises)(flat))[1]


def log_prob(scm: SCM, data: Any) -> jax.Array:
    """Serves `SCM.log_prob`."""
    for name, batch in batches_of(scm).items():
        raise ValueError(f"`log_prob` takes one model, but {name!r} has a batch of shape {batch}. Use jax.vmap.")
    dtype, settings = jnp.result_type(float), Dataset.of(data, ()).settings
    tables = [_columns(scm, setting) for setting in settings]
    is_concrete = not any(map(is_traced, jax.tree.leaves((scm, [columns for columns, _ in tables]))))
    # Under a caller's transformation the precision must stay the caller's.
    with contextlib.ExitStack() as scopes:
        for scope in (jax.core.eval_context(), jax.enable_x64(True)) if is_concrete else ():
            scopes.enter_context(scope)
        parts = [_log_prob(scm, columns, given) for columns, given in tables]
        return jnp.concatenate(parts).astype(dtype)


def _columns(scm: SCM, setting: Setting) -> tuple[dict[str, Any], frozenset[str]]:
    """The values of each row by name, and the names among them that are taken as given."""
    signature, table = scm.signature, setting.table
    if setting.targets is None:
        raise ValueError("`log_prob` needs to be told the targets of each setting, but one has unknown targets.")
    headers = {signature.aliases.get(header, header): header for header in table.names}
    labels = {name: element_names(name, domain.shape) for name, domain in signature.domains.items()}
    owners = {label: name for name, own in labels.items() for label in own}
    action, kind = "Cannot intervene on", "variables and exogenous variables"
    given = {owners.get(t) or signature.resolve(t, signature.domains, action, kind) for t in setting.targets}
    columns = {}
    for name, domain in signature.domains.items():
        has_column, is_variable = any(label in headers for label in labels[name]), name in signature.variable_domains
        if name in scm._doses and not is_random(dose := scm._doses[name]) and not has_column:
            columns[name] = namespace(dose).broadcast_to(dose, (len(table), *domain.shape))
        elif is_variable or has_column:
            own = [name] if name in setting.values and name in headers else labels[name]
            numbers = table.numbers([headers.get(label, label) for label in own])
            columns[name] = (numbers + np.zeros((1, len(labels[name])))).reshape(len(table), *domain.shape)
        if has_column and not is_variable:
            given.add(name)
    return columns, frozenset(given)


def _log_prob(scm: SCM, columns: dict[str, Any], given: frozenset[str]) -> jax.Array:
    density, inputs, domains = Density(scm, given), inputs_of(scm), scm.signature.domains
    numbers = {name: jnp.broadcast_to(x, domains[name].shape) for name, x in inputs.items() if not is_random(x)}
    doses = [name for name, dose in scm._doses.items() if is_random(dose) and name not in given]
    cyclic = {name for cycle in density.cycles for name in cycle}

    def of_row(row: dict[str, jax.Array]) -> jax.Array:
        known = numbers | row
        total, possible, drawn = jnp.zeros(()), jnp.array(True), {name: row[name] for name in doses}
        for name, noise in density.noises.items():
            drawn[noise], log_slope = density.noise(name, known)
            total += 0.0 if name in cyclic else log_slope.sum()
            possible &= jnp.all(domains[name].contains(row[name]) & jnp.isfinite(drawn[noise]))
        total += sum(density.log_volume(cycle, known) for cycle in density.cycles)
        for law, value in _with_laws(drawn, inputs):
            possible &= jnp.all(law.support(value))
            total += law.log_prob(value).sum()
        return jnp.where(possible, total, -jnp.inf)

    # Not compiled: that would take longer than many calls do, and a caller can add it.
    values = jax.vmap(of_row)({name: jnp.asarray(column, float) for name, column in columns.items()})
    is_missing = functools.reduce(jnp.logical_or, (jnp.isnan(x).reshape(len(x), -1).any(1) for x in columns.values()))
    return jnp.where(is_missing, jnp.nan, values)


def _with_laws(drawn: Arrays, inputs: Mapping[str, Any]) -> list[tuple[Any, jax.Array]]:
    """Each value with its law. Those that share one are stacked."""
    import numpyro.distributions as dist

    pairs = [(inputs[name], value) for name, value in drawn.items() if not isinstance(inputs[name], Coordinate)]
    joint: dict[tuple[str, ...], list[str]] = {}
    for name in (name for name in drawn if isinstance(inputs[name], Coordinate)):
        joint.setdefault(inputs[name].names, []).append(name)
    for owners, names in joint.items():
        names.sort(key=owners.index)
        law, at = inputs[names[0]].law, np.array([inputs[name].index for name in names])
        if len(names) < len(owners):
            if not isinstance(law, dist.MultivariateNormal):
                raise NoDensityError(f"only {listing(names)} of the joint law of {listing(owners)} can be recovered")
            factor = jnp.asarray(law.scale_tril)[..., at, :]
            law = dist.MultivariateNormal(law.mean[..., at], factor @ factor.mT)
        pairs.append((law, jnp.stack([drawn[name] for name in names], axis=-1)))
    return pairs


def _cycles(reads: Mapping[str, tuple[str, ...]]) -> list[list[str]]:
    import networkx as nx

    graph = nx.DiGraph([(read, name) for name, own in reads.items() for read in own if read in reads])
    parts = map(sorted, nx.strongly_connected_components(graph))
    return [part for part in parts if len(part) > 1 or graph.has_edge(part[0], part[0])]
