"""`jgscm sample`."""

from typing import Annotated

from typer import Option

import jgscm
from jgscm.cli import options
from jgscm.cli.computing import computing
from jgscm.cli.terminal import tell

_VARY = "Multiply rates and initial amounts by exp(SPREAD * N(0, 1)). Volumes, exponents and zeros stay."


def sample(
    model: options.ModelFile,
    n: Annotated[int, Option("-n", "--draws", min=1, max=2**32, help="The number of draws for each dose.")] = 1000,
    vary: Annotated[float | None, Option("--vary", metavar="SPREAD", help=_VARY)] = None,
    vary_only: Annotated[
        list[str] | None, Option("--vary-only", metavar="NAMES", help="Vary just these, as in --vary-only k1,S.")
    ] = None,
    seed: Annotated[int, Option("--seed", min=0, max=2**32 - 1, help="The same seed gives the same draws.")] = 0,
    do: options.Do = None,
    set_: options.Set = None,
    only: options.Only = None,
    output: options.Output = None,
    exogenous: Annotated[bool, Option("--exogenous", help="Add the varied values to the output file.")] = False,
    plot: options.Plot = None,
    as_json: options.Json = False,
    max_steps: options.MaxSteps = 100_000,
) -> int:
    """Find where a model settles, for many random draws.

    \b
    Example:
      jgscm sample model.xml --do S=1.5 --vary 0.2 -n 1000000 -o draws.parquet
    """
    if vary_only and vary is None:
        raise ValueError("--vary-only needs a spread. Add one, as in --vary 0.2.")
    if exogenous and not output:
        raise ValueError("--exogenous adds columns to the output file. Name one, as in -o draws.parquet.")
    with computing(model, output, plot) as step:
        from jgscm.cli import summary
        from jgscm.cli.experiment import Experiment
        from jgscm.cli.report import Report
        from jgscm.model.names import listing
        from jgscm.model.values import is_random
        from jgscm.plot.words import display_names

        experiment = Experiment.read(model, do, set_)
        if vary is not None:
            experiment = experiment.varied(vary, vary_only)
        varied = [name for name, value in experiment.model.exogenous.items() if is_random(value)]
        if not varied:
            advice = "Add --vary 0.2, or use jgscm solve." if not vary else "--vary leaves zeros as they are."
            tell(f"Nothing is random, so all draws are the same. {advice}")
        step(f"Solving {experiment.count * n:,} draws")
        solution = jgscm.sample(
            experiment.model, seed, n, outputs=experiment.names(only), options=jgscm.Options(max_steps)
        )
        report = Report(experiment, solution)
        report.save(output, plot, step, varied if exogenous else ())
    shown = display_names(experiment.model.signature)
    names = listing(shown.get(name, name) for name in varied)
    heading = [f"Varied with spread {vary:g} and seed {seed}: {names}"] if varied else []
    facts = {"draws": n, "seed": seed, "spread": vary, "varied": varied}
    return report.print(summary.statistics, as_json, facts, heading)
