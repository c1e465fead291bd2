"""Proportional odds: P(Y <= j) = expit(cut_j - x'beta). The slopes come first, then the cuts."""

import numpy as np
from scipy.special import logit

from icplib.arrays import BoolArray, FloatArray, IntArray, Sets
from icplib.data.dataset import Dataset
from icplib.models.design import Stack, Totals
from icplib.models.joint import FINITE, Joint, working
from icplib.models.newton import Objective


class Ordinal(Joint):
    """A row's score is P(Y < y) - P(Y > y): how high its category is, among those expected."""

    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        counts = np.bincount(self.codes, minlength=self.count) + 0.1  # a sample may lack one
        self.null = np.append(0 * data.center, logit(counts.cumsum()[:-1] / counts.sum()))
        self.effort = 1 + self.count / 4

    def predict(self, coef: FloatArray) -> FloatArray:
        """The chance of lying below each category, and then 1: (sets, categories + 1, rows)."""
        cuts = np.pad(coef[..., 1 - self.count :], [(0, 0), (0, 0), (1, 1)])
        cuts[..., 0], cuts[..., -1] = -np.inf, np.inf
        cuts = np.moveaxis(cuts, 0, -1)
        cuts = self.data.rows.repeat(cuts) if len(coef) > 1 else cuts
        eta = super().predict(self._effects(coef))
        return 1 / (1 + np.exp(np.minimum(eta[:, None] - cuts, FINITE)))

    def deviances(self, sets: Sets, eta: FloatArray) -> FloatArray:
        below, up_to = self._around(eta)
        return -2 * np.log(np.maximum(up_to - below, 1e-300))

    def _errors(self, sets: Sets, eta: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        (below, up_to), chances = self._around(eta), np.diff(eta, axis=1)
        return working(below + up_to - 1, (1 - np.einsum("skn,skn,skn->sn", *[chances] * 3)) / 3)

    def _around(self, cumulative: FloatArray) -> tuple[FloatArray, FloatArray]:
        rows = np.arange(len(self.codes))
        return cumulative[:, self.codes, rows], cumulative[:, self.codes + 1, rows]

    def _spread(self, takes: BoolArray) -> BoolArray:
        return np.concatenate([takes[..., 1:], *[takes[..., :1]] * (self.count - 1)], axis=-1)

    def _effects(self, coef: FloatArray) -> FloatArray:
        return np.insert(coef[..., : 1 - self.count], 0, 0, axis=-1)

    def _solve(self, sets: Sets, start: FloatArray, groups: list[IntArray]) -> FloatArray:
        fits = super()._solve(sets, start, groups)
        for fit, rows in zip(fits, groups, strict=True):  # close the categories that it never saw
            present, cuts = np.unique(self.codes[rows]), fit[:, 1 - self.count :]
            known = np.pad(cuts[:, present[:-1]], [(0, 0), (1, 1)], constant_values=(-1e6, 1e6))
            cuts[:] = known[:, present.searchsorted(np.arange(self.count - 1), "right")]
        return fits

    def _objective(self, sets: Sets, stack: Stack) -> Objective:
        # Between the cuts l and u lies the chance expit(u - eta) expit(eta - l) (1 - exp(l - u)).
        # So each row is two logistic events, and each category adds a term for its width.
        x, levels = stack.columns[:, 1:], np.arange(self.count)
        own = (stack.take(self.codes) == levels[:, None]) * stack.weights
        counts = own.sum(axis=-1)[:, None]
        # Each group uses the cuts above the categories that it has: (groups, cuts, categories).
        highest = np.maximum.accumulate(np.where(counts > 0, levels, -1), axis=-1)
        upper = (levels[:-1, None] == levels) & (levels < highest[..., -1:])
        lower = levels[:-1, None] == np.insert(highest[..., :-1], 0, -1, axis=-1)
        design = np.block([[-x, x], [upper @ own, -(lower @ own)]])
        real = np.abs(design[:, 1 - self.count :]).sum(axis=1)  # 0 for an event without a cut
        rows = np.flatnonzero(real.any(axis=0))
        events = Stack(design.take(rows, axis=-1), rows, real[:, rows], 2 * len(sets))
        counts *= (upper.any(axis=1) & lower.any(axis=1))[:, None]
        widths = np.pad(1.0 * upper - lower, [(0, 0), (x.shape[1], 0), (0, 0)])

        def objective(coef: FloatArray, _: IntArray) -> Totals:
            against = np.exp(np.minimum(events.predict(-coef), FINITE))
            missed = against / (total := 1 + against)
            deviance, score, information = events.totals(np.log(total), missed, missed / total)
            gaps = np.where(counts > 0, coef @ widths, 1)
            push = 1 / np.expm1(gaps)
            deviance = 2 * (deviance - np.vecdot(np.log(-np.expm1(-gaps)), counts))
            narrow = (counts * push * (1 + push))[..., None, :] * widths[:, None]
            score += counts * push @ widths.mT
            return deviance, score, information + narrow @ widths[:, None].mT

        return objective
