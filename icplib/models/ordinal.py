"""Proportional odds: P(Y <= j) = expit(cut_j - x'beta). The slopes come first, then the cuts."""

import numpy as np
from scipy.special import logit

from icplib.arrays import BoolArray, FloatArray, IntArray, Sets
from icplib.data.dataset import Dataset
from icplib.models.base import Part
from icplib.models.design import Design
from icplib.models.joint import FINITE, Joint, Objective, working


class Ordinal(Joint):
    """A row's score is P(Y < y) - P(Y > y): how high its category is, among those expected."""

    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        counts = np.bincount(self.codes, minlength=self.count) + 0.1  # a sample may lack one
        self.null = np.append(0 * data.center, logit(counts.cumsum()[:-1] / counts.sum()))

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

    def _solve(self, sets: Sets, start: FloatArray, part: Part, chosen: tuple) -> FloatArray:
        fits = super()._solve(sets, start, part, chosen)
        for fit, e in zip(fits, chosen, strict=True):  # close the categories that a fit never saw
            present, cuts = np.unique(self.codes[self._rows_of(part, e)]), fit[:, 1 - self.count :]
            known = np.pad(cuts[:, present[:-1]], [(0, 0), (1, 1)], constant_values=(-1e6, 1e6))
            cuts[:] = known[:, present.searchsorted(np.arange(self.count - 1), "right")]
        return fits

    def _objective(self, sets: Sets, x: FloatArray, rows: IntArray, part: Part) -> Objective:
        # Between the cuts l and u lies the chance expit(u - eta) expit(eta - l) (1 - exp(l - u)).
        # So each row is two logistic events, and each category adds a term for its width.
        present, rank, counts = np.unique(self.codes[rows], False, True, True)
        cuts = np.eye(self.count - 1)[:, present[:-1]]
        under, over = rank < len(present) - 1, rank > 0
        events = [[-x[1:, under], x[1:, over]], [cuts[:, rank[under]], -cuts[:, rank[over] - 1]]]
        design, counts = Design(np.block(events), 4 * len(sets)), counts[1:-1]
        widths = np.pad(np.diff(cuts), [(len(x) - 1, 0), (0, 0)])

        def objective(coef: FloatArray, _: IntArray) -> tuple[FloatArray, FloatArray, FloatArray]:
            against, gaps = np.exp(np.minimum(-coef @ design.x, FINITE)), coef @ widths
            total, push = 1 + against, 1 / np.expm1(gaps)
            missed = against / total
            deviance = 2 * (np.log(total).sum(axis=1) - np.log(-np.expm1(-gaps)) @ counts)
            narrow = (counts * push * (1 + push))[:, None] * widths @ widths.T
            score = missed @ design.x.T + counts * push @ widths.T
            return deviance, score, design.grams(missed / total)[0] + narrow

        return objective
