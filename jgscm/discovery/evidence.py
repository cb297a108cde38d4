"""Which settings have enough rows to direct an edge."""

import warnings
from collections.abc import Sequence

import numpy as np

from jgscm.gaussian.moments import Design
from jgscm.graph.pattern import Pattern

FEWEST_ROWS = 5


def orienting_sets(design: Design, counts: Sequence[float], dag: Pattern) -> list[list[int]]:
    """Those of the design, without the settings that would direct an edge of `dag` on too few rows.

    Small settings count together where they part the same two variables, as one row for each of many doses does.
    """
    rows = np.asarray(counts, float)
    if rows.min() >= FEWEST_ROWS or len(rows) == 1:
        return design.orienting_sets()
    targeted, (causes, effects) = design.targeted(), np.nonzero(dag.adjacency())
    parts = targeted[:, causes] != targeted[:, effects]
    weak = (parts & (np.minimum(rows, FEWEST_ROWS) @ parts < FEWEST_ROWS)).any(1)
    if rows[observational := ~targeted.any(1)].sum() < FEWEST_ROWS:
        weak |= observational
    warn_of_small_settings(np.flatnonzero(weak).tolist())
    kept = tuple(setting for setting, is_weak in zip(design.settings, weak, strict=True) if not is_weak)
    return Design(design.names, kept).orienting_sets() if kept else []


def warn_of_small_settings(positions: Sequence[int]) -> None:
    if positions:
        others = f", nor for {len(positions) - 1} more such settings" * (len(positions) > 1)
        warnings.warn(
            f"Setting {positions[0]} has fewer than {FEWEST_ROWS} rows, so no edge is directed for it{others}.",
            stacklevel=2,
        )
