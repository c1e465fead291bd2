"""The default test for a continuous target, calibrated for heavy tails and changing variance."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from icplib.arrays import BoolArray, FloatArray, Sets
from icplib.data.dataset import Target
from icplib.invariance.base import ModelTest
from icplib.invariance.pretest import Pretest
from icplib.invariance.scale_model import knots_for
from icplib.invariance.weighted import WeightedTests
from icplib.limits import MOST_CELLS
from icplib.models.base import Model
from icplib.models.cache import Cache
from icplib.models.design import alike
from icplib.models.linear import LinearModel
from icplib.models.tails import SMALLEST, simes
from icplib.models.work import price

PRETEST_SHARE = 0.1  # of alpha; the pretest is so cautious that it spends far less
MOST_VALUES = MOST_CELLS // 2  # rows times a set's columns; its scale model is up to 7 times that
EVEN = 0.05  # above this p-value, the noise does not follow the predictors, and needs no weights
EVEN_ROWS = 1000  # with fewer, unevenness that matters could escape that test
ROWS_A_COLUMN = 50  # with fewer, the rows' leverage matters
UNWEIGHTED = 0.2  # the share of the work that is left without weights


class CalibratedTest(ModelTest):
    """Compares the environments' levels, slopes and spreads, on weighted residuals.

    The noise may have any shape, and a variance that depends on the predictors, so long as both
    are the same in every environment. Rows are weighted by a fitted standard deviation and
    their residuals clipped; three F tests are then combined by Simes' rule. A pretest on the
    cross-products rejects most sets before any residual is computed, and a long table gets no
    weights if its noise shows no need of them. The level is approximate.
    """

    name = "calibrated"
    robust = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        if not self.data.target.family.linear:
            # A Gamma target's logarithm is linear, with identically distributed noise. That noise
            # has a mean below zero, so the regions still come from the Gamma fit itself.
            offset, self.name = self.data.rows.offset, "calibrated, on the logarithm"
            logs = np.log(self.data.y) - (0 if offset is None else offset)
            model = LinearModel(replace(self.data, target=Target("log", logs)))
        self.linear = model = model.linear
        self._pretests, self._efforts = Cache(), [1.0]
        columns = len(self.data.columns)
        self.cost = self._price(min(columns, 4 + columns / 2, 50))
        self.call_cost = model.call_cost(1)  # most calls end at the pretest
        self.bound_cost = model.bound_cost(len(self.data.sizes)) + price(steps=2)

    @property
    def capacity(self) -> int:
        return min(super().capacity, MOST_VALUES // self.linear.n)

    @cached_property
    def pretest(self) -> Pretest:
        return Pretest(self.linear)

    def bounds(self, required: Sets, allowed: Sets) -> FloatArray:
        if np.array_equal(required, allowed):  # the search asks about a single set several times
            bounds = self._pretests.get(required, lambda new: self.pretest.bounds(new, new))
        else:
            bounds = self.pretest.bounds(required, allowed)
        return np.minimum(1, bounds / PRETEST_SHARE)

    def pvalues(self, sets: Sets, floor: float | FloatArray = 0.0) -> FloatArray:
        """Where the pretest leaves no doubt, its p-value stands, and the rows are not read."""
        return super().pvalues(sets, np.maximum(floor, SMALLEST))

    def work(self, sets: Sets) -> float:
        """Whether a set needs weights shows only in the act, so the latest ones stand for it."""
        pretests = self._pretests.missing(sets).sum() * (self.bound_cost or 0)
        if not (new := (self._known.missing(sets) & (self.ceilings(sets, 0) > SMALLEST)).sum()):
            return pretests
        each = self._price(self.data.columns_of(sets).sum() / len(sets))
        return pretests + (new + 1) * each * np.mean(self._efforts[-20:])  # 1 for a shared basis

    def ceilings(self, sets: Sets, floor: float | FloatArray) -> FloatArray:
        return self.bounds(sets, sets)

    def hang_on_noise(self, sets: Sets) -> BoolArray:
        return (self.bounds(sets, sets) > SMALLEST) & (self.name == "calibrated")

    def compute(self, sets: Sets) -> FloatArray:
        """The three F tests' p-values, combined by Simes' rule."""
        takes, parts, n = self.data.columns_of(sets), np.zeros((len(sets), 4)), self.linear.n
        slopes = self.linear.coefficients(sets, "pooled")[0, :, 1:]
        long = n >= np.maximum(EVEN_ROWS, ROWS_A_COLUMN * takes.sum(axis=1))
        for weigh in False, True:
            needy = parts[:, 3] <= EVEN  # untested so far, or uneven
            chosen = np.flatnonzero(needy if weigh else long)
            for group in alike(takes[chosen], MOST_VALUES // 10 // n):
                i = chosen[group]
                parts[i] = WeightedTests(self.linear, takes[i], weigh).pvalues(slopes[i])
        self._efforts.append(np.mean(UNWEIGHTED * long + needy))
        return simes(parts[:, :3].T)

    def _price(self, columns: float) -> float:
        """Of one set with weights."""
        per_row = (len(knots_for(self.linear.n, outer=True)) + 2) * (12 + columns**2 / 20)
        fits = len(self.data.sizes) + 2
        return price(steps=80 + 10 * fits, values=self.linear.n * per_row + 2 * fits * columns**3)
