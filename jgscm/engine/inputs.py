"""The numbers that one call reads, and how they line up in a batch."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgscm.engine.draws import Sampler
from jgscm.engine.resources import check_room
from jgscm.model.base import Model, Signature
from jgscm.model.names import listing
from jgscm.model.values import Assignments, Shape, batch_shape, is_random, is_traced, split_joint_laws
from jgscm.structure.rounding import EPS
from jgscm.structure.system import System, traced_system

Name = str | int

_VERDICT_BYTES = 8  # for each draw's status and stability


@dataclasses.dataclass(frozen=True)
class Layout:
    """The static part of a call's inputs.

    Attributes:
        batch: The shape of the result. When sampling, its last axis counts the draws.
        fixed: The names of the inputs that are not drawn.
    """

    system: System
    batch: Shape
    fixed: tuple[Name, ...]
    sampler: Sampler | None

    @property
    def drawn(self) -> list[str]:
        return [name for _, names, _ in self.sampler.families for name in names] if self.sampler else []

    def pieces(self, arguments: Sequence[Any], extra: tuple[float, ...]) -> tuple[list, tuple, dict]:
        """The columns that each input and then `extra` take in the rows, the shared inputs, and what was drawn.

        `arguments` are the values of the fixed inputs, the key and the laws.
        """
        fixed, key, laws = arguments
        drawn = self.sampler.draw(key, laws, jnp.arange(self.batch[-1])) if self.sampler else {}
        values = dict(zip(self.fixed, fixed, strict=True)) | drawn
        count = math.prod(self.batch)
        columns = [
            jnp.broadcast_to(values[entry.name], self.batch + entry.domain.shape).reshape(count, entry.size)
            for entry in self.system.inputs
            if not entry.shared
        ]
        shared = [values[entry.name].reshape(entry.domain.shape) for entry in self.system.inputs if entry.shared]
        return [*columns, jnp.broadcast_to(np.array(extra, float), (count, len(extra)))], tuple(shared), drawn


class Inputs:
    """A model's exogenous values and doses, checked against each other.

    Attributes:
        fixed: Numbers and arrays, each with as many batch axes as `batch`, some of length one.
        passed: The names of the exogenous values that the call itself gave, with the `fingerprint` of the model's own.
        laws: The arrays of the distributions, as `layout.sampler` takes them.
        is_traced: Whether a caller's `jit`, `vmap` or derivative reaches any of the numbers.
    """

    def __init__(
        self, model: Any, exogenous: Assignments | None, verb: str, key: Any = None, count: int | None = None
    ) -> None:
        if not isinstance(model, Model):
            advice = " It has no equations: use jgscm.sample." if hasattr(model, "generate") else ""
            raise TypeError(f"`{verb}` takes a model, such as a jgscm.ODE or jgscm.GSCM, but got {model!r}.{advice}")
        before, model = model, model if exogenous is None else model.with_exogenous(exogenous)
        signature, self.model, self.key = model.signature, model, key
        passed = [signature.aliases.get(name, name) for name, _ in split_joint_laws(exogenous or {})]
        own = dict(zip(signature.exogenous_domains, before._exogenous, strict=True)) if passed else {}
        self.passed = frozenset((name, fingerprint(own[name])) for name in passed)
        domains = signature.exogenous_domains | signature.variable_domains
        stated = dict(zip(signature.exogenous_domains, model._exogenous, strict=True)) | model.interventions
        # Most inputs of a large model are plain numbers, which need no checks.
        plain = {name: x for name, x in stated.items() if type(x) is np.float64 and not domains[name].shape}
        given: dict[Any, Any] = {name: x for name, x in stated.items() if x is not None and name not in plain}
        shapes: dict[Any, Shape] = {name: domains[name].shape for name in given}
        batches = {name: batch_shape(name, value, shapes[name]) for name, value in given.items()}
        random = {name: given.pop(name) for name in shapes if is_random(given[name])}
        varying = [name for name in shapes if batches[name] or name in random]
        self.system = traced_system(model, varying)
        if verb == "simulate" and not self.system.expressions.unknowns:
            self.system = traced_system(model, varying, followed=True)
        read = [entry.name for entry in self.system.inputs]
        if count is None and (missing := [str(name) for name in read if name in random]):
            have = "has a distribution" if len(missing) == 1 else "have distributions"
            drawing = "simulate(..., key=key, n=n)" if verb == "simulate" else "jgscm.sample(model, key, n)"
            raise ValueError(
                f"`{verb}` needs numbers, but {listing(missing)} {have}. Give values, as in "
                f"{verb}(..., {{{missing[0]!r}: 1.0}}), or draw them with {drawing}."
            )
        if count is None:
            batches, random = {name: batches[name] for name in given}, {}
        outer = _broadcast(batches)
        self.batch = outer if count is None else (*outer, count)
        if positions := [name for name in read if type(name) is int]:
            arrays = [*jax.tree.leaves(model.functions), *self.system.captured]
            for at in positions:
                given[at], shapes[at], batches[at] = arrays[at], np.shape(arrays[at]), ()
        numbers = np.array(list(plain.values())).reshape(-1, *(1,) * len(self.batch)) if self.batch else plain.values()
        self.fixed: dict[Name, Any] = dict(zip(plain, numbers, strict=True))
        for name, value in given.items():
            own = (1,) * (len(outer) - len(batches[name])) + batches[name] + (1,) * (count is not None)
            xp = jnp if is_traced(value) else np
            value = xp.asarray(value)
            self.fixed[name] = (value if value.ndim or not shapes[name] else xp.full(shapes[name], value)).reshape(
                own + shapes[name]
            )
        sampler, self.laws = Sampler.of(random, shapes, len(outer)) if random else (None, [])
        self.layout = Layout(self.system, self.batch, tuple([name for name in read if name not in random]), sampler)
        self._others = given | random
        self.is_traced = any(map(is_traced, jax.tree.leaves([key, self.laws, list(given.values())])))

    def row_eps(self) -> np.ndarray:
        """The precision in which each element of the row arrived."""
        eps = {name: max(map(_eps, jax.tree.leaves(value)), default=EPS) for name, value in self._others.items()}
        if all(value == EPS for value in eps.values()):
            return np.full(len(self.system.row_bounds.lower), EPS)
        own = [entry for entry in self.system.inputs if not entry.shared]
        return np.repeat([eps.get(entry.name, EPS) for entry in own], np.array([entry.size for entry in own], int))

    def check_room(self, columns: Iterable[tuple[int, Shape]]) -> None:
        """Refuses the call if these columns of its results cannot fit in memory, with what it draws."""
        count, sampler = math.prod(self.batch), self.layout.sampler
        numbers = count * sum(math.prod(shape) for _, shape in columns)
        numbers += sampler.elements * self.batch[-1] if sampler else 0
        check_room(count, numbers * jax.dtypes.canonicalize_dtype(float).itemsize + count * _VERDICT_BYTES)

    def exogenous(self, drawn: Mapping[str, Any]) -> dict[str, Any]:
        known = {**self.fixed, **drawn}
        return {name: known[name] for name in self.model.signature.exogenous_domains if name in known}

    def columns(self, names: Iterable[str]) -> tuple[tuple[int, Shape], ...]:
        """Where each variable starts among the system's values, and its shape."""
        domains = self.model.signature.variable_domains
        return tuple((self.system.starts[name], domains[name].shape) for name in names)


def fingerprint(value: Any) -> bytes | None:
    """Equal for equal concrete numbers."""
    return value.tobytes() if isinstance(value, np.ndarray | np.generic) else None


def chosen_outputs(signature: Signature, outputs: Iterable[str] | None) -> tuple[str, ...]:
    """The ids of the variables to keep, in the model's order."""
    domains = signature.variable_domains
    if outputs is None:
        return tuple(domains)
    names = [outputs] if isinstance(outputs, str) else outputs
    advice = "Exogenous values are always in the result's .exogenous."
    chosen = {signature.resolve(name, domains, "Cannot output", "variables", advice) for name in names}
    return tuple(name for name in domains if name in chosen)


def _eps(value: Any) -> float:
    dtype = getattr(value, "dtype", np.dtype(float))
    return EPS if dtype == np.float64 or not jnp.issubdtype(dtype, jnp.floating) else float(jnp.finfo(dtype).eps)


def _broadcast(batches: Mapping[str, Shape]) -> Shape:
    examples = {shape: name for name, shape in batches.items() if shape}
    if len(examples) <= 1:
        return next(iter(examples), ())
    try:
        return np.broadcast_shapes(*examples)
    except ValueError:
        described = listing(f"{name!r} has {shape}" for shape, name in examples.items())
        raise ValueError(
            f"The batch shapes do not match: {described}. Give them equal lengths to pair their values, or separate "
            "axes, as in a[:, None] and b[None, :], for every combination."
        ) from None
