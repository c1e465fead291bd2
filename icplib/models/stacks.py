"""Generalised linear fits of many sets on several groups of rows, side by side."""

from collections.abc import Iterator

import numpy as np

from icplib.arrays import BoolArray, FloatArray, IntArray
from icplib.models.design import Design, only
from icplib.models.factors import eliminate
from icplib.models.likelihood import CERTAIN, Likelihood
from icplib.models.newton import RUNAWAY, Local, approach, newton

PIECE = 15_000  # rows times fits worked on at once, so that each pass stays in the fastest cache
TOGETHER = 2**19  # rows times fits that take their steps together, and share the cost of the calls


def like_sizes(groups: list[IntArray]) -> Iterator[IntArray]:
    """Gather the groups of rows that are small and of like size."""
    left = sorted(range(len(groups)), key=lambda group: len(groups[group]))
    while left:
        size, stack = len(groups[left[-1]]), [left.pop()]
        while left and (len(stack) + 1) * size <= PIECE and 2 * len(groups[left[-1]]) > size:
            stack.append(left.pop())
        yield np.array(stack)


class Stack:
    """Groups of rows, padded to one length with rows of no weight.

    `table` has the rows y, trials and offset, and then the design that `count` sets will share.
    Without `pearson` that statistic is NaN, which spares a pass over the rows.
    """

    def __init__(
        self, table: FloatArray, groups: list[IntArray], count: float, pearson: bool = True
    ) -> None:
        sizes = np.array([len(group) for group in groups])
        real = np.arange(sizes.max()) < sizes[:, None]
        index = np.repeat([[group[0]] for group in groups], sizes.max(), axis=1)
        index[real] = np.concatenate(groups)
        table = table.take(index, axis=1).swapaxes(0, 1)  # (groups, 3 + columns, rows)
        table[:, 1] *= real
        self.fine, self.rough = Sums(table, count), Sums(table.astype(np.float32), count)
        self.y, self.grams = self.fine.y, self.fine.pulls @ self.fine.x.mT
        self.full_rank, self.pearson = eliminate(self.grams)[1].all(), pearson

    @np.errstate(all="ignore")  # a trial step may overflow; it is then shortened
    def fit(
        self, likelihood: Likelihood, takes: BoolArray, coef: FloatArray, null: float, grain: float
    ) -> FloatArray:
        """Deviance (NaN if there is no fit), Pearson's statistic, rank, and the coefficients.

        The fits start from `coef` (groups, sets, columns), or failing that from `null`.
        """
        free, exact = np.broadcast_to(takes, coef.shape), likelihood.exact
        if not self.full_rank:  # aliased columns stay put
            _, free = eliminate(only(self.grams[:, None], takes))
        if exact:
            approach(self.rough.local(likelihood), coef, free)
        deviance, failed = newton(self.fine.local(likelihood), coef, free, grain, exact)
        if failed.any():
            # The start was too far out. Or the best mean lies on the edge of its range, where
            # steps jam: drawing y inwards puts a barrier there, which we lower by degrees.
            again = np.zeros_like(coef)
            again[..., 0] = null
            barrier = likelihood.edged and not likelihood.convex
            for share in 10.0 ** -np.arange(1, 12) if barrier else [0.0]:
                lower, lost = newton(self.fine.local(likelihood, share), again, free, grain, exact)
            # Where a spline separates one tail, rounding stops the fit a little short.
            lost &= ~(likelihood.convex & (np.abs(again).max(axis=-1) > RUNAWAY))
            coef[failed], deviance[failed] = again[failed], np.where(lost, np.nan, lower)[failed]
        pearson = self.fine.pearson(likelihood, coef) if self.pearson else deviance * np.nan
        return np.dstack([np.maximum(deviance, 0), pearson, free.sum(axis=-1), coef])


class Sums:
    """Sums over a stack's rows, in the precision of its table. Single precision is the quicker."""

    def __init__(self, table: FloatArray, count: float) -> None:
        self.y, self.trials, self.offset, self.x = np.split(table, [1, 2, 3], axis=1)
        self.pulls, self.design = self.x * self.trials, Design(self.x * self.trials**0.5, count)
        self.shifted = self.offset.any()

    def local(self, likelihood: Likelihood, inwards: float = 0.0) -> Local:
        """What Newton's method needs, with y drawn `inwards` by a share of its way to 1/2."""
        y = self.y + inwards * (0.5 - self.y) if inwards else self.y
        whole = (y == y.round()).all()
        constant = 0.0 if whole else (likelihood.constant(y) * self.trials).sum(axis=-1)

        def local(coef: FloatArray, sets: IntArray) -> tuple[FloatArray, FloatArray, FloatArray]:
            own, total = likelihood.of_sets(sets), np.zeros(coef.shape[:2]) + constant
            gradient, hessian = np.zeros_like(coef), np.zeros(())
            for rows, eta in self._pieces(coef):
                deviance, score, curvature = own.terms(eta, y[..., rows])
                total += np.vecdot(deviance, self.trials[..., rows])
                gradient += score @ self.pulls[..., rows].mT
                hessian = hessian + self.design.products(curvature, rows)
            return total, gradient, self.design.square(hessian)

        return local

    def pearson(self, likelihood: Likelihood, coef: FloatArray) -> FloatArray:
        """Pearson's statistic of each fit."""
        pearson = np.zeros(coef.shape[:2])
        for rows, eta in self._pieces(coef):
            mean, _, variance = likelihood.moments(eta)
            variance = np.maximum(variance, CERTAIN * likelihood.binomial)
            pearson += np.vecdot((self.y[..., rows] - mean) ** 2 / variance, self.trials[..., rows])
        return pearson

    def _pieces(self, coef: FloatArray) -> Iterator[tuple[slice, FloatArray]]:
        """A few rows at a time, with their linear predictor in each fit."""
        coef = coef.astype(self.x.dtype)
        step = max(64, 8 * PIECE // coef[..., 0].nbytes)
        for start in range(0, self.x.shape[-1], step):
            rows = slice(start, start + step)
            eta = coef @ self.x[..., rows]
            yield rows, eta + self.offset[..., rows] if self.shifted else eta
