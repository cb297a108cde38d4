"""`jgscm explain`."""

import jgscm
from jgscm.cli import options
from jgscm.cli.computing import computing, save_picture
from jgscm.cli.terminal import print_json, print_lines


def explain(
    model: options.ModelFile,
    do: options.Do = None,
    set_: options.Set = None,
    plot: options.Plot = None,
    as_json: options.Json = False,
) -> None:
    """Say which constraints hold under an intervention, and why the model settles or does not.

    With lists of values, it explains the first setting that has no equilibrium, or else the first.
    The picture shows the causal ordering.

    \b
    Example:
      jgscm explain model.xml --do C=0.5
    """
    with computing(model, None, plot) as step:
        from jgscm.cli.experiment import Experiment

        experiment = Experiment.read(model, do, set_)
        step("Explaining")
        explanation = jgscm.explain(experiment.model)
    (at,) = explanation.draw or (0,)
    if as_json:
        print_json(explanation.to_dict() | {option: experiment.setting(at, option) for option in ("do", "set")})
    else:
        heading = [f"Setting: {experiment.labels(at + 1)[at]}", ""] if experiment.count > 1 else []
        print_lines(heading + str(explanation).splitlines())
    if plot:  # last, so that an ordering too large to draw is still explained
        save_picture(jgscm.plot.ordering(explanation.ordering), plot)
