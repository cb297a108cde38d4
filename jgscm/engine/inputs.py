"""The numbers that one call reads, and how they line up in a batch."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgscm.engine.draws import Sampler
from jgscm.model.base import Model, Signature
from jgscm.model.names import listing
from jgscm.model.values import Assignments, Shape, batch_shape, is_random, is_traced, split_joint_laws
from jgscm.numerics.wide import Narrowed
from jgscm.structure.rounding import EPS
from jgscm.structure.system import System, traced_system

Name = str | int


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

    def pieces(self, fixed: Iterable[Any], key: Any, laws: Any, extra: tuple[float, ...]) -> tuple[list, tuple, dict]:
        """The columns that each input and then `extra` take in the rows, the shared inputs, and what was drawn."""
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
        passed: The names of the exogenous values that the call itself gave.
        laws: The arrays of the distributions, as `layout.sampler` takes them.
    """

    def __init__(
        self, model: Any, exogenous: Assignments | None, verb: str, key: Any = None, count: int | None = None
    ) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"`{verb}` takes a model, such as a jgscm.ODE or jgscm.GSCM, but got {model!r}.")
        model = model if exogenous is None else model.with_exogenous(exogenous)
        self.passed = frozenset(model.signature.aliases.get(n, n) for n, _ in split_joint_laws(exogenous or {}))
        self.model, self.key = model, key
        given: dict[Any, Any] = {**model.exogenous, **model.interventions}
        domains = model.signature.exogenous_domains | model.signature.variable_domains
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
            raise ValueError(
                f"`{verb}` needs numbers, but {listing(missing)} {have}. Give values, as in "
                f"{verb}(..., {{{missing[0]!r}: 1.0}}), or draw them with jgscm.sample(model, key, n)."
            )
        if count is None:
            batches, random = {name: batches[name] for name in given}, {}
        outer = _broadcast(batches)
        self.batch = outer if count is None else (*outer, count)
        arrays = [*jax.tree.leaves(model.functions), *self.system.captured]
        for position in (name for name in read if isinstance(name, int)):
            given[position], shapes[position], batches[position] = arrays[position], np.shape(arrays[position]), ()
        self.fixed: dict[Name, Any] = {}
        for name, value in given.items():
            own = (1,) * (len(outer) - len(batches[name])) + batches[name] + (1,) * (count is not None)
            xp = jnp if is_traced(value) else np
            value = xp.asarray(value)
            self.fixed[name] = (value if value.ndim or not shapes[name] else xp.full(shapes[name], value)).reshape(
                own + shapes[name]
            )
        sampler, self.laws = Sampler.of(random, shapes, len(outer)) if random else (None, [])
        self.layout = Layout(self.system, self.batch, tuple(name for name in read if name in given), sampler)
        self._read = [(entry, random.get(entry.name, given.get(entry.name))) for entry in self.system.inputs]

    @property
    def is_traced(self) -> bool:
        return any(map(is_traced, jax.tree.leaves([self.key, self.laws, list(self.fixed.values())])))

    def narrowed(self, *more: Any) -> tuple[Narrowed, list[Any]]:
        """The arguments of `layout.pieces`, then `more`, for a function that `call_wide` runs."""
        return Narrowed.of(([self.fixed[name] for name in self.layout.fixed], self.key, self.laws, *more))

    def row_eps(self) -> np.ndarray:
        """The precision in which each element of the row arrived."""
        own = [(entry.size, value) for entry, value in self._read if not entry.shared]
        eps = [max(map(_eps, jax.tree.leaves(value)), default=EPS) for _, value in own]
        return np.repeat(eps, [size for size, _ in own]) if own else np.zeros(0)

    def exogenous(self, drawn: Mapping[str, Any]) -> dict[str, Any]:
        known = {**self.fixed, **drawn}
        return {name: known[name] for name in self.model.signature.exogenous_domains if name in known}

    def columns(self, names: Iterable[str]) -> tuple[tuple[int, Shape], ...]:
        """Where each variable starts among the system's values, and its shape."""
        domains = self.model.signature.variable_domains
        return tuple((self.system.starts[name], domains[name].shape) for name in names)


def chosen_outputs(signature: Signature, outputs: Iterable[str] | None) -> tuple[str, ...]:
    """The ids of the variables to keep, in the model's order."""
    domains = signature.variable_domains
    names = domains if outputs is None else [outputs] if isinstance(outputs, str) else outputs
    advice = "Exogenous values are always in the result's .exogenous."
    chosen = {signature.resolve(name, domains, "Cannot output", "variables", advice) for name in names}
    return tuple(name for name in domains if name in chosen)


def _eps(value: Any) -> float:
    dtype = getattr(value, "dtype", np.dtype(float))
    return EPS if dtype == np.float64 or not jnp.issubdtype(dtype, jnp.floating) else float(jnp.finfo(dtype).eps)


def _broadcast(batches: Mapping[str, Shape]) -> Shape:
    examples = {shape: name for name, shape in batches.items() if shape}
    try:
        return np.broadcast_shapes(*examples)
    except ValueError:
        described = listing(f"{name!r} has {shape}" for shape, name in examples.items())
        raise ValueError(
            f"The batch shapes do not match: {described}. Give them equal lengths to pair their values, or separate "
            "axes, as in a[:, None] and b[None, :], for every combination."
        ) from None
