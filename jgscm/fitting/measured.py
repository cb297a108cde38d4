"""An experiment joined to the model's response, and its likelihood where nothing unseen varies between rows."""

from typing import NamedTuple

import numpy as np

from jgscm.fitting.experiments import Experiment
from jgscm.fitting.noise import Noises
from jgscm.fitting.objective import Cells, Local, total
from jgscm.fitting.response import Response
from jgscm.fitting.space import Space

BLOCK_ELEMENTS = 2**22
"""The size of the arrays that are worked on at a time."""


class Prediction(NamedTuple):
    """On the scale on which the noise is normal. The axes are the rows, the columns, and what is differentiated in."""

    mean: np.ndarray
    slopes: np.ndarray
    unseen_slopes: np.ndarray


class Measured:
    """The space holds the model's parameters and then those of `noises`.

    Attributes:
        active: The positions of the unseen values that the measurements depend on.
        values: The measurements on the scale on which their noise is normal, with zero where not `seen`.
        sd_slopes: The derivative of each column's log standard deviation in each coordinate.
        offset: What the change of scale adds to each row's negative log-likelihood.
    """

    def __init__(
        self, experiment: Experiment, response: Response, active: np.ndarray, noises: Noises, space: Space
    ) -> None:
        self.experiment, self.response, self.active, self.space = experiment, response, active, space
        columns = experiment.columns
        self._count = len(space) - len(noises.parameters)
        self._is_log = np.array([noises.kinds[label].is_log for label in columns])
        self._factors = np.array([noises.factors[label] for label in columns])
        self._levels = self._count + np.array([noises.positions[label] for label in columns])
        self.sd_slopes = (self._levels[:, None] == np.arange(len(space))).astype(float)
        self.seen, values = ~np.isnan(experiment.measured), experiment.measured.copy()
        values[:, self._is_log] = np.log(values[:, self._is_log])
        self.values = np.where(self.seen, values, 0.0)
        self.offset = self.values[:, self._is_log].sum(axis=1)

    def sd(self, points: np.ndarray) -> np.ndarray:
        return self._factors * self.space.values(points)[..., self._levels]

    def predict(self, points: np.ndarray, rows: np.ndarray, unseen: np.ndarray) -> Prediction:
        """For one point, or for a point in each of `rows`."""
        count, space = self._count, self.space
        moving = np.zeros((len(rows), count + len(self.response.unseen)))
        moving[:, :count], moving[:, count + self.active] = space.values(points)[..., :count], unseen
        mean, slopes, _ = self.response.kernel(moving, self.experiment.inputs[rows])
        if self._is_log.any():
            slopes[:, self._is_log] /= mean[:, self._is_log, None]
            mean[:, self._is_log] = np.log(mean[:, self._is_log])
        own = np.zeros((*mean.shape, len(space)))
        own[..., :count] = slopes[..., :count] * space.slopes(points)[..., None, :count]
        return Prediction(mean, own, slopes[..., count + self.active])


class Replicates:
    """An `Objective`. Rows with the same inputs are solved once."""

    def __init__(self, measured: Measured) -> None:
        self._measured, inputs, width = measured, measured.experiment.inputs, len(measured.experiment.columns)
        kind = np.zeros(len(inputs), int)
        for column in inputs.T:
            kind = np.unique(kind * len(inputs) + np.unique(column, return_inverse=True)[1], return_inverse=True)[1]
        self.rows = np.unique(kind, return_index=True)[1]
        cell = (kind[:, None] * width + np.arange(width))[measured.seen]
        cells = Cells.of(cell, measured.values[measured.seen], len(self.rows) * width)
        self._cells = Cells(*(part.reshape(-1, width) for part in cells))
        self._offset = measured.offset.sum()

    def __call__(self, points: np.ndarray) -> Local:
        step = max(1, BLOCK_ELEMENTS // (len(points) * self._measured.sd_slopes.size))
        with np.errstate(all="ignore"):
            found = total(self._block(points, slice(at, at + step)) for at in range(0, len(self.rows), step))
        return found._replace(loss=found.loss + self._offset)

    def _block(self, points: np.ndarray, block: slice) -> Local:
        measured, rows = self._measured, self.rows[block]
        row, column = np.nonzero(self._cells.counts[block])
        every = np.tile(rows, len(points))
        found = measured.predict(np.repeat(points, len(rows), axis=0), every, np.zeros((len(every), 0)))
        mean, slopes = (part.reshape(len(points), len(rows), *part.shape[1:])[:, row, column] for part in found[:2])
        cells = Cells(*(part[block][row, column] for part in self._cells))
        return cells.normal(mean, slopes, np.log(measured.sd(points))[:, column], measured.sd_slopes[column])
