"""The sufficient statistics of Gaussian models."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from jgscm.data.settings import Dataset, Kind
from jgscm.gaussian.parameters import stack
from jgscm.gaussian.precision import in_double, suits_accelerator
from jgscm.gaussian.views import counted
from jgscm.model.domain import positive, real
from jgscm.model.names import checked_names, listing, unknown_name
from jgscm.model.values import checked_value, is_traced, namespace

DEPENDENT = 1e-12
"""A column depends on others if they leave less than this share of its variance, which is then mostly rounding."""
CONSTANT = 1e-28
"""A column is constant if its variance is less than this share of its squared mean."""
MOST_NUMBERS = 2**29
_CACHED_NUMBERS = 2**15


@dataclasses.dataclass(frozen=True)
class Design:
    """The columns, and each setting's targets and kind."""

    names: tuple[str, ...]
    settings: tuple[tuple[tuple[str, ...], Kind], ...]

    def __post_init__(self) -> None:
        for position, (targets, kind) in enumerate(self.settings):
            if targets is None:
                raise ValueError(
                    f"The targets of setting {position} are unknown, but this needs them. Name them, or use IFCI()."
                )
            if kind not in ("hard", "soft"):
                raise ValueError(f"`kind` must be 'hard' or 'soft', but is {kind!r}.")
            for stranger in sorted(set(targets) - set(self.names)):
                raise ValueError(unknown_name(f"Setting {position} cannot target", stranger, "variables", self.names))

    def targeted(self) -> np.ndarray:
        """Whether each setting acts on each variable."""
        sets = [set(targets) for targets, _ in self.settings]
        return np.array([[name in targets for name in self.names] for targets in sets])

    def untargeted(self) -> np.ndarray:
        """The settings in which each variable shows its own mechanism. Each must have one."""
        free = ~self.targeted()
        for node in np.flatnonzero(~free.any(0)):
            raise ValueError(
                f"{self.names[node]!r} is a target in every setting, so no row shows its own mechanism. Add rows in "
                "which it is left alone; or, if it was randomised and is to have no parents, do not list it."
            )
        return free

    def mechanisms(self) -> list[tuple[int, tuple[int, ...]]]:
        """Each variable with the settings in which it is left alone; then each soft target with its one setting."""
        own = [(node, tuple(np.flatnonzero(free).tolist())) for node, free in enumerate(self.untargeted().T)]
        changed = np.argwhere(self.targeted()).tolist()
        return own + [(node, (setting,)) for setting, node in changed if self.settings[setting][1] == "soft"]

    def orienting_sets(self) -> list[list[int]]:
        """The sets of variables for which the design directs every edge that has just one end inside."""
        targeted = self.targeted()
        soft = np.array([kind == "soft" for _, kind in self.settings])
        if targeted.any(1).all():  # a soft change then shows only against another experiment
            pairs = itertools.combinations(targeted, 2) if soft.any() else ()
            targeted = [*targeted[~soft], *(first | second for first, second in pairs)]
        return [np.flatnonzero(inside).tolist() for inside in targeted]


def design_of(dataset: Dataset) -> Design:
    settings: Any = dataset.interventions
    return Design(dataset.names, settings)


class Moments(eqx.Module):
    """The number of rows, the means and the covariances of each setting. They stand in for the data.

    Leading axes are a batch of data sets, which `fit` handles in one call.

    Args:
        covariance: The sum of the centred products, divided by `rows` and not by `rows - 1`.
        rows: The number of observations.
        mean: The default is 0.
        names: The default is the columns of a data frame `covariance`, or "0", "1", ….
        targets: What was intervened on.
        kind: "hard" or "soft".
    """

    design: Design = eqx.field(static=True)
    counts: Any
    """Shape (batch axes, setting)."""
    means: Any
    """Shape (batch axes, setting, variable)."""
    covariances: Any
    """Shape (batch axes, setting, variable, variable)."""

    def __init__(
        self,
        covariance: Any,
        rows: Any,
        mean: Any = None,
        names: Iterable[str] | None = None,
        targets: Iterable[str] = (),
        kind: Kind = "hard",
    ) -> None:
        matrix, rows = checked_value("covariance", covariance, real), checked_value("rows", rows, positive)
        if matrix.ndim < 2 or not matrix.shape[-1] == matrix.shape[-2] > 0:
            raise ValueError(f"A covariance matrix is square, but got shape {matrix.shape}.")
        size = matrix.shape[-1]
        names = checked_names(
            map(str, getattr(covariance, "columns", range(size)) if names is None else names), "names"
        )
        if hasattr(mean, "loc"):
            mean = mean.rename(index=str).loc[list(names)]
        mean = checked_value("mean", np.zeros(size) if mean is None else mean, real)
        if len(names) != size or mean.shape[-1:] != (size,):
            raise ValueError(f"The covariance has {size} columns, the mean shape {mean.shape}, and names {len(names)}.")
        if not is_traced(matrix):
            _check_covariance(np.asarray(matrix, float))
        batch = np.broadcast_shapes(rows.shape, mean.shape[:-1], matrix.shape[:-2])
        self.design = Design(names, ((tuple([targets] if isinstance(targets, str) else targets), kind),))
        self.counts = namespace(rows).broadcast_to(rows[..., None], (*batch, 1))
        self.means = namespace(mean).broadcast_to(mean[..., None, :], (*batch, 1, size))
        self.covariances = namespace(matrix).broadcast_to(matrix[..., None, :, :], (*batch, 1, size, size))

    @classmethod
    def assemble(cls, design: Design, counts: Any, means: Any, covariances: Any) -> Self:
        """From the fields, unchecked."""
        moments = object.__new__(cls)
        vars(moments).update(design=design, counts=counts, means=means, covariances=covariances)
        return moments

    @classmethod
    def of(cls, data: Any, names: Iterable[str] | None = None) -> "Moments":
        """The moments of any `data` that `fit` takes, for all columns or those named."""
        source = summarize(data, names)
        return source if isinstance(source, Moments) else cls.assemble(source.design, *in_double(_arrays, source))

    @property
    def names(self) -> tuple[str, ...]:
        return self.design.names

    def __repr__(self) -> str:
        heading = f"Moments of {counted(len(self.names), 'variable')} ({listing(self.names)})"
        if is_traced(self.counts):
            return f"{heading}, traced"
        if batch := self.counts.shape[:-1]:
            return f"{heading}: a batch of shape {batch}, each with {counted(len(self.design.settings), 'setting')}"
        settings = [
            counted(round(rows), "row") + f" {kind} on {' and '.join(targets)}" * bool(targets)
            for rows, (targets, kind) in zip(self.counts.tolist(), self.design.settings, strict=True)
        ]
        return f"{heading}: {listing(settings)}"

    def summarized(self) -> Self:
        return self

    def _selected(self, names: Sequence[str]) -> "Moments":
        if tuple(names) == self.names:
            return self
        positions = {name: position for position, name in enumerate(self.names)}
        for stranger in (name for name in names if name not in positions):
            raise ValueError(unknown_name("The moments lack", stranger, "columns", self.names))
        at = np.array([positions[name] for name in names])
        design = Design(tuple(names), self.design.settings)
        return Moments.assemble(design, self.counts, self.means[..., at], self.covariances[..., at[:, None], at])

    def pooled(self, settings: np.ndarray, columns: Any = slice(None)) -> tuple[float, np.ndarray]:
        """The number of rows in the chosen settings of one concrete data set, and their covariance taken together."""
        counts, means = np.asarray(self.counts, float)[settings], np.asarray(self.means, float)[settings][:, columns]
        shares = counts / counts.sum()
        shifts = means - shares @ means
        covariance = (shifts.T * shares) @ shifts
        for share, setting in zip(shares, np.flatnonzero(settings), strict=True):
            covariance += share * np.asarray(self.covariances[setting], float)[columns][:, columns]
        varies = covariance.diagonal() > CONSTANT * (shares @ means) ** 2
        return float(counts.sum()), covariance * np.outer(varies, varies)


class Rows(eqx.Module):
    """Tables by setting. Traced ones are summarized only once inside the region of double precision."""

    design: Design = eqx.field(static=True)
    tables: list[Any]

    def summarized(self, entries: np.ndarray | None = None) -> Moments:
        """Given `entries`, which are pairs of columns, the result has just these in place of each matrix."""
        xp = namespace(*self.tables)
        means, covariances = [], []
        for table in self.tables:
            shifted = table - table[:1]  # so that a constant column has a variance of exactly 0
            mean = shifted.mean(0, keepdims=True)
            shifted -= mean
            means.append((table[:1] + mean)[0])
            covariances.append((shifted.T @ shifted if entries is None else _products(shifted, entries)) / len(table))
        counts = np.array([float(len(table)) for table in self.tables])
        return Moments.assemble(self.design, counts, xp.stack(means), xp.stack(covariances))


def _products(table: np.ndarray, entries: np.ndarray) -> np.ndarray:
    columns, step = np.ascontiguousarray(table.T), max(1, _CACHED_NUMBERS // len(table))
    chunks = (entries[start : start + step].T for start in range(0, len(entries), step))
    return np.concatenate([np.vecdot(columns[a], columns[b]) for a, b in chunks])


def _arrays(rows: Rows) -> list[Any]:
    moments = rows.summarized()
    return [jnp.asarray(moments.counts), moments.means, moments.covariances]


def rows_of(data: Any, names: Iterable[str] | None, copies: int = 1) -> Rows:
    """The checked tables of `data`, if `copies` of their covariances fit in memory."""
    dataset = Dataset.of(data, names)
    if (size := copies * len(dataset.settings) * len(dataset.names) ** 2) > MOST_NUMBERS:
        raise ValueError(
            f"{copies * len(dataset.settings):,} covariance matrices of {len(dataset.names):,} columns would take "
            f"{size / 2**27:.1f} GiB, and the limit is {MOST_NUMBERS / 2**27:g}. Use fewer of either."
        )
    return Rows(design_of(dataset), dataset.numbers())


def are_moments(data: Any) -> bool:
    """Whether `data` is `Moments`, or a list of them with one for each setting."""
    parts = data if isinstance(data, list | tuple) else [data]
    return bool(parts) and all(isinstance(part, Moments) for part in parts)


def summarize(data: Any, names: Iterable[str] | None = None) -> Moments | Rows:
    """The moments of `data`, or its rows if they are traced."""
    if not are_moments(data):
        rows = rows_of(data, names)
        if any(map(is_traced, rows.tables)):
            return rows
        if suits_accelerator(sum(table.size * table.shape[1] for table in rows.tables) // 100):
            return Moments.assemble(rows.design, *in_double(_arrays, rows))
        return rows.summarized()
    parts = [data] if isinstance(data, Moments) else data
    chosen: tuple[str, ...] = parts[0].names if names is None else tuple(names)
    parts = [part._selected(chosen) for part in parts]
    if len(parts) == 1:
        return parts[0]
    fields = []
    for axis, field in enumerate(("counts", "means", "covariances"), 1):
        arrays = [getattr(part, field) for part in parts]
        joined = stack([one for array in arrays for one in namespace(array).moveaxis(array, -axis, 0)])
        fields.append(namespace(joined).moveaxis(joined, -1, -axis))
    return Moments.assemble(Design(chosen, sum((part.design.settings for part in parts), ())), *fields)


def _check_covariance(matrix: np.ndarray) -> None:
    scales = np.sqrt(np.abs(np.diagonal(matrix, axis1=-2, axis2=-1)))
    scales = np.where(scales > 0, scales, 1)
    scaled = matrix / scales[..., None] / scales[..., None, :]
    if np.abs(scaled - scaled.mT).max() > 1e-5 or np.linalg.eigvalsh(scaled).min() < -1e-5:
        raise ValueError("A covariance matrix must be symmetric and positive semidefinite, and this one is not.")


def require_independent(rows: float, covariance: np.ndarray, names: Sequence[str]) -> None:
    """Raises unless the columns are linearly independent, naming those that are not."""
    from scipy.linalg import cho_solve, lapack

    if rows <= len(names):
        raise ValueError(f"The {len(names)} columns {listing(names)} need more than the {rows:g} usable rows.")
    if constant := [name for name, variance in zip(names, covariance.diagonal(), strict=True) if not variance > 0]:
        raise ValueError(f"Column {constant[0]!r} is constant in the rows that count for it. Drop it.")
    scales = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(scales, scales)
    factor, pivots, rank, _ = lapack.dpstrf(correlation, tol=DEPENDENT, lower=True)  # pyright: ignore
    if rank < len(names):
        basis, dependent = pivots[:rank] - 1, pivots[rank] - 1
        weights = np.abs(cho_solve((factor[:rank, :rank], True), correlation[basis, dependent]))
        involved = sorted([dependent, *basis[weights > 1e-5 * weights.max()]])
        raise ValueError(
            f"The columns {listing(repr(names[i]) for i in involved)} are linearly dependent: each is a weighted sum "
            "of the others and a constant, to six digits or more. Drop one of them."
        )
