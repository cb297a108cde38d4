"""Points of rest: all that can be found, and whether each is stable."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

from jgscm.engine.status import Status
from jgscm.engine.verbs import solve
from jgscm.model.base import Arrays
from jgscm.model.names import listing
from jgscm.model.ode import ODE
from jgscm.model.values import Assignments, checked_whole
from jgscm.numerics.calculus import linearised, magnitudes
from jgscm.reasoning.census import are_same, roots_of
from jgscm.reasoning.convergence import moving_laws, slopes_of
from jgscm.reasoning.derivation import Derived, as_constraints
from jgscm.reasoning.draws import single
from jgscm.reasoning.marginalization import Marginal
from jgscm.reasoning.motion import Flow, checked_ode, flow_of
from jgscm.reasoning.relations import Theory
from jgscm.reasoning.symbols import evaluated, numbers_of
from jgscm.reasoning.writing import point_text
from jgscm.structure.system import split

_AT_REST = 1e-5  # a rate's share of its terms, which allows for a point given in single precision


@dataclasses.dataclass(frozen=True, repr=False)
class Equilibrium:
    """
    Attributes:
        eigenvalues: Those of an ODE's Jacobian within its linear conservation laws, greatest real part first.
        reached: Whether it is the limit from the ODE's initial values.
        isolated: False if it stands for a continuum, and None if that was not examined.
    """

    values: dict[str, Any]
    eigenvalues: np.ndarray | None = None
    reached: bool | None = None
    isolated: bool | None = None

    @property
    def kind(self) -> Literal["stable", "unstable", "neutral"] | None:
        """The verdict of the linearisation. It leaves a `"neutral"` point open, such as a centre."""
        if self.eigenvalues is None:
            return None
        sizes, growth = abs(self.eigenvalues), np.real(self.eigenvalues)
        noise = 1e-9 * sizes + 1e-14 * np.max(sizes, initial=0.0)
        return "unstable" if (growth > noise).any() else "stable" if (growth < -noise).all() else "neutral"

    @property
    def stable(self) -> bool:
        return self.kind == "stable"

    def __repr__(self) -> str:
        traits = [self.kind, "reached" if self.reached else None, "on a continuum" if self.isolated is False else None]
        if self.eigenvalues is not None and len(self.eigenvalues):
            growth, turning = self.eigenvalues[0].real, abs(self.eigenvalues[0].imag)
            traits.append(f"leading eigenvalue {growth:.4g}" + f" ± {turning:.4g}i" * bool(turning))
        return f"Equilibrium({'; '.join(filter(None, [point_text(self.values), ', '.join(filter(None, traits))]))})"


def stability(model: Any, exogenous: Assignments | None = None, *, at: Mapping[str, Any] | None = None) -> Equilibrium:
    """The eigenvalues at an ODE's limit, or at another point of rest.

    Args:
        model: An ODE or a model derived from one, with numbers for its exogenous values.
        exogenous: Values in place of the model's own.
        at: The value of each variable that follows a rate.

    Raises:
        ValueError: If there is no limit, or the rates are not zero `at` the point.

    Example:
        >>> stability(ODE(lambda v: {"x": 2 - 4 * v.x}, initial={"x": 0.0})).eigenvalues.real.tolist()
        [-4.0]
    """
    ode = single(checked_ode(model, "stability"), exogenous, "stability")
    with jax.enable_x64(True):
        status, limit = _limit(ode)
        if at is None and limit is None:
            raise ValueError(
                f"The ODE has no limit ({status.name}). Give a point with `at`, or list them with `equilibria`."
            )
        point = (limit or {}) if at is None else {ode.signature.aliases.get(name, name): x for name, x in at.items()}
        if missing := [name for name in ode.states if name not in point]:
            raise ValueError(f"`at` gives no value for {listing(missing)}.")
        state = {name: np.broadcast_to(np.asarray(point[name], float), ode.shape(name)) for name in ode.states}
        values = _completed(ode, state)
        return Equilibrium(values, _eigenvalues(ode, values, must_rest=at is not None), _is_limit(values, limit))


def equilibria(model: Any, exogenous: Assignments | None = None, *, starts: int = 256) -> list[Equilibrium]:
    """The solutions of a GSCM or an SCM, or the points of rest of an ODE that share the totals of its initial values.

    They are found by descents from many starts, so the list may be incomplete. It holds the isolated ones in the
    order of their values, and then one point of a continuum if there is any.

    Example:
        >>> switch = ODE(lambda v: {"x": -(v.x - 1) * (v.x - 2) * (v.x - 3)}, initial={"x": 2.1})
        >>> [(round(float(e.values["x"]), 6), e.kind, e.reached) for e in equilibria(switch)]
        [(1.0, 'stable', False), (2.0, 'unstable', False), (3.0, 'stable', True)]
    """
    starts = checked_whole("starts", starts, 8)
    model = single(as_constraints(model, "equilibria"), exogenous, "equilibria")
    if isinstance(model, Marginal):
        whole = equilibria(model.source, starts=starts)
        return [dataclasses.replace(e, values={name: e.values[name] for name in model.variables}) for e in whole]
    with jax.enable_x64(True):
        if not isinstance(model, Derived):
            return [Equilibrium(root.values, isolated=root.isolated) for root in roots_of(model, starts, [])]
        ode, target = checked_ode(model, "equilibria"), frozenset(model.interventions)
        theory, limit = model.theory([target]), _limit(ode)[1]
        linear = Theory(theory.symbols, tuple(r for r in theory.active(target) if not r.guarded))
        plain = model.gscm_of(linear, [name for name in ode.states if ode.signature.variable_domains[name].lower >= 0])
        hints = [*([limit] if limit else []), _completed(ode, ode.initial_state(dict(ode.exogenous)))]
        return [
            Equilibrium(root.values, _eigenvalues(ode, root.values), _is_limit(root.values, limit), root.isolated)
            for root in roots_of(plain, starts, hints)
        ]


def _limit(ode: ODE) -> tuple[Status, dict[str, Any] | None]:
    solution = solve(ode)
    values = {name: np.asarray(x)[()] for name, x in solution.values.items()}
    return Status(int(solution.status)), values if solution.ok else None


def _completed(ode: ODE, state: Arrays) -> dict[str, Any]:
    doses = {name: np.broadcast_to(dose, ode.shape(name)) for name, dose in ode.interventions.items()}
    return {name: np.asarray(x, float)[()] for name, x in ode.values({**state, **doses}, dict(ode.exogenous)).items()}


def _is_limit(values: Arrays, limit: Arrays | None) -> bool:
    if limit is None:
        return False
    first, second = (np.concatenate([np.ravel(point[name]) for name in limit]) for point in (values, limit))
    return bool(are_same(first, second, 1e3 * np.max(abs(second))))


def _eigenvalues(ode: ODE, values: Arrays, must_rest: bool = False) -> np.ndarray:
    flow = flow_of(ode)
    number, moving = numbers_of(flow.symbols, ode, values), list(flow.rates)
    rates, terms, slopes = _linearised(ode, flow, values)
    restless = [flow.symbols.label(x) for x, ok in zip(moving, abs(rates) <= _AT_REST * terms, strict=True) if not ok]
    if must_rest and restless:
        raise ValueError(f"The point is not at rest: the rate of {listing(restless)} is not zero there.")
    zero = flow.symbols.graph.zero
    if laws := moving_laws(flow):
        weights = np.reshape(evaluated([law.get(x, zero) for law in laws for x in moving], number), (len(laws), -1))
        order = scipy.linalg.qr(weights / abs(weights).max(1, keepdims=True), mode="r", pivoting=True)[-1]
        gone, kept = order[: len(laws)], order[len(laws) :]
        changes = -np.linalg.solve(weights[:, gone], weights[:, kept])
        slopes = slopes[np.ix_(kept, kept)] + slopes[np.ix_(kept, gone)] @ changes
    if not np.isfinite(slopes).all():
        return np.full(len(slopes), np.nan, complex)
    return np.sort(np.linalg.eigvals(slopes).astype(complex))[::-1]


def _linearised(ode: ODE, flow: Flow, values: Arrays) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rates of the elements that move, the size of their terms, and their Jacobian."""
    symbols, nodes, size = flow.symbols, list(flow.rates.values()), len(flow.rates)
    if not any(node.opaque for node in nodes):
        slopes, places, matrix = slopes_of(flow), {x: at for at, x in enumerate(flow.rates)}, np.zeros((size, size))
        entries = {(places[x], places[y]): slope for x, row in slopes.items() for y, slope in row.items()}
        flat = np.array(evaluated([*nodes, *magnitudes(nodes), *entries.values()], numbers_of(symbols, ode, values)))
        matrix[tuple(np.array(list(entries), int).reshape(-1, 2).T)] = flat[2 * size :]
        return flat[:size], flat[size : 2 * size], matrix
    states = ode.states

    def rates(x: jax.Array) -> jax.Array:
        known = dict(zip(states, split(x, list(map(ode.shape, states))), strict=True))
        known |= {name: values[name] for name in ode.interventions}
        return jnp.concatenate([jnp.ravel(rate) for rate in ode.rates(known, dict(ode.exogenous)).values()])

    moves = np.array([x in flow.rates for name in states for x in symbols.nodes[name]])
    value, terms, matrix = map(
        np.asarray, linearised(rates, jnp.concatenate([jnp.ravel(values[name]) for name in states]))
    )
    return value[moves], terms[moves], matrix[np.ix_(moves, moves)]
