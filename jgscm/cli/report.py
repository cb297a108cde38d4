"""Delivering a result: the table, the picture and the summary."""

import dataclasses
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jgscm import plot
from jgscm.cli import summary
from jgscm.cli.computing import save_picture
from jgscm.cli.experiment import Experiment
from jgscm.cli.terminal import Exit, print_json, print_lines
from jgscm.data.destination import replacing
from jgscm.engine.results import Solution
from jgscm.engine.status import Status
from jgscm.plot.words import display_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True)
class Report:
    experiment: Experiment
    result: Any
    """A `Solution` or `Trajectories`, or a `Summary`, which can only be printed."""

    def save(
        self, table: Path | None, picture: Path | None, step: Callable[[str], None], exogenous: Iterable[str] = ()
    ) -> None:
        if table:
            from jgscm.cli.table import write_table

            step("Writing the table")
            with replacing(table) as scratch:
                write_table(scratch, self.experiment, self.result, exogenous)
        if picture:
            step("Drawing")
            save_picture(self._figure(), picture)

    def print(self, describe: summary.Describe, as_json: bool, facts: dict[str, Any], heading: list[str]) -> Exit:
        """Prints the summary, after `facts` in JSON and after `heading` in text."""
        if as_json:
            print_json(facts | summary.document(self.experiment, self.result, describe))
        else:
            print_lines(heading + summary.text(self.experiment, self.result, describe))
        return Exit.OK if Status.SOLVED in self.result.counts() else Exit.NONE_SOLVED

    def _figure(self) -> "Figure":
        experiment, result = self.experiment, self.result
        swept = [(name, x) for (_, name), x in experiment.changes.items() if np.ptp(x)]
        if isinstance(result, Solution) and len(swept) == 1:
            name, doses = swept[0]
            return plot.dose_response(result, doses, label=display_names(experiment.model.signature).get(name, name))
        draw: Any = plot.equilibria if isinstance(result, Solution) else plot.trajectories
        labels = experiment.labels()
        return draw(result, rows=labels) if experiment.count > 1 else draw({labels[0]: result})
