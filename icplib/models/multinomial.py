"""Multinomial logit: each category but the first has a line for its log odds against the first."""

from copy import copy
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from icplib.arrays import BoolArray, FloatArray, IntArray, Sets
from icplib.data.dataset import Dataset
from icplib.limits import WORKSPACE, check_cells
from icplib.models.base import Model, Part
from icplib.models.design import Design
from icplib.models.joint import FINITE, Joint, Objective, working


class Multinomial(Joint):
    """A row has a score y - p for each category. The target's `focus` says which one is given."""

    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        counts = np.bincount(self.codes, minlength=self.count) + 0.1  # a sample may lack one
        self.null = np.outer(np.log(counts[1:] / counts[0]), np.eye(1, 1 + len(data.columns)))
        self.null, self._x = self.null.ravel(), self.design(np.arange(len(data.columns)))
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

    def _chances(self, coef: FloatArray, x: FloatArray, room: Any = None) -> FloatArray:
        """The same for a design. Most of the time goes here, so it can reuse the array `room`."""
        odds = np.ndarray((self.count, len(coef), x.shape[1]), float, room)
        lines = coef.reshape(len(coef), self.count - 1, -1).swapaxes(0, 1)
        np.matmul(lines.reshape(-1, len(x)), x, odds[1:].reshape(-1, x.shape[1]))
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

    def _objective(self, sets: Sets, x: FloatArray, rows: IntArray, part: Part) -> Objective:
        own = (self.codes[rows] == np.arange(self.count)[:, None]).astype(float)
        design, size = Design(x, 10 * len(sets)), (self.count - 1) * len(x)
        room, pair = np.empty((len(sets), *own.shape)), np.empty((len(sets), len(rows)))

        def objective(coef: FloatArray, _: IntArray) -> tuple[FloatArray, FloatArray, FloatArray]:
            chances = self._chances(coef, x, room)
            blocks = np.zeros((self.count, self.count, len(coef), len(x), len(x)))
            for a, b in combinations(range(self.count), 2):
                both = np.multiply(chances[a], chances[b], pair[: len(coef)])
                blocks[a, b] = blocks[b, a] = -design.grams(both)[0]
            blocks[np.diag_indices(self.count)] = -blocks.sum(axis=0)  # 1 - p would lose digits
            information = blocks[1:, 1:].transpose(2, 0, 3, 1, 4).reshape(-1, size, size)
            deviance = -2 * np.log(np.einsum("ksn,kn->sn", chances, own)).sum(axis=1)
            chances -= own[:, None]
            return deviance, -np.hstack([*chances[1:] @ x.T]), information

        return objective
