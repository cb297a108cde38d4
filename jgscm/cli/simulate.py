"""`jgscm simulate`."""

import functools
import math
from typing import Annotated, Any

from typer import Option

import jgscm
from jgscm.cli import options
from jgscm.cli.computing import computing
from jgscm.cli.terminal import tell
from jgscm.cli.variation import Variation

_POINTS = 201
_DRAWS = 100
_N = f"The number of draws for each dose. The default is {_DRAWS} with --vary."
_SETTLED = "Start where the model settles without --do, and apply the doses at t = 0."
_READOUTS = "Also find each variable's peak, the time of that peak, and the area under its curve."


def simulate(
    model: options.ModelFile,
    until: Annotated[
        float | None, Option("--until", metavar="TIME", help=f"Report {_POINTS} even times from 0 to this one.")
    ] = None,
    times: Annotated[
        str | None, Option("--times", metavar="TIMES", help="Report these times: 0,1,10 or START:STOP:COUNT.")
    ] = None,
    do: options.Do = None,
    set_: options.Set = None,
    n: Annotated[int | None, Option("-n", "--draws", min=1, max=2**32, help=_N)] = None,
    vary: options.Vary = None,
    vary_only: options.VaryOnly = None,
    seed: options.Seed = 0,
    from_equilibrium: Annotated[bool, Option("--from-equilibrium", help=_SETTLED)] = False,
    readouts: Annotated[bool, Option("--readouts", help=_READOUTS)] = False,
    only: options.Only = None,
    output: options.Output = None,
    exogenous: options.Exogenous = False,
    plot: options.Plot = None,
    as_json: options.Json = False,
    max_steps: options.MaxSteps = 100_000,
) -> int:
    """Follow a model through time.

    \b
    Example:
      jgscm simulate model.xml --until 100 --do S=1,2 --plot course.png
      jgscm simulate model.xml --until 100 --do S=2 --from-equilibrium --vary 0.2 -n 1000 --readouts
    """
    if (until is None) == (times is None):
        raise ValueError("Give either --until, as in --until 100, or --times, as in --times 0,1,10.")
    if until is not None and not 0 < until < math.inf:
        raise ValueError(f"--until must be a positive, finite time, but is {until:g}.")
    variation, is_drawn = Variation(n or _DRAWS, seed, vary, vary_only), n is not None or vary is not None
    variation.check(exogenous, output)
    with computing(model, output, plot) as step:
        from jgscm.cli import summary
        from jgscm.cli.experiment import Experiment, numbers
        from jgscm.cli.report import Report
        from jgscm.plot.words import verdicts

        grid = numbers(f"0:{until}:{_POINTS}" if times is None else times, f"--times {times!r}")
        experiment = Experiment.read(model, do, set_)
        experiment, effort = variation.applied(experiment) if is_drawn else experiment, jgscm.Options(max_steps)
        ode, outputs = experiment.model, experiment.names(only)
        draws: Any = {"key": seed, "n": variation.n} if is_drawn else {}
        if from_equilibrium:
            step("Finding the equilibrium")
            start = (jgscm.sample if is_drawn else jgscm.solve)(experiment.untreated, **draws, options=effort)
            if unsettled := {status.name: count for status, count in start.counts().items() if status.name != "SOLVED"}:
                tell(f"Draws with no equilibrium to start from are INVALID: {verdicts(unsettled)}.")
            ode, draws = experiment.with_axis_for_draws() if is_drawn else ode, {"start": start}
        step("Integrating")
        report = Report(
            experiment, jgscm.simulate(ode, grid, **draws, outputs=outputs, readouts=readouts, options=effort)
        )
        report.save(output, plot, step, experiment.random if exogenous else ())
    facts = {"times": grid.tolist()} | (variation.facts(experiment) if is_drawn else {})
    span = f"From t = {grid[0]:g} to {grid[-1]:g}" + ", starting at equilibrium" * from_equilibrium
    span += ("; statistics at the last time" + ", and median readouts" * readouts) * is_drawn
    describe = functools.partial(summary.courses if is_drawn else summary.course, whole=as_json)
    return report.print(describe, as_json, facts, [*variation.heading(experiment), span])
