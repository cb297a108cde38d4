"""`simulate`."""

import dataclasses
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np

from jgscm.engine.course.integrator import Integrator
from jgscm.engine.course.leg import Accuracy
from jgscm.engine.course.readouts import Readouts
from jgscm.engine.draws import checked_count, checked_key
from jgscm.engine.eager import as_jax, solve_eagerly
from jgscm.engine.inputs import Inputs, chosen_outputs, fingerprint
from jgscm.engine.options import Options
from jgscm.engine.resources import cores, sharing_cores
from jgscm.engine.results import Solution, Trajectories
from jgscm.engine.rows import Columns
from jgscm.engine.sharding import Share, call_sharded
from jgscm.engine.stage import built_once, is_native
from jgscm.model.base import initial_name, push_name
from jgscm.model.ode import ODE
from jgscm.model.values import Assignments, Unchecked, is_random, is_traced
from jgscm.numerics.wide import call_wide

if TYPE_CHECKING:
    import diffrax

_DEFAULTS = Options()


def simulate(
    ode: ODE,
    times: Any,
    exogenous: Assignments | None = None,
    *,
    key: Any = None,
    n: int | None = None,
    start: Solution | None = None,
    outputs: Iterable[str] | None = None,
    readouts: bool = False,
    solver: "diffrax.AbstractSolver | None" = None,
    rtol: float = 1e-8,
    options: Options = _DEFAULTS,
) -> Trajectories:
    """The trajectories from t = 0. It works under `jax.jit`, `jax.vmap` and JAX's derivatives.

    A draw is `SOLVED` if it reaches the last time, `DIVERGES` if it blows up first, and `UNDECIDED` if it needs more
    than `options.max_steps`. A value at the time of an event is the one after it.

    Args:
        ode: An ODE.
        times: The times to report, in increasing order.
        exogenous: Values in place of the model's own. Extra leading axes broadcast to a batch, with those of doses.
        key, n: Draws the random exogenous values and doses `n` times, as `sample` does.
        start: Starts each draw where a solution settled, with the exogenous values that were drawn for it or passed
            to `solve`. A draw that did not settle is `INVALID`.
        outputs: The variables to keep. The default is all.
        readouts: Whether to find each variable's `.peak`, `.peak_time` and `.area` up to the last time. They are
            exact between the reported times too, so one time is enough.
        solver: Any diffrax solver, to run in diffrax's loop in place of the library's own. One without an error
            estimate takes `options.max_steps` equal steps.
        rtol: The relative error allowed in a step. Below a millionth of a variable's largest size it is absolute.
        options: The most steps for one draw, and the compiler.
    """
    if not isinstance(ode, ODE):
        raise TypeError(f"`simulate` takes an ODE, but got {ode!r}. Constraints have no trajectory: use jgscm.solve.")
    if not 0 < rtol < 1:
        raise ValueError(f"`rtol` must lie between 0 and 1, but is {rtol}.")
    if (key is None) != (n is None) or (start is not None and key is not None):
        raise ValueError("Give `key` and `n` together, or else `start`, whose draws are then used.")
    times, ode = _checked_times(times), ode if start is None else _continuing(ode, start, exogenous)
    inputs = Inputs(ode, exogenous, "simulate", *(() if n is None else (checked_key(key), checked_count(n))))
    names = chosen_outputs(ode.signature, outputs)
    spans = [(start, math.prod(shape)) for start, shape in inputs.columns(names)]
    kept = tuple(start + i for start, size in spans for i in range(size))
    accuracy = Accuracy(float(rtol), options.max_steps, bool(readouts))
    integrator = Integrator(inputs.system, accuracy, is_native(options), kept, solver)
    shapes = [(*ode.shape(name), len(times)) for name in names]
    shapes += [ode.shape(name) for name in names] * len(Readouts._fields) * accuracy.readouts
    columns = tuple(zip(np.cumsum([0, *map(math.prod, shapes)]).tolist(), shapes, strict=False))
    inputs.check_room(columns)
    course = _Course(integrator, times)
    if inputs.is_traced or is_traced(times):

        def run(share: Share, arrays: list[Any]) -> list[jax.Array]:
            return call_wide(_Follow(share, integrator, columns), *arrays)

        status, *arrays = call_sharded(run, inputs, course, options.devices, times)
        drawn = dict(zip(inputs.layout.drawn, arrays[len(columns) :], strict=True))
    else:
        with jax.core.eval_context():
            arrays, status, _, drawn = solve_eagerly(inputs, course, columns, options.devices)
            arrays, status = as_jax((arrays, status), inputs.batch)
    groups = [dict(zip(names, arrays[i * len(names) :], strict=False)) for i in range(4 if readouts else 1)]
    return Trajectories.of(
        status, groups[0], inputs.exogenous(drawn), ode.signature, jnp.asarray(times, float), groups[1:]
    )


def _checked_times(times: Any) -> Any:
    traced = any(map(is_traced, jax.tree.leaves(times)))
    array = jnp.atleast_1d(jnp.asarray(times, float)) if traced else np.atleast_1d(np.asarray(times, float))
    if array.ndim != 1 or not array.size:
        raise ValueError(f"`times` must be a list of one or more times, but has shape {array.shape}.")
    if not traced and not (np.isfinite(array).all() and (np.diff(array, prepend=0) >= 0).all()):
        raise ValueError("`times` must be finite, at least 0 and in increasing order.")
    return array


def _continuing(ode: ODE, start: Solution, exogenous: Assignments | None) -> ODE:
    if not isinstance(start, Solution):
        raise TypeError(f"`start` must be what jgscm.solve or jgscm.sample returned, but is {start!r}.")
    states = [name for name in ode.states if push_name(name) not in ode.exogenous]
    if missing := [name for name in states if name not in start.values]:
        raise ValueError(f"`start` has no value for {missing[0]!r}. Solve without `outputs`, or include it.")
    if clashing := [name for name in states if initial_name(name) in (exogenous or ())]:
        raise ValueError(f"`start` sets the initial value of {clashing[0]!r}. To change it, simulate ode.push(...).")
    # A value that has been changed since the solve is an intervention, and stands.
    carried = [n for n, value in ode.exogenous.items() if is_random(value) or (n, fingerprint(value)) in start.passed]
    ode = ode.with_exogenous({name: Unchecked(start.exogenous[name]) for name in carried if name in start.exogenous})
    return ode.push({name: Unchecked(start.values[name]) for name in states})


@dataclasses.dataclass(frozen=True)
class _Follow:
    share: Share
    integrator: Integrator
    columns: Columns

    def __call__(self, *arrays: Any) -> list[jax.Array]:
        pieces, shared, drawn, times = self.share.opened(arrays)
        numbers, status = self.integrator(pieces, shared, times)
        return self.share.closed(status, numbers, self.columns, drawn)


class _Course:
    """A `RowSolver` whose results are trajectories."""

    def __init__(self, integrator: Integrator, times: Any) -> None:
        self._integrator, self._times, self.rounding = integrator, times, integrator.rounding
        room = 2**22 if jax.default_backend() == "cpu" else 2**26
        self.chunk = max(1, min(integrator.most_rows, room // (len(times) * len(integrator.kept) + 1)))
        purpose = "results", integrator.accuracy, integrator.native, integrator.kept, integrator.solver
        function = built_once(integrator.system, purpose, lambda: lambda *arrays: _results(integrator, *arrays))
        self.in_xla = jax.tree_util.Partial(function, times)

    def on_host(self, rows: np.ndarray, shared: Any) -> np.ndarray:
        # Rows of NaN cost next to nothing, and keep the number of compiled sizes small.
        length = min(self.chunk, 1 if len(rows) == 1 else 32 if len(rows) <= 32 else self.chunk)
        padded = np.full((length, rows.shape[1]), np.nan)
        padded[: len(rows)] = rows
        with jax.enable_x64(True):
            return np.asarray(_run_alone(self.in_xla, padded, shared))[: len(rows)]


def _results(integrator: Integrator, times: jax.Array, rows: jax.Array, shared: Any) -> jax.Array:
    numbers, status = integrator([rows], shared, times)
    return jnp.concatenate([numbers, status[:, None], 0 * status[:, None]], axis=1)


@jax.jit
def _run_alone(function: Any, rows: jax.Array, shared: Any) -> jax.Array:
    with sharing_cores(cores()):
        return function(rows, shared)
