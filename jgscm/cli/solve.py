"""`jgscm solve`."""

import jgscm
from jgscm.cli import options
from jgscm.cli.computing import computing


def solve(
    model: options.ModelFile,
    do: options.Do = None,
    set_: options.Set = None,
    only: options.Only = None,
    output: options.Output = None,
    plot: options.Plot = None,
    as_json: options.Json = False,
    max_steps: options.MaxSteps = 100_000,
) -> int:
    """Find where a model settles.

    \b
    Example:
      jgscm solve model.xml --do S=0.5,1,2 --set k1=3 -o response.csv
    """
    with computing(model, output, plot) as step:
        from jgscm.cli import summary
        from jgscm.cli.experiment import Experiment
        from jgscm.cli.report import Report

        experiment = Experiment.read(model, do, set_)
        step("Solving")
        solution = jgscm.solve(experiment.model, outputs=experiment.names(only), options=jgscm.Options(max_steps))
        report = Report(experiment, solution)
        report.save(output, plot, step)
    return report.print(summary.value, as_json, {}, [])
