"""Models that have more than one number to fit for the intercept: cut points, categories, hazards.

Each gives every row one score and one weight, as a GLM does, so all that is built on `Scores`
serves them too. The weights take the further parameters as known. That overstates the variance of
a score, which is safe in a test; an interval needs the whole information.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from icplib.arrays import BoolArray, FloatArray, IntArray, Sets
from icplib.data.dataset import Dataset
from icplib.limits import MOST_CELLS, check_cells
from icplib.models.base import Model, Part
from icplib.models.design import Design, alike, batches, only
from icplib.models.factors import eliminate, invert
from icplib.models.iterative import COEFFICIENTS, DEVIANCE, RANK, Iterative
from icplib.models.newton import Local, newton
from icplib.models.scores import Scores
from icplib.models.work import price

#: Given the coefficients of some sets, and their positions: deviance, score and information.
Objective = Callable[[FloatArray, IntArray], tuple[FloatArray, FloatArray, FloatArray]]

SEPARATED = 1e-7  # a row whose score and weight are both below this has been fitted perfectly
FINITE = 600  # exp(FINITE) is still finite
ROW_RIDGE = 1e-12  # for each row: too little to move an ordinary fit, but it ends a separated one
JOINT_BATCH = 2**18  # rows times categories times sets that take their steps together


@dataclass(frozen=True, eq=False)
class JointScores(Scores):
    """Scores whose covariance allows for having estimated the further parameters."""

    variance: Callable[[], FloatArray]  # of the coefficients, from the whole information

    def covariance(self, robust: bool, dispersion: float | None) -> FloatArray:
        back = self.root.mT @ self.information  # from coefficients to the whitened coordinates
        level = back[..., :1] / np.sqrt(self.information[:, :1, :1] + 1e-300)
        slopes = back - level @ (level.mT @ back)  # the intercept keeps the variance that it had
        values, vectors = np.linalg.eigh(slopes @ self.variance() @ slopes.mT + level @ level.mT)
        # The values are about 1 or more, but for directions that separation has emptied.
        stretch = vectors * np.sqrt(np.maximum(values, 0.5))[:, None] @ vectors.mT
        return stretch @ super().covariance(robust, dispersion) @ stretch


class Joint(Iterative):
    """A subclass lays out its coefficients as it likes: see `_spread` and `_effects`."""

    dispersion, resolution = 1.0, 1e-7

    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        self.count = max(1, len(data.target.categories))
        self.codes = data.y.astype(np.intp) if data.target.categories else np.zeros(0, np.intp)
        what = f"The fit of {len(data.y):,} rows with {self.count} categories"
        check_cells(len(data.y) * self.count, what, "Merge some, or sample.", MOST_CELLS // 10)

    @abstractmethod
    def _objective(self, sets: Sets, x: FloatArray, rows: IntArray, part: Part) -> Objective:
        """For these sets on some rows, whose design is `x`."""

    def _spread(self, takes: BoolArray) -> BoolArray:
        """Which coefficients go with some columns of a design."""
        return takes

    def _effects(self, coef: FloatArray) -> FloatArray:
        """From the coefficients, one for each column of their design: a linear map."""
        return coef

    def null_deviance(self, sets: Sets) -> FloatArray:
        return np.full(len(sets), self._bare_deviance)

    @cached_property
    def _bare_deviance(self) -> float:
        bare, nothing = (
            type(self)(self.data.with_columns(np.arange(0))),
            ~self.data.everything[None],
        )
        return bare.deviances(nothing, bare.predict(bare.coefficients(nothing, "pooled"))).sum()

    def cost(self, fits: int, passes: float) -> float:
        width = 1 + len(self.null) / 2
        values = passes * len(self.data.y) * (40 * self.count + 40 + 8 * width + width**2 / 4)
        return price(steps=40 * self.count * fits, values=values)

    def call_cost(self, fits: int) -> float:
        return price(600 * (1 + fits), 5 * self.data.x.size)  # the fits take turns

    def dispersed(self, scores: Scores) -> tuple[Scores, FloatArray, FloatArray]:
        # A score of variance w that lies between -1 and 1 has at most this kurtosis.
        kurtosis = 1 / np.maximum(scores.roots**2, SEPARATED**2) - 3
        return scores, kurtosis, 1 / self.data.rows.repeat(self.data.sizes)

    @np.errstate(all="ignore")  # a trial step may overflow; it is then shortened
    def _solve(self, sets: Sets, start: FloatArray, part: Part, chosen: tuple) -> FloatArray:
        fits = np.concatenate([np.zeros((*start.shape[:2], COEFFICIENTS)), start], axis=-1)
        takes = np.insert(self.data.columns_of(sets), 0, True, axis=1)
        for group in alike(takes):
            used = np.asarray(takes[group].any(axis=0))
            design, places = self.design(np.flatnonzero(used[1:])), self._spread(used).nonzero()[0]
            for fit, e in zip(fits, chosen, strict=True):
                x = design.take(rows := self._rows_of(part, e), axis=1)
                gram, cells = x @ x.T, len(rows) * self.count + len(places) ** 2
                for i in batches(group, cells, JOINT_BATCH):
                    free = self._spread(eliminate(only(gram, takes[i][:, used]))[1])
                    coef = fit[:, COEFFICIENTS:][at := (i[:, None], places)]
                    local = _local(self._objective(sets[i], x, rows, part), ROW_RIDGE * len(rows))
                    fit[i, DEVIANCE] = _descend(local, coef, free, self.null[places])
                    fit[i, RANK], fit[:, COEFFICIENTS:][at] = free.sum(axis=1), coef
        return fits

    def _scores(self, sets: Sets, design: Design, used: IntArray, coef: FloatArray) -> Scores:
        takes = np.insert(self.data.columns_of(sets), 0, True, axis=1)

        def variance() -> FloatArray:
            places = self._spread(np.isin(np.arange(takes.shape[1]), used))
            objective = self._objective(sets, design.x, np.arange(len(self.data.y)), "pooled")
            with np.errstate(all="ignore"):
                *_, information = objective(coef[0][:, places], np.arange(len(sets)))
            inverse = invert(only(np.nan_to_num(information), self._spread(takes[:, used])))
            return self._effects(self._effects(inverse).mT)

        effects, terms = self._effects(coef), self._errors(sets, self.predict(coef))
        fit = takes[:, used], effects[0][:, used], Model.predict(self, effects)
        return JointScores(self.data.rows, design, used, *fit, *terms, 1.0, 1e-12, variance)


def _local(objective: Objective, ridge: float) -> Local:
    def local(coef: FloatArray, sets: IntArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        deviance, score, information = objective(coef[0], sets)
        information += ridge * np.eye(coef.shape[-1])
        return deviance + ridge * np.vecdot(coef, coef), score - ridge * coef, information[None]

    return local


def _descend(local: Local, coef: FloatArray, free: BoolArray, null: FloatArray) -> FloatArray:
    """Move `coef` to the least deviances: from `null`, if it starts too far out."""
    (deviance,), (failed,) = newton(local, coef[None], free[None], 1.0, True)
    if failed.any():
        again = np.where(failed[:, None], null, coef)
        (lower,), _ = newton(local, again[None], free[None], 1.0, True)
        coef[lower < deviance] = again[lower < deviance]
        return np.fmin(lower, deviance)
    return deviance


def working(errors: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """What `Model._errors` returns, from each row's score and its variance."""
    roots = np.sqrt(np.maximum(weights, SEPARATED**2))
    residuals = errors / roots
    if (light := weights < SEPARATED).any():
        light &= np.abs(errors) < SEPARATED
        roots[light] = residuals[light] = errors[light] = 0
    return roots, residuals, errors
