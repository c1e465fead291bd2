"""Models that have more than one number to fit for the intercept: cut points, categories, hazards.

Each gives every row one score and one weight, as a GLM does, so all that is built on `Scores`
serves them too. The weights take the further parameters as known. That overstates the variance of
a score, which is safe in a test; an interval needs the whole information.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from icplib.arrays import FloatArray, IntArray, Sets
from icplib.data.dataset import Dataset
from icplib.limits import MOST_CELLS, check_cells
from icplib.models.base import Model
from icplib.models.design import Design, Stack, only
from icplib.models.factors import invert
from icplib.models.iterative import Iterative
from icplib.models.scores import Scores

SEPARATED = 1e-7  # a row whose score and weight are both below this has been fitted perfectly
FINITE = 600  # exp(FINITE) is still finite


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
    ridge = 1e-12  # too little to move an ordinary fit, but it ends a separated one

    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        self.codes = data.y.astype(np.intp) if data.target.categories else np.zeros(0, np.intp)
        what = f"The fit of {len(data.y):,} rows with {self.count} categories"
        check_cells(len(data.y) * self.count, what, "Merge some, or sample.", MOST_CELLS // 10)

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

    def dispersed(self, scores: Scores) -> tuple[Scores, FloatArray, FloatArray]:
        # A score of variance w that lies between -1 and 1 has at most this kurtosis.
        kurtosis = 1 / np.maximum(scores.roots**2, SEPARATED**2) - 3
        return scores, kurtosis, 1 / self.data.rows.repeat(self.data.sizes)

    def _scores(self, sets: Sets, design: Design, used: IntArray, coef: FloatArray) -> Scores:
        takes = np.insert(self.data.columns_of(sets), 0, True, axis=1)

        def variance() -> FloatArray:
            places = self._spread(np.isin(np.arange(takes.shape[1]), used))
            rows = np.arange(len(self.data.y))[None]
            objective = self._objective(sets, Stack(design.x[None], rows, self.trials[None], 1))
            with np.errstate(all="ignore"):
                *_, (information,) = objective(coef[..., places], np.arange(len(sets)))
            inverse = invert(only(np.nan_to_num(information), self._spread(takes[:, used])))
            return self._effects(self._effects(inverse).mT)

        effects, terms = self._effects(coef), self._errors(sets, self.predict(coef))
        fit = takes[:, used], effects[0][:, used], Model.predict(self, effects)
        return JointScores(self.data.rows, design, used, *fit, *terms, 1.0, 1e-12, variance)


def working(errors: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """What `Model._errors` returns, from each row's score and its variance."""
    roots = np.sqrt(np.maximum(weights, SEPARATED**2))
    residuals = errors / roots
    if (light := weights < SEPARATED).any():
        light &= np.abs(errors) < SEPARATED
        roots[light] = residuals[light] = errors[light] = 0
    return roots, residuals, errors
