"""Approximate invariance: separate fits may explain a little more than the pooled one."""

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from icplib.arrays import FloatArray, IntArray, Sets
from icplib.invariance.base import ModelTest
from icplib.models.base import Fits, Model
from icplib.models.factors import ROUNDING
from icplib.models.linear import LinearModel
from icplib.models.tails import f_tail
from icplib.models.work import CALL, SLOW, price

KNOWN = 1e8  # degrees of freedom that stand for a known dispersion: F is then chi-squared
TAIL = 0.2  # below this p-value, more noise can only raise it, as the bounds need


class Misfit(NamedTuple):
    """What separate fits gain, and the noise variance, as shares of the null deviance."""

    gain: FloatArray
    noise: FloatArray
    df_gain: IntArray
    df_noise: FloatArray
    least: FloatArray  # no p-value is below this

    def pvalues(self, tolerance: float | FloatArray) -> FloatArray:
        """The tail of the noncentral F law, with noncentrality tolerance / noise.

        Patnaik's multiple of a central χ² stands in for the noncentral one. It has the same mean
        and variance, is exact at tolerance 0, and needs no series that could fail to converge.
        """
        mean = np.maximum(self.df_gain, 1) + tolerance / self.noise
        stretch = 1 + tolerance / self.noise / mean
        df = (self.df_gain > 0) * mean / stretch
        tail = f_tail(self.gain / stretch, self.noise * self.df_noise, df, self.df_noise)
        return np.maximum(tail, self.least)

    def ceilings(self, tolerance: float | FloatArray) -> FloatArray:
        """Bounds for sets with more gain and less noise. In the tail, noise only raises p."""
        pvalues = self.pvalues(tolerance)
        return np.where(pvalues < TAIL, pvalues, 1)


class TolerantTest(ModelTest):
    """Do separate fits explain more than a share `tolerance` of the null deviance?

    This is the deviance test against a noncentral law. The gain is a sum over rows, and its
    variance is about 4 × gain × noise variance. The robust form, which is given the default test
    as `exact`, also estimates that variance from the rows' own terms, and takes the larger noise
    that results. In small or separated environments a GLM's deviance overstates the misfit, so
    there it also accepts whatever is exactly invariant. So it does if the rows are dependent.
    """

    def __init__(self, model: Model, exact: ModelTest | None) -> None:
        super().__init__(model)
        self.robust, self.n = exact is not None, len(self.data.y)
        self.name = "robust deviance" if self.robust else "deviance"
        self.linear = isinstance(model, LinearModel) and not self.data.rows.dependent
        fits = len(self.data.sizes) + 1
        self.exact = None if self.linear else exact
        self.cost = model.cost(fits, passes=2) + price(steps=1)
        self.call_cost = model.call_cost(fits)
        if self.robust:
            self.call_cost += CALL + price(steps=10 * fits)
            self.cost += self.exact.cost if self.exact else self.cost
            self.cost += price(values=6 * self.n, products=4 * self.data.x.size)
        if isinstance(model, LinearModel) and self.linear:
            self.bound_cost = model.bound_cost(fits) + price(steps=1)
            self.kurtosis = np.zeros((fits - 1, 1))  # the largest of any column, or 3
            for e in np.flatnonzero(self.robust & (self.data.sizes > 1)).tolist():
                self.kurtosis[e] = model.kurtosis(e).max(initial=3)

    def at(self, tolerance: float) -> Self:
        """The same test at another tolerance. The two share what they have measured."""
        other = copy(self)
        other.tolerance, other._known = tolerance, self._known
        return other

    def pvalues(self, sets: Sets, floor: float | FloatArray = 0.0) -> FloatArray:
        return self.misfit(sets).pvalues(self.tolerance)

    def bounds(self, required: Sets, allowed: Sets) -> FloatArray:
        if self.bound_cost is None:
            return super().bounds(required, allowed)
        return self.least_misfit(required, allowed).ceilings(self.tolerance)

    def misfit(self, sets: Sets) -> Misfit:
        """All that the p-values need, whatever the tolerance."""
        if self.cost <= SLOW:
            return self._measure(sets)
        kept = self._known.get(sets, lambda new: np.transpose(self._measure(new)))
        return Misfit(*kept.T)

    def least_misfit(self, required: Sets, allowed: Sets) -> Misfit:
        """The smallest gain, and the most noise and rank, of any set in each block."""
        pooled, own = self.model.fit(allowed, "pooled"), self.model.fit(required, "own")
        rank = np.minimum(self.data.sizes[:, None], pooled.rank)
        pooled, own = pooled._replace(rank=rank.max(axis=0)[None]), own._replace(rank=rank)
        return self._misfit(required, pooled, own, np.inf)

    def reverse(self) -> str:
        return "auto" if self.robust else "deviance"

    def remarks(self, rejected: bool) -> Iterator[str]:
        yield from self.exact.remarks(rejected) if self.exact else ()

    def _measure(self, sets: Sets) -> Misfit:
        pooled, own = self.model.fit(sets, "pooled"), self.model.fit(sets, "own")
        misfit = self._misfit(sets, pooled, own, self._variance(sets) if self.robust else 0.0)
        return misfit._replace(least=self.exact.pvalues(sets)) if self.exact else misfit

    def _misfit(self, sets: Sets, pooled: Fits, own: Fits, variance: FloatArray | float) -> Misfit:
        gain, rank = self.model.gain(pooled.deviance[0], own.deviance.sum(axis=0)), own.rank.sum(0)
        df = np.full(len(sets), KNOWN) if self.dispersion else self.n * 1.0 - rank
        noise = self.dispersion or own.pearson.sum(axis=0) / np.maximum(df, 1)
        robust = variance / np.maximum(4 * gain, ROUNDING)
        if self.linear:
            # The rows' terms weight the squared residuals by the squared gap between the fits,
            # which raises their mean by about the kurtosis at most. That cap gives blocks a bound.
            room = np.maximum(self.data.sizes[:, None] - own.rank, 1)
            robust = np.minimum(robust, (self.kurtosis * own.deviance / room).max(0))
        null = self.model.null_deviance(sets)
        noise = np.maximum(np.maximum(noise, robust) / null, ROUNDING / self.n)
        df = self.data.rows.df(df)
        return Misfit(gain / null, noise, rank - pooled.rank[0], df, np.zeros(len(sets)))

    def _variance(self, sets: Sets) -> FloatArray:
        """The gain's variance, from each row's residual times the gap between the fits there.

        The gaps count as fixed. If they did not, a few far-off rows would pass for noise, and
        excuse any misfit in the rest.
        """
        units, variances = self.data.rows.units, []
        for terms in self.model.row_gains(sets):
            terms = np.hstack([each.sums(terms) for each in units] or [terms])
            variances.append(np.vecdot(terms, terms))
        return np.concatenate(variances)
