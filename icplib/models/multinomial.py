"""Multinomial logit: each category but the first has a line for its log odds against the first."""

from copy import copy
from dataclasses import replace
from itertools import combinations

import numpy as np

from icplib.arrays import BoolArray, FloatArray, IntArray, Sets
from icplib.data.dataset import Dataset
from icplib.limits import WORKSPACE, check_cells
from icplib.models.base import Model
from icplib.models.design import Stack, Totals
from icplib.models.joint import FINITE, Joint, working
from icplib.models.newton import Objective


class Multinomial(Joint):
    """A row has a score y - p for each category. The target's `focus` says which one is given."""

    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        counts = np.bincount(self.codes, minlength=self.count) + 0.1  # a sample may lack one
        self.null = np.outer(np.log(counts[1:] / counts[0]), np.eye(1, 1 + len(data.columns)))
        self.null, self._x = self.null.ravel(), self.design(np.arange(len(data.columns)))
        self.effort = 0.5 + self.count**2 / 6
        what = f"The information of {len(data.columns)} columns for {self.count} categories"
        check_cells(len(self.null) ** 2, what, "Merge some, or name fewer `predictors`.", WORKSPACE)

    @property
    def views(self) -> list[Model]:
        views: list[Model] = [copy(self) for _ in range(self.count)]  # they share the fits
        for focus, view in enumerate(views):
            view.data = replace(self.data, target=replace(self.data.target, focus=focus))
        return views

    def predict(self, coef: FloatArray) -> FloatArray:
        """Each category's chance: (categories, sets, rows)."""
        groups = self.data.rows.slices if len(coef) > 1 else [slice(None)]
        each = [self._chances(c, self._x[:, rows]) for c, rows in zip(coef, groups, strict=True)]
        return np.concatenate(each, axis=-1) if len(each) > 1 else each[0]

    def _chances(self, coef: FloatArray, x: FloatArray) -> FloatArray:
        """The same for a design, or a stack of them."""
        odds = np.empty((self.count, *coef.shape[:-1], x.shape[-1]), x.dtype)
        lines = coef.astype(x.dtype).reshape(*coef.shape[:-1], self.count - 1, -1)
        np.matmul(np.moveaxis(lines, -2, 0), x, odds[1:])
        if max(odds[1:].max(), -odds[1:].min()) < FINITE / 3:
            odds[0] = 1
            np.exp(odds[1:], odds[1:])
        else:  # no chance may round to 0
            odds[0] = 0
            np.exp(np.maximum(odds - odds.max(axis=0), -FINITE), odds)
        odds /= odds.sum(axis=0)
        return odds

    def deviances(self, sets: Sets, eta: FloatArray) -> FloatArray:
        return -2 * np.log(np.take_along_axis(eta, self.codes[None, None], axis=0)[0])

    def _errors(self, sets: Sets, eta: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        chance = eta[self.data.target.focus]
        return working((self.codes == self.data.target.focus) - chance, chance * (1 - chance))

    def _spread(self, takes: BoolArray) -> BoolArray:
        return np.tile(takes, self.count - 1)

    def _effects(self, coef: FloatArray) -> FloatArray:
        lines, focus = coef.reshape(*coef.shape[:-1], self.count - 1, -1), self.data.target.focus
        return lines[..., focus - 1, :] if focus else -lines.mean(axis=-2)  # against the others

    def _objective(self, sets: Sets, stack: Stack) -> Objective:
        own = np.array([stack.take(self.codes == k) for k in range(self.count)])
        width = stack.width

        def objective(coef: FloatArray, _: IntArray) -> Totals:
            chances = self._chances(coef, stack.columns)
            blocks = np.zeros((self.count, self.count, *coef.shape[:2], width, width))
            for a, b in combinations(range(self.count), 2):
                blocks[a, b] = blocks[b, a] = -stack.grams(chances[a] * chances[b])[0]
            blocks[np.diag_indices(self.count)] = -blocks.sum(axis=0)  # 1 - p would lose digits
            information = blocks[1:, 1:].transpose(2, 3, 0, 4, 1, 5).reshape(*coef.shape, -1)
            logs = np.log(np.einsum("k...,k...->...", chances, own))
            chances -= own
            score = -np.dstack([*chances[1:] @ stack.pulls.mT])
            return -2 * np.vecdot(logs, stack.weights), score, information

        return objective
