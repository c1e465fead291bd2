"""Chow's predictive test: does a fit to the other environments predict each one?"""

from functools import cached_property

import numpy as np

from icplib.arrays import BoolArray, FloatArray, Sets
from icplib.invariance.base import ModelTest
from icplib.invariance.pretest import FEWEST_DF
from icplib.limits import WORKSPACE
from icplib.models.design import batches
from icplib.models.factors import inverse_root
from icplib.models.linear import LinearModel
from icplib.models.schur import regress
from icplib.models.tails import bonferroni
from icplib.models.work import price

SUSPECTS = 10  # about so many single rows come to be held out, however many there are
MANY_SINGLES = 30  # environments of one row, past which they are what the study is about


class Chow(ModelTest):
    """For each environment, the rise in RSS when its rows join the others' fit.

    Under invariance that rise, in units of the others' noise variance, has an F distribution:
    exactly so for Gaussian noise. The environments are combined by Bonferroni.

    An environment of one row raises the RSS by r² / (1 − h), where r is its pooled residual and
    h its leverage. Only the largest such rise matters, so only a few suspects are held out.
    """

    name = "chow"
    model: LinearModel

    def __init__(self, model: LinearModel) -> None:
        super().__init__(model)
        self.single = np.flatnonzero(self.data.sizes == 1)
        self.rows = model.means[self.single] - model.mean
        self.held = self.data.sizes > 1
        self.others = model.without_each(self.held)
        fits = len(self.others) + min(len(self.single), SUSPECTS) + 1
        self.cost = model.cost(fits) + price(values=3 * len(self.single))
        self.bound_cost = model.bound_cost(fits)

    @property
    def capacity(self) -> int:
        return self.model.n - int(self.data.sizes.min()) - 2

    def pvalues(self, sets: Sets, floor: float | FloatArray = 0.0) -> FloatArray:
        for batch in batches(sets, len(self.single), WORKSPACE) if len(self.single) else ():
            self.held[self.single] |= self._suspects(batch)
        if self.held.sum() > len(self.others):
            self.others = self.model.without_each(self.held)
        return self._compare(sets, sets, floor)

    def bounds(self, required: Sets, allowed: Sets) -> FloatArray:
        # RSS only falls as a set grows: the pooled one is least at `allowed`, and the others'
        # is greatest at `required`.
        return self._compare(required, allowed, None) if self.held.any() else np.ones(len(allowed))

    def reverse(self) -> str:
        # Chow's test is weak in large environments, but it alone can judge a row or two.
        few = np.median(self.data.sizes) < FEWEST_DF or len(self.single) >= MANY_SINGLES
        return "chow" if few else "auto"

    def _compare(
        self, required: Sets, allowed: Sets, floor: float | FloatArray | None
    ) -> FloatArray:
        """The p-values of single sets or, without a `floor`, the bounds of blocks."""
        data, pooled = self.data, self.model.solve(allowed, "pooled")
        sizes, share = data.sizes[self.held, None], self.held.mean()
        rest = self.model.n - sizes - 1
        others = regress(self.others, data.columns_of(required), rest[:, 0], data.widths)
        rank, floor = (pooled.rank, np.inf) if floor is None else (others.rank, floor * share)
        # A column that varies only in the held-out environment costs it a degree of freedom.
        gain, df_gain = self.model.gain(pooled.rss, others.rss), sizes - (pooled.rank - rank)
        return np.minimum(1, bonferroni(gain, others.rss, df_gain, rest - rank, floor) / share)

    @cached_property
    def _room(self) -> FloatArray:
        """For each single row, 1 − h with every variable in the set: the least it can be."""
        whitened = self.rows[:, :-1] @ inverse_root(self.model.pooled[0, :-1, :-1])
        return 1 - 1 / self.model.n - (whitened**2).sum(axis=1)

    def _suspects(self, sets: Sets) -> BoolArray:
        coef = self.model.solve(sets, "pooled", coefficients=True).coef[:, 0]
        squares = np.column_stack([-coef.T, np.ones(len(sets))]) @ self.rows.T
        squares *= squares
        squares /= squares.max(axis=1, keepdims=True) + 1e-300
        return squares.max(axis=0, initial=0) >= self._room - 1e-6
