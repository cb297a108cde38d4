"""The random draws that a command line asks for."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jgscm.cli.terminal import tell

if TYPE_CHECKING:
    from jgscm.cli.experiment import Experiment


@dataclasses.dataclass(frozen=True)
class Variation:
    n: int
    seed: int
    spread: float | None
    names: list[str] | None

    def check(self, exogenous: bool, output: Path | None) -> None:
        if self.names and self.spread is None:
            raise ValueError("--vary-only needs a spread. Add one, as in --vary 0.2.")
        if exogenous and not output:
            raise ValueError("--exogenous adds columns to the output file. Name one, as in -o draws.parquet.")

    def applied(self, experiment: "Experiment") -> "Experiment":
        if self.spread is not None:
            experiment = experiment.varied(self.spread, self.names)
        if not experiment.random:
            advice = "--vary leaves zeros as they are." if self.spread else "Add --vary 0.2."
            tell(f"Nothing is random, so all draws are the same. {advice}")
        return experiment

    def facts(self, experiment: "Experiment") -> dict[str, Any]:
        return {"draws": self.n, "seed": self.seed, "spread": self.spread, "varied": experiment.random}

    def heading(self, experiment: "Experiment") -> list[str]:
        from jgscm.model.names import listing
        from jgscm.plot.words import display_names

        shown = display_names(experiment.model.signature)
        names = listing(shown.get(name, name) for name in experiment.random)
        return [f"Varied with spread {self.spread:g} and seed {self.seed}: {names}"] if experiment.random else []
