"""Proportional hazards, with Efron's rule for tied times.

Partial likelihoods of different rows cannot be compared. So a fit to some of the environments
keeps the baseline hazard of the set's pooled fit, and has its own level and slopes. Follow-up may
then differ between environments as it likes.
"""

from functools import cached_property

import numpy as np

from icplib.arrays import FloatArray, IntArray, Sets
from icplib.data.dataset import Dataset
from icplib.models.cache import Cache
from icplib.models.design import Design, Stack, Totals
from icplib.models.joint import FINITE, Joint, working
from icplib.models.linear import LinearModel
from icplib.models.newton import Objective

COARSE = 0.01  # of those at risk share an event's time; below this, Efron's rule is near enough
SWEEPS = 6  # unless nearly all at risk have their event at once, each gains most of a digit


class Cox(Joint):
    """A row's score is its martingale residual: its event, less its cumulative hazard."""

    monotone = False  # the baseline of the separate fits moves with the set
    effort = 2.0

    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        self.null, self._baselines = np.zeros(1 + len(data.columns)), Cache()
        self.event = np.ones(len(data.y)) if data.rows.event is None else data.rows.event
        # With the latest first, and tied events last, each risk set is the first so many rows.
        self.order = np.lexsort([self.event, -data.y])
        self.ends = np.flatnonzero(self.event[self.order])
        _, first, tie, sizes = np.unique(-data.y[self.order[self.ends]], True, True, True)
        self.first, self.last = self.ends[first][tie], self.ends[first + sizes - 1][tie]
        #: Efron: by the time of a tied event, this share of its tie has left the risk set.
        self.gone = (self.ends - self.first) / sizes[tie]
        self.coarse = np.sum((sizes[tie] - 1) / (self.last + 1)) > COARSE * len(self.ends)

    @cached_property
    def linear(self) -> LinearModel:
        # The times themselves would show the censoring, which is no part of the model.
        hazard = np.empty(len(self.event))
        hazard[self.order] = self._hazards(np.zeros((1, len(hazard))))[2][0]
        return LinearModel(self.data, self.event - hazard)

    def deviances(self, sets: Sets, eta: FloatArray) -> FloatArray:
        expected = np.exp(np.minimum(eta + self._baseline(sets)[:, 0], FINITE))
        return 2 * (expected - self.event * (1 + np.log(expected + 1e-300)))

    def _errors(self, sets: Sets, eta: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        if not self.coarse:
            expected = np.exp(np.minimum(eta + self._baseline(sets)[:, 0], FINITE / 10))
        else:  # Efron's rule has also shrunk the slopes, which one secant step undoes
            near, far = (np.vecdot(self.event - self._grouped(k * eta), eta) for k in (1, 1.05))
            step = 0.05 * near / np.maximum(near - far, 1e-9)
            expected = self._grouped(eta * (1 + step.clip(-0.5, 1))[:, None])
        # The event and the hazard both estimate the score's variance. With this mix of them, a
        # squared score over its weight matches the deviance to third order, and has light tails.
        return working(self.event - expected, (self.event + 2 * expected) / 3)

    def _grouped(self, eta: FloatArray) -> FloatArray:
        """Each row's cumulative hazard, if tied events lie anywhere in an interval.

        Efron's rule has them all at risk for half of it. But a row of high risk goes sooner, and
        on coarse times that would pass for a difference between environments.
        """
        risks = np.exp(np.maximum(eta - eta.max(axis=1, keepdims=True), -FINITE))[:, self.order]
        first, starts, tie, sizes = np.unique(self.first, True, True, True)
        survivors = risks.cumsum(axis=1)[:, first - 1] * (first > 0)
        dying, share = risks[:, self.ends], 1.0
        for _ in range(SWEEPS):  # each interval's hazard, and the share of it that a row lived
            steps = sizes / (survivors + np.add.reduceat(dying * share, starts, axis=1))
            own = (dying * steps[:, tie]).clip(1e-4, FINITE)
            share = 1 - (1 - 1 / sizes[tie]) * (1 - 1 / own + 1 / np.expm1(own))
        sums = np.pad(steps[:, ::-1].cumsum(axis=1)[:, ::-1], [(0, 0), (0, 1)])
        expected = risks * sums[:, first.searchsorted(np.arange(eta.shape[1]), "right")]
        expected[:, self.ends] += dying * steps[:, tie] * share
        return expected[:, self.order.argsort()]

    def _at_risk(self, values: FloatArray) -> FloatArray:
        """For each event, the sum of sorted `values` (..., rows) over its risk set."""
        sums = values.cumsum(axis=-1)
        total = sums.take(self.last, axis=-1)
        if self.gone.any():
            total -= self.gone * (total - sums.take(self.first - 1, axis=-1) * (self.first > 0))
        return total

    def _hazards(self, eta: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """On the sorted rows: their risks, each event's total risk, and the baseline's sum."""
        risks = np.exp(eta - eta.max(axis=1, keepdims=True))
        totals, steps = self._at_risk(risks), np.zeros((len(eta), 1 + eta.shape[1]))
        offsets = steps.shape[1] * np.arange(len(eta))[:, None]
        for end, share in (self.last + 1, 1 - self.gone), (self.first, self.gone):
            places = (offsets + end).ravel()
            steps += np.bincount(places, (share / totals).ravel(), steps.size).reshape(steps.shape)
        return risks, totals, steps[:, :0:-1].cumsum(axis=1)[:, ::-1]

    def _baseline(self, sets: Sets) -> FloatArray:
        """(sets, 2, rows): the logs of the baseline's sum up to each row, and of its last step."""

        def compute(new: Sets) -> FloatArray:
            eta = self.predict(self.coefficients(new, "pooled"))[:, self.order]
            (_, totals, sums), logs = self._hazards(eta), np.zeros((len(new), 2, eta.shape[1]))
            logs[:, 0, self.order] = np.log(sums + 1e-300)
            logs[:, 1, self.order[self.ends]] = -np.log(totals)
            return logs - eta.max(axis=1)[:, None, None]

        return self._baselines.get(sets, compute)

    def _objective(self, sets: Sets, stack: Stack) -> Objective:
        if stack.rows.shape != (1, len(self.event)):
            return self._poisson(sets, stack)
        x = stack.columns[0].take(self.order, axis=1)
        x[0] = 0  # the baseline takes the intercept's place
        design, observed = Design(x, 4 * len(sets)), x[:, self.ends].sum(axis=1)

        def objective(coef: FloatArray, _: IntArray) -> Totals:
            risks, totals, sums = self._hazards(eta := coef[0].astype(x.dtype) @ x)
            deviance = np.log(totals).sum(axis=1) + len(self.ends) * eta.max(axis=1)
            information = design.grams(expected := risks * sums)
            for own, risk, total in zip(information[0], risks, totals, strict=True):
                means = self._at_risk(x * risk) / total
                own -= means @ means.T
            deviance[~np.isfinite(information).all(axis=(0, 2, 3))] = np.inf
            return 2 * (deviance - coef @ observed), observed - expected[None] @ x.T, information

        return objective

    def _poisson(self, sets: Sets, stack: Stack) -> Objective:
        """The likelihood at a fixed baseline. Over all rows it is the partial likelihood."""
        baseline = self._baseline(sets).take(stack.rows, axis=-1).astype(stack.x.dtype)
        (offset, steps), event = baseline.transpose(1, 2, 0, 3), stack.take(self.event)

        def objective(coef: FloatArray, i: IntArray) -> Totals:
            expected = np.exp((eta := stack.predict(coef)) + offset[:, i])
            deviance = 2 * (expected - (1 + eta + steps[:, i]) * event)
            return stack.totals(deviance, event - expected, expected)

        return objective
