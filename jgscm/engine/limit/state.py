"""What is known of one trajectory so far."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgscm.engine.course.steps import SMALL, Stepper
from jgscm.engine.status import Status
from jgscm.numerics.control import choose
from jgscm.structure.dynamics import Dynamics, Given

Array = jax.Array

RUNNING, AGAIN = -1.0, -2.0
"""The statuses of a draw that has no verdict yet, and of one that must start over."""
DOUBTFUL = 0.05
"""A relative error that could have changed where the trajectory goes."""
FINEST = 3
"""A trajectory is first followed roughly, and again at a finer level whenever its errors might matter."""
CONFIRMING = 0.5
"""The level at which a rough limit on a continuum is checked, if its errors seem almost small enough."""

# For each level: a step's relative error, and the share of its typical size below which a variable's is absolute.
_TOLERANCES = {0: (1e-3, 1e-6), CONFIRMING: (2e-5, 1e-6), 1: (5e-7, 1e-6), 2: (1e-8, 1e-9), FINEST: (1e-11, 1e-16)}


class Calm(NamedTuple):
    """The state, the time and the switches when the state last moved."""

    x: Array
    time: Array
    switches: Array


class Path(NamedTuple):
    """What each step changes.

    Attributes:
        velocity: The last step's change per unit of time.
        error, worst_error: An estimate of the accumulated error of `x`, and its largest size so far.
        peak: The largest size of each variable so far.
        pace: How far the state would move, relative to its size, in as much time again as has passed.
        doubt: The largest relative error so far.
        early_doubt: The same, while no variable had grown far beyond the initial values.
        resting: Whether the state looks close to a point of rest.
        escaping: Whether some variable has grown so far that the next steps may fail.
        rejections: How many steps failed in the present window.
        agenda, calm: An `Agenda` if there are events, and a `Calm` if there are events or explicit time.
        epoch: When the state or the rates last jumped.
        wiped: Which variables an event has set to zero, and have stayed there.
        trough, regrown: The least depth so far of each variable's breeding group, and whether one has come back.
    """

    x: Array
    time: Array
    step: Array
    steps: Array
    velocity: Array
    error: Array
    worst_error: Array
    peak: Array
    pace: Array
    doubt: Array
    early_doubt: Array
    rejected: Array
    resting: Array
    escaping: Array
    rejections: Array
    agenda: Any = None
    calm: Any = None
    epoch: Any = 0.0
    wiped: Any = False
    trough: Any = None
    regrown: Any = False


class Swings(NamedTuple):
    """Each variable's extremes and changes of direction in the present window of steps."""

    high: Array
    low: Array
    turns: Array


class Windows(NamedTuple):
    """The extremes in the last window, the step counts between which the present one runs, and when it opened."""

    high: Array
    low: Array
    opened: Array
    closes: Array
    time: Array


class Course(NamedTuple):
    """What changes only between rounds of steps.

    Attributes:
        rough_limit: Where the first attempt ended, when this one is `CONFIRMING`.
        typical: A size for each variable, until it has grown larger.
        noise: How much of each variable is rounding error.
        next_look: The time before which no rest is examined.
        looked_pace: The pace when a rest was last examined in vain.
        saddle, longest_step: An unstable point that was met, and a step short enough to leave it.
        frozen: Variables that are not followed: they are held, have no limit, or are fed by one that has none.
        lost: The frozen variables whose value is unknown.
        verdict: What the draw is if the other variables settle.
        spent: The steps taken at earlier levels.
        next_review: The count of steps at which the trajectory is reviewed, if it does not rest or escape before.
        reviewed: The time of the last review.
        is_deep: Whether breeding groups are followed as they sink. That is dear, and is dropped if none came back.
    """

    level: Array
    rough_limit: Array
    typical: Array
    noise: Array
    next_look: Array
    looked_pace: Array
    saddle: Array
    longest_step: Array
    frozen: Array
    lost: Array
    verdict: Array
    spent: Array
    first_step: Array
    next_review: Array
    reviewed: Array
    is_deep: Array


class State(NamedTuple):
    given: Given
    initial: Array
    path: Path
    swings: Swings
    windows: Windows
    course: Course
    status: Array
    traits: Array
    waited: Array
    """For how many steps of other draws it has stood still, so that one review can serve them all."""

    @property
    def sizes(self) -> Array:
        return jnp.maximum(self.path.peak, self.course.typical)

    @property
    def yardstick(self) -> Array:
        """What a change in each variable is measured against."""
        return abs(self.path.x) + SMALL * self.sizes

    @property
    def age(self) -> Array:
        return jnp.maximum(self.path.time, 100 * self.course.first_step)

    @property
    def moved(self) -> Array:
        return ((self.path.peak > abs(self.initial)) | (self.path.x != self.initial)) & ~(
            self.course.frozen | self.path.wiped
        )

    @property
    def largest_initial(self) -> Array:
        largest = jnp.max(abs(self.initial))
        return jnp.where(largest > 0, largest, 1.0)

    @property
    def tolerances(self) -> tuple[Array, Array]:
        """The relative error allowed in a step, and the share of its size below which a variable is negligible."""
        found: Any = _TOLERANCES[0]
        for level, pair in _TOLERANCES.items():
            found = choose(self.course.level == level, pair, found)
        return found

    def stepper(self, dynamics: Dynamics) -> Stepper:
        return Stepper(dynamics, self.given, self.path.peak, self.course.frozen)

    def with_path(self, **changes: Array) -> "State":
        return self._replace(path=self.path._replace(**changes))

    def with_course(self, **changes: Array) -> "State":
        return self._replace(course=self.course._replace(**changes))

    def finer(self) -> "State":
        level = jnp.minimum(jnp.floor(self.course.level) + 1, FINEST)
        return self.with_course(level=level).ended(number(AGAIN))

    def ended(self, status: Status | Array) -> "State":
        return self._replace(status=number(status))


def number(value: float | Array) -> Array:
    return jnp.asarray(value, float)


def scattered(size: int) -> np.ndarray:
    """A fixed vector in general position, which has a share of every mode."""
    generator = np.random.default_rng(size)
    return generator.uniform(0.5, 1.0, size) * generator.choice([-1.0, 1.0], size)
