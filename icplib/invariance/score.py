"""The default test for counts, categories and survival: a score test from the pooled fit alone."""

import numpy as np
from scipy.special import chdtrc

from icplib.arrays import BoolArray, FloatArray, Sets
from icplib.invariance.glance import GlancingTest
from icplib.models.base import Model
from icplib.models.cache import Cache
from icplib.models.design import Design, grouped, only
from icplib.models.factors import invert
from icplib.models.scores import Scores
from icplib.models.work import price

INFLATED = 1e3  # a variance inflation factor; below it, cross-products keep enough digits


class ScoreTest(GlancingTest):
    """Does any environment pull the pooled coefficients its own way?

    With U_e the score of environment e and G_e its information, the statistic is
    T = sum of U_e' A_e U_e, where A_e inverts G_e plus a ridge worth a few rows. The ridge stops
    one surprising outcome from deciding the test. T is referred to a chi-squared law with its
    own mean and variance, so rare events, separation and tiny environments keep their level.
    Counts, and successes out of trials, may vary more than their family allows.
    """

    name = "score"
    robust = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.cost = price(steps=60 + 10 * len(self.data.sizes)) + model.cost(1, passes=1.8)
        self._views = [Cache() for _ in model.views]

    def compute(self, sets: Sets) -> FloatArray:
        return self.model.simes(lambda view: self._of(view, sets))

    def ceilings(self, sets: Sets, floor: float | FloatArray) -> FloatArray:
        ceilings = super().ceilings(sets, floor)
        for view in self.model.views[:0:-1]:  # one category is often enough to reject a set
            if (left := ceilings > floor).any():
                bounds = len(self._views) * self._of(view, sets[left])
                ceilings[left] = np.minimum(ceilings[left], bounds)
        return ceilings

    def _of(self, view: Model, sets: Sets) -> FloatArray:
        known = self._views[view.data.target.focus]
        return known.get(sets, lambda new: view.from_scores(new, self._pvalues))

    def _pvalues(self, scores: Scores) -> FloatArray:
        scores, kurtosis, ridge = self.model.dispersed(scores)
        terms = scores.roots**2, scores.roots * scores.residuals, kurtosis
        grams = only(scores.design.gram, scores.takes)
        inflation = np.einsum("sii,sii->si", grams, invert(grams))
        takes = inflation > 0  # a column that the fit passes over is left out of every environment
        pvalues = self._test(scores.design, takes, ridge, *terms)
        # T is the same in any basis, but the cross-products of nearly collinear columns lose the
        # digits that show an environment's rank. So such a set gets orthonormal columns.
        for i in np.flatnonzero(inflation.max(axis=1) > INFLATED):
            basis = np.linalg.svd(scores.design.x[takes[i]], full_matrices=False).Vh
            own = (term[[i]] for term in terms)
            (pvalues[i],) = self._test(Design(basis), np.ones((1, len(basis)), bool), ridge, *own)
        return pvalues

    def _test(
        self,
        design: Design,
        takes: BoolArray,
        ridge: FloatArray,
        weights: FloatArray,
        errors: FloatArray,
        kurtosis: FloatArray,
    ) -> FloatArray:
        slices = self.data.rows.slices
        both = design.grams(np.vstack([weights, ridge]), slices)  # (environments, sets + 1, k, k)
        grams, ridges = only(both[:, :-1], takes), only(both[:, -1:], takes)
        sums = grouped(errors, design.x, slices) * takes
        inverse, a = invert(grams.sum(axis=0)), invert(grams + ridges)
        u = sums[..., None] - grams @ (inverse @ sums.sum(axis=0)[..., None])  # as if refitted
        statistic = (u.mT @ a @ u).sum(axis=(0, 2, 3))

        # T is a quadratic form z'Mz in the rows' standardised errors. It has mean tr M, and
        # variance 2 tr M^2 + the sum of M_ii^2 kurtosis_i. All come from small matrices.
        ag = a @ grams
        gag, mixed = grams @ ag, ag @ inverse
        shared = inverse @ gag.sum(axis=0)
        mean = np.einsum("esii->s", ag) - np.einsum("sii->s", shared)
        square = (ag * ag.mT - 2 * gag * mixed).sum(axis=(0, 2, 3))
        square += np.einsum("sij,sji->s", shared, shared)
        forms = a - mixed - mixed.mT + shared @ inverse
        diagonal = weights * np.hstack([*map(design.forms, forms, slices)])
        variance = np.maximum(2 * square + np.vecdot(diagonal**2, kurtosis), square.clip(1e-12))
        df = np.maximum(1, 2 * mean**2 / variance)
        matched = df + (statistic - mean) * np.sqrt(2 * df / variance)
        return np.where((mean < 1e-6) | (square < 1e-12), 1, chdtrc(df, matched.clip(0)))
