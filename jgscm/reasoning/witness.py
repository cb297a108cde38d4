"""Theorem 1 as a test: a search for equilibria that no SCM can have.

The solutions of an SCM under do(I) are the points that satisfy the equations outside I. So a solution stays one when
a variable is held at the value that it has anyway; a point that satisfies every free variable's equation is a solution;
and with all variables held there is always a solution.
"""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, Literal

import jax
import numpy as np

from jgscm.engine.status import Status
from jgscm.engine.verbs import solve
from jgscm.model.domain import Domain
from jgscm.model.inputs import inputs_of, unbatched, with_inputs
from jgscm.model.values import Assignments, checked_whole, is_random
from jgscm.reasoning.derivation import as_constraints
from jgscm.reasoning.draws import drawn, one_draw
from jgscm.reasoning.writing import point_text

Point = dict[str, Any]

_DIFFERENT = 1e-3  # a relative gap that rounding a dose to single precision does not explain


@dataclasses.dataclass(frozen=True, repr=False)
class Witness:
    """Two experiments at the same exogenous values whose results no SCM can reconcile.

    Attributes:
        kind: `"moved"`: `point` is a solution under `base`, but not under `doses`, which agree with it.
            `"missed"`: `point` satisfies each free variable's equation, but is not the one solution under `doses`.
            `"forbidden"`: `doses` hold every variable, yet there is no solution.
        found: The one solution under `doses`, or None if there is none.
    """

    kind: Literal["moved", "missed", "forbidden"]
    base: Point
    point: Point
    doses: Point
    found: Point | None
    exogenous: Point

    def __repr__(self) -> str:
        base, point, doses = (point_text(own) if own else "" for own in (self.base, self.point, self.doses))
        result = "there is no solution" if self.found is None else f"the only solution is ({point_text(self.found)})"
        premise = {
            "moved": f"({point}) is a solution under do({base}), and an SCM would keep it",
            "missed": f"({point}) satisfies the equation of each free variable, so an SCM would have it as a solution",
            "forbidden": "an SCM has a solution whenever all its variables are held",
        }[self.kind]
        return f"No SCM has these equilibria: {premise}. But under do({doses}) {result}."


def scm_witness(
    model: Any, exogenous: Assignments | None = None, *, key: Any = 0, most_targets: int = 40
) -> Witness | None:
    """Searches for proof that no SCM has this model's solutions under all interventions. None proves nothing.

    Args:
        model: A GSCM, an SCM or an ODE. Its own interventions stay in force.
        exogenous: Values in place of the model's own.
        key: Draws the exogenous values that are random.
        most_targets: How many targets to try. Each may need a compilation.

    Example:
        >>> from jgscm import paper
        >>> list(scm_witness(paper.enzyme()).doses)
        ['C']
    """
    model = as_constraints(model, "scm_witness")
    model = model if exogenous is None else model.with_exogenous(exogenous)
    if any(map(is_random, inputs_of(unbatched(model, "scm_witness")).values())):
        model = one_draw(with_inputs(model, drawn(model, key, 1)), (0,))
    with jax.enable_x64(True):
        search = _Search(model, checked_whole("most_targets", most_targets))
        return next(search.witnesses(), None)


class _Search:
    def __init__(self, model: Any, most_targets: int) -> None:
        self._model, self._most, self._tried = model, most_targets, set()
        self._free = [name for name in model.variables if name not in model.interventions]
        self._domains, self._generator = model.signature.variable_domains, np.random.default_rng(0)

    def witnesses(self) -> Iterator[Witness]:
        usual = self._solved({})[1] or {}
        elsewhere = {name: _near(usual.get(name), self._domains[name], self._generator) for name in self._free}
        for size in range(len(self._free)):
            for target in itertools.combinations(self._free, size):
                if len(self._tried) >= self._most:
                    return
                base = {name: elsewhere[name] for name in target}
                if point := self._solved(base)[1]:
                    yield from self._around(base, point, elsewhere)
            if not size and self._contradicts(elsewhere, elsewhere):
                yield self._witness("forbidden", {}, elsewhere, elsewhere)

    def _around(self, base: Point, point: Point, elsewhere: Point) -> Iterator[Witness]:
        others = [name for name in self._free if name not in base]
        for name in others:
            if self._contradicts(doses := base | {name: point[name]}, point):
                yield self._witness("moved", base, point, doses)
        for name in others:
            other = self._solved(base | {name: elsewhere[name]})[1]
            if other and _differ(other, point):
                # With all else held, the solutions are those of this variable's own equation.
                alone = self._solved({held: other[held] for held in self._free if held != name})[1]
                if alone and not _differ(alone, other, 1e-9):
                    yield self._witness("missed", base | {name: elsewhere[name]}, other, base)

    def _solved(self, doses: Point) -> tuple[Status, Point | None]:
        if len(self._tried) >= self._most and frozenset(doses) not in self._tried:
            return Status.UNDECIDED, None
        if not all(np.all(self._domains[name].contains(dose)) for name, dose in doses.items()):
            return Status.INVALID, None
        self._tried.add(frozenset(doses))
        solution = solve(self._model.do(doses))
        values = {name: np.asarray(value)[()] for name, value in solution.values.items()}
        return Status(int(solution.status)), values if solution.ok else None

    def _contradicts(self, doses: Point, point: Point) -> bool:
        """Doses in single precision are allowed their rounding error, so both ways must agree."""
        with np.errstate(over="ignore"):
            rounded = {name: np.float32(dose) for name, dose in doses.items()}
        outcomes = map(self._solved, (doses, rounded))
        return all(status == Status.NO_SOLUTION or (found and _differ(found, point)) for status, found in outcomes)

    def _witness(self, kind: Any, base: Point, point: Point, doses: Point) -> Witness:
        held, exogenous = dict(self._model.interventions), dict(self._model.exogenous)
        return Witness(kind, held | base, held | point, held | doses, self._solved(doses)[1], exogenous)


def _differ(a: Point, b: Point, share: float = _DIFFERENT) -> bool:
    first, second = (np.concatenate([np.ravel(point[name]) for name in b]) for point in (a, b))
    sizes = np.maximum(abs(first), abs(second))
    allowed = share * np.maximum(sizes, 1e-2 * sizes.max() * (first * second == 0)) + 1e-12 * sizes.max()
    return bool((abs(first - second) > allowed).any())


def _near(value: Any, domain: Domain, generator: np.random.Generator) -> Any:
    """A dose in the domain, of the size of `value` if there is one, but not equal to it."""
    factor = generator.uniform(1.2, 1.6, domain.shape)
    if np.isfinite(domain.upper - domain.lower):
        return (domain.lower + (domain.upper - domain.lower) * (factor - 1))[()]
    end = domain.lower if np.isfinite(domain.lower) else domain.upper if np.isfinite(domain.upper) else 0.0
    offset = 0.0 if value is None else value - end
    return (end + factor * np.where(offset != 0, offset, -1.0 if np.isfinite(domain.upper) else 1.0))[()]
