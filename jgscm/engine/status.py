"""The verdict on a draw."""

import enum

STABLE, ON_CONTINUUM = 1, 2
"""The bits of a solution's traits."""


class Status(enum.IntEnum):
    """What became of a draw. A value is right or NaN, whatever the verdict.

    Attributes:
        SOLVED: Constraints: a solution in the domain, isolated, and no second one was found. ODE: the limit of this
            trajectory.
        NOT_UNIQUE: Several solutions, or a continuum.
        NO_SOLUTION: The active constraints contradict each other or the domain, or an ODE settles outside its domain.
        DIVERGES: Some variable grows without bound.
        OSCILLATES: Some variable keeps rising and falling.
        UNDECIDED: The budget ran out, or the outcome hangs on differences as small as rounding errors.
        INVALID: A traced or sampled input is NaN or outside its domain, or the rates are not finite at the start.
    """

    SOLVED = 0
    NOT_UNIQUE = 1
    NO_SOLUTION = 2
    DIVERGES = 3
    OSCILLATES = 4
    UNDECIDED = 5
    INVALID = 6
