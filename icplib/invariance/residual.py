"""The residual test: do the pooled fit's residuals have one mean and one variance?"""

import numpy as np

from icplib.arrays import FloatArray, Sets
from icplib.errors import DataError
from icplib.invariance.base import ModelTest
from icplib.models.base import Model
from icplib.models.factors import ROUNDING
from icplib.models.linear import LinearModel, sum_of_others
from icplib.models.scores import Scores
from icplib.models.tails import bonferroni


class ResidualTest(ModelTest):
    """Each environment's residuals against the rest: Welch's t for the mean, F for the variance.

    All comparisons are combined by Bonferroni. The test is approximate, as it treats residuals
    as if they were the noise. Its F part needs Gaussian noise, so other families go without.
    """

    name = "residual"

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        sizes, self.linear = self.data.sizes, isinstance(model, LinearModel)
        if sizes.min() < 2:
            raise DataError(
                f"Environment {self.data.environments[sizes.argmin()]!r} has one row, and the "
                'test "residual" needs a variance in each. The tests "auto", "deviance" and (for '
                'a linear model) "chow" allow it.'
            )
        # With two environments, the second comparison repeats the first.
        self.compared = slice(1 if len(sizes) == 2 else None)
        self.inside = sizes[self.compared, None]
        self.outside = sizes.sum() - self.inside
        self.cost = model.cost(len(sizes) + 3 if self.linear else 2, passes=1.3)
        self.bound_cost = model.linear.bound_cost(len(sizes) + 3) if self.linear else None

    @property
    def capacity(self) -> int:
        return len(self.data.y) - 3

    def contrast(self, means: FloatArray, squares: FloatArray) -> tuple[FloatArray, ...]:
        """From each environment's residuals: the gap in means, and the squares in and outside."""
        sizes = self.data.sizes[:, None]
        rest = sum_of_others(sizes * means)[self.compared] / self.outside
        outside = sum_of_others(squares + sizes * means**2)[self.compared] - self.outside * rest**2
        return np.abs(means[self.compared] - rest), squares[self.compared], np.maximum(outside, 0)

    def welch(self, gap: FloatArray, inside: FloatArray, outside: FloatArray) -> tuple:
        """Welch's t², and its degrees of freedom."""
        a = inside / (self.inside * (self.inside - 1)) + ROUNDING**2
        b = outside / (self.outside * (self.outside - 1)) + ROUNDING**2
        df = (a + b) ** 2 / (a**2 / (self.inside - 1) + b**2 / (self.outside - 1))
        return gap**2 / (a + b), df

    def pooled(self, sets: Sets) -> tuple[FloatArray, FloatArray]:
        """The weights (columns + 1, sets) that turn a centred row into its residual; the RSS."""
        solution = self.model.linear.solve(sets, "pooled", coefficients=True)
        return np.vstack([-solution.coef[:, 0], np.ones(len(sets))]), solution.rss[0]

    def pvalues(self, sets: Sets, floor: float | FloatArray = 0.0) -> FloatArray:
        if not self.linear:
            return super().pvalues(sets, floor)
        weights, rss = self.pooled(sets)
        return np.where(rss > self.model.resolution, self.within(weights, 0.0, floor), 1)

    def bounds(self, required: Sets, allowed: Sets) -> FloatArray:
        if not self.linear:
            return super().bounds(required, allowed)
        # By Pythagoras, every residual vector of the block lies on the sphere whose diameter
        # joins those of `required` and `allowed`. So take its centre, and allow for its radius.
        (first, most), (last, least) = self.pooled(required), self.pooled(allowed)
        radius = np.sqrt(np.maximum(most - least, 0) + self.model.resolution) / 2
        bounds = self.within((first + last) / 2, radius, np.inf)
        return np.where(least > self.model.resolution, bounds, 1)

    def within(
        self, weights: FloatArray, radius: float | FloatArray, floor: float | FloatArray
    ) -> FloatArray:
        """The largest p-value of residuals within `radius` of those that `weights` give."""
        model = self.model.linear  # its cross-products spare a pass over the rows
        squares = np.array([np.einsum("is,is->s", own @ weights, weights) for own in model.own])
        gap, *spreads = self.contrast((model.means - model.mean) @ weights, np.maximum(squares, 0))
        gap = np.maximum(gap - radius * np.sqrt(1 / self.inside + 1 / self.outside), 0)
        norms, df = np.sqrt(spreads), np.array([self.inside, self.outside]) - 1.0
        low, high = np.maximum(norms - radius, 0) ** 2, (norms + radius) ** 2
        t2, df_t = self.welch(gap, *high)
        df_t = df.min(axis=0) if np.any(radius) else df_t
        level = 2 * bonferroni(t2, df_t, 1, df_t, half := np.divide(floor, 2))
        # Doubling the smaller tail of F is Bonferroni over "wider inside" and "wider outside".
        gain, rest, df_gain, df_rest = map(np.concatenate, (low, high[::-1], df, df[::-1]))
        half = np.where((level > floor) | np.isinf(floor), half, 1)  # or else it cannot matter
        return np.minimum(level, 2 * bonferroni(gain, rest, df_gain, df_rest, half)).clip(0, 1)

    def compute(self, sets: Sets) -> FloatArray:
        return self.model.simes(lambda view: view.from_scores(sets, self._means))

    def _means(self, scores: Scores) -> FloatArray:
        rows, errors = self.data.rows, scores.errors / self.model.linear.unit
        sums, squares = rows.sums(errors), rows.sums(errors**2)
        squares = np.maximum(squares - sums**2 / rows.sizes, 0)
        gap, inside, outside = self.contrast((sums / rows.sizes).T, squares.T)
        # Under separation, what is left of a residual shows only where the fit stopped.
        t2, df = self.welch(np.where(gap > 1e-9, gap, 0), inside, outside)
        return bonferroni(t2, df, 1, df, 0)

    def reverse(self) -> str:
        return "residual"
