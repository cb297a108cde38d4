"""`jgscm sample`."""

from typing import Annotated, Any

from typer import Option

import jgscm
from jgscm.cli import options
from jgscm.cli.computing import computing
from jgscm.cli.terminal import bar, tell
from jgscm.cli.variation import Variation

_MOST_HELD = 2**24  # numbers, beyond which the draws are streamed
_FEW_DRAWS = 2**12  # whose summary would be no smaller than they are


def sample(
    model: options.ModelFile,
    n: Annotated[int, Option("-n", "--draws", min=1, max=2**53, help="The number of draws for each dose.")] = 1000,
    vary: options.Vary = None,
    vary_only: options.VaryOnly = None,
    seed: options.Seed = 0,
    do: options.Do = None,
    set_: options.Set = None,
    only: options.Only = None,
    output: options.Output = None,
    exogenous: options.Exogenous = False,
    plot: options.Plot = None,
    as_json: options.Json = False,
    max_steps: options.MaxSteps = 100_000,
) -> int:
    """Find where a model settles, for many random draws.

    Many draws are streamed in little memory. If such a run with -o is interrupted, the same command resumes it.

    \b
    Example:
      jgscm sample model.xml --do S=1.5 --vary 0.2 -n 1000000 -o draws.parquet
    """
    variation = Variation(n, seed, vary, vary_only)
    variation.check(exogenous, output)
    with computing(model, output, plot) as step:
        from jgscm.cli import summary
        from jgscm.cli.experiment import Experiment
        from jgscm.cli.report import Report

        experiment = variation.applied(Experiment.read(model, do, set_))
        ode, columns = experiment.model, experiment.random if exogenous else []
        common: Any = {"outputs": experiment.names(only), "options": jgscm.Options(max_steps)}
        numbers = experiment.count * len(common["outputs"] or ode.variables) + len(experiment.random)
        held = min(n, max(_FEW_DRAWS, _MOST_HELD // max(numbers, 1)))
        step(f"Solving {experiment.count * n:,} draws")
        if held == n:
            report, describe = Report(experiment, jgscm.sample(ode, seed, n, **common)), summary.statistics
            report.save(output, plot, step, columns)
        else:
            streamed = common | {"progress": lambda done, total: step(bar(done, total))}
            if output:
                found = jgscm.write_draws(
                    ode, seed, n, output, exogenous=columns, labels=experiment.columns, **streamed
                )
            else:
                found = jgscm.summarize(ode, seed, n, **streamed)
            report, describe = Report(experiment, found), summary.streamed
            if plot:
                tell(f"The picture shows the first {held:,} draws.")
                Report(experiment, jgscm.sample(ode, seed, held, **common)).save(None, plot, step)
    return report.print(describe, as_json, variation.facts(experiment), variation.heading(experiment))
