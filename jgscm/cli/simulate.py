"""`jgscm simulate`."""

import math
from typing import Annotated

from typer import Option

import jgscm
from jgscm.cli import options
from jgscm.cli.computing import computing

_POINTS = 201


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
    only: options.Only = None,
    output: options.Output = None,
    plot: options.Plot = None,
    as_json: options.Json = False,
    max_steps: options.MaxSteps = 100_000,
) -> int:
    """Follow a model through time.

    \b
    Example:
      jgscm simulate model.xml --until 100 --do S=1,2 --plot course.png
    """
    if (until is None) == (times is None):
        raise ValueError("Give either --until, as in --until 100, or --times, as in --times 0,1,10.")
    if until is not None and not 0 < until < math.inf:
        raise ValueError(f"--until must be a positive, finite time, but is {until:g}.")
    with computing(model, output, plot) as step:
        from jgscm.cli import summary
        from jgscm.cli.experiment import Experiment, numbers
        from jgscm.cli.report import Report

        grid = numbers(f"0:{until}:{_POINTS}" if times is None else times, f"--times {times!r}")
        experiment = Experiment.read(model, do, set_)
        step("Integrating")
        result = jgscm.simulate(
            experiment.model, grid, outputs=experiment.names(only), options=jgscm.Options(max_steps)
        )
        report = Report(experiment, result)
        report.save(output, plot, step)
    if as_json:
        return report.print(summary.series, as_json, {"times": grid.tolist()}, [])
    return report.print(summary.course, as_json, {}, [f"From t = {grid[0]:g} to {grid[-1]:g}"])
