"""Simulated data sets with their true graphs, for trying and comparing methods."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from jgscm.data.settings import Dataset, Kind, Setting
from jgscm.discovery.checks import check_counts
from jgscm.gaussian.model import ColoredDAG
from jgscm.graph.base import Nodes
from jgscm.graph.dag import CPDAG, DAG

_NOISES = {
    "gaussian": lambda generator, rows: generator.normal(size=rows),
    "uniform": lambda generator, rows: generator.uniform(-(3**0.5), 3**0.5, rows),
    "laplace": lambda generator, rows: generator.laplace(0, 0.5**0.5, rows),
    "exponential": lambda generator, rows: generator.exponential(size=rows) - 1,
}
_SHIFT, _SCALE = 2.0, 1.5


@dataclasses.dataclass(frozen=True, eq=False)
class Simulation:
    """
    Attributes:
        data: A data frame, or with targets a list of `Setting`s of which the first is observational.
        dag: The graph that made it.
        cpdag: Its equivalence class under those targets, which is what most methods can find at best.
    """

    data: Any
    dag: DAG
    cpdag: CPDAG

    def __repr__(self) -> str:
        dataset = Dataset.of(self.data)
        settings = f" in {len(dataset.settings)} settings" * (len(dataset.settings) > 1)
        return f"Simulation of {dataset.rows:,} rows{settings}\n{self.dag!r}"


def linear_data(
    model: ColoredDAG,
    rows: int,
    seed: int = 0,
    *,
    noise: Literal["gaussian", "uniform", "laplace", "exponential"] = "gaussian",
    targets: Iterable[Nodes] = (),
    kind: Kind = "hard",
) -> Simulation:
    """Draws from a linear model, such as one from `jgscm.gaussian.random_dag`.

    Args:
        model: Its weights, intercepts and noise variances are used.
        rows: In each setting.
        seed: Equal seeds give equal data.
        noise: The shape of the noise.
        targets: Those of each experiment. A target's noise moves by 2 standard deviations, and grows by half.
        kind: A "hard" intervention also cuts the target off from its parents.
    """
    if noise not in _NOISES:
        raise ValueError(f"`noise` must be one of {', '.join(map(repr, _NOISES))}, but is {noise!r}.")
    if model.interventions:
        raise ValueError("Pass the model without `do`, and name the experiments in `targets`; or use jgscm.sample.")
    weights, variances, intercepts = dict(model.weights), dict(model.variances), dict(model.intercepts)
    generator = np.random.default_rng([seed, 1])

    def column(name: str, parents: dict[str, np.ndarray], targeted: bool) -> np.ndarray:
        standard = _NOISES[noise](generator, rows)
        own = intercepts[name] + np.sqrt(variances[name]) * (_SHIFT + _SCALE * standard if targeted else standard)
        return own + sum(weights[parent, name] * values for parent, values in parents.items())

    return _simulated(model.graph, column, rows, targets, kind)


def categorical_data(
    dag: DAG, rows: int, seed: int = 0, *, levels: int = 3, targets: Iterable[Nodes] = (), kind: Kind = "hard"
) -> Simulation:
    """Draws categories "0", "1", … from a network whose conditional laws are random, each Dirichlet(½, …, ½).

    A target gets new random laws, which under a "hard" intervention ignore its parents. See also `linear_data`.
    """
    import pandas as pd

    check_counts(2, levels=levels)
    generator = np.random.default_rng([seed, 2])

    def column(name: str, parents: dict[str, Any], targeted: bool) -> Any:
        if levels ** (len(parents) + 1) > 2**24:
            raise ValueError(f"{name!r} has {len(parents)} parents, too many for a table of probabilities.")
        source = generator if targeted else np.random.default_rng([seed, 3, dag.index(name)])
        laws = source.dirichlet(np.full(levels, 0.5), (levels,) * len(parents)).cumsum(-1)[..., :-1]
        bounds = laws[tuple(parent.codes for parent in parents.values())]
        codes = (generator.random((rows, 1)) > bounds).sum(1)
        return pd.Categorical.from_codes(codes, pd.Index(list(map(str, range(levels)))))

    return _simulated(dag, column, rows, targets, kind)


def _simulated(dag: DAG, column: Any, rows: int, targets: Iterable[Nodes], kind: Kind) -> Simulation:
    import pandas as pd

    check_counts(1, rows=rows)
    experiments = [[dag.nodes[node] for node in dag.indices(target)] for target in targets]
    frames = []
    for experiment in [[], *experiments]:
        values: dict[str, Any] = {}
        for name in dag.topological_order():
            parents = () if name in experiment and kind == "hard" else dag.parents(name)
            values[name] = column(name, {parent: values[parent] for parent in parents}, name in experiment)
        frames.append(pd.DataFrame({name: values[name] for name in dag.nodes}))
    settings = [Setting(frame, own, kind) for frame, own in zip(frames, [[], *experiments], strict=True)]
    return Simulation(settings if experiments else frames[0], dag, dag.cpdag(experiments))
