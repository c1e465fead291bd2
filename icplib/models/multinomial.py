"""Multinomial logit: each category but the first has a line for its log odds against the first."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd

from icplib.arrays import BoolArray, FloatArray, IntArray, Sets
from icplib.data.dataset import Dataset
from icplib.limits import WORKSPACE, check_cells
from icplib.models.base import Model, Part
from icplib.models.design import Design
from icplib.models.joint import Joint, Objective, working
from icplib.models.linear import LinearModel


class Multinomial(Joint):
    """A row has a score y - p for each category. The target's `focus` says which one is given."""

    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        counts = np.bincount(self.codes, minlength=self.count) + 0.1  # a sample may lack one
        self.null = np.outer(np.log(counts[1:] / counts[0]), np.eye(1, 1 + len(data.columns)))
        self.null = self.null.ravel()
        what = f"The information of {len(data.columns)} columns for {self.count} categories"
        check_cells(len(self.null) ** 2, what, "Merge some, or name fewer `predictors`.", WORKSPACE)

    @cached_property
    def linear(self) -> LinearModel:
        # The categories' numbers are arbitrary. Counted as they come, they show a sorted table.
        coming = pd.factorize(self.data.rows.environment * self.count + self.codes)[0]
        data = replace(self.data, target=replace(self.data.target, values=1.0 * coming))
        commonness = np.bincount(self.codes).argsort().argsort().astype(float)
        return LinearModel(data, commonness[self.codes])

    @property
    def views(self) -> list[Model]:
        views: list[Model] = [copy(self) for _ in range(self.count)]  # they share the fits
        for focus, view in enumerate(views):
            view.data = replace(self.data, target=replace(self.data.target, focus=focus))
        return views

    def predict(self, coef: FloatArray) -> FloatArray:
        """Each category's chance: (sets, categories, rows)."""
        lines = super().predict(coef.reshape(len(coef), -1, 1 + len(self.data.columns)))
        return _chances(lines.reshape(coef.shape[1], self.count - 1, -1))

    def deviances(self, sets: Sets, eta: FloatArray) -> FloatArray:
        return -2 * np.log(eta[:, self.codes, np.arange(len(self.codes))])

    def _errors(self, sets: Sets, eta: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        chance = eta[:, self.data.target.focus]
        return working((self.codes == self.data.target.focus) - chance, chance * (1 - chance))

    def _spread(self, takes: BoolArray) -> BoolArray:
        return np.tile(takes, self.count - 1)

    def _effects(self, coef: FloatArray) -> FloatArray:
        lines, focus = coef.reshape(*coef.shape[:-1], self.count - 1, -1), self.data.target.focus
        return lines[..., focus - 1, :] if focus else -lines.mean(axis=-2)  # against the others

    def _objective(self, sets: Sets, x: FloatArray, rows: IntArray, part: Part) -> Objective:
        codes, lines, design = self.codes[rows], self.count - 1, Design(x, 10 * len(sets))
        observed = ((codes == np.arange(1, self.count)[:, None]) @ x.T).ravel()
        own = codes * len(rows) + np.arange(len(rows))

        def objective(coef: FloatArray, _: IntArray) -> tuple[FloatArray, FloatArray, FloatArray]:
            count = len(coef)
            chances = _chances((coef.reshape(-1, len(x)) @ x).reshape(count, lines, -1))
            deviance = -2 * np.log(chances.reshape(count, -1).take(own, axis=1)).sum(axis=1)
            information = np.empty((count, lines, len(x), lines, len(x)))
            for a, b in combinations_with_replacement(range(lines), 2):
                (block,) = design.grams(chances[:, 1 + a] * ((a == b) - chances[:, 1 + b]))
                information[:, a, :, b] = information[:, b, :, a] = block
            score = observed - (chances[:, 1:] @ x.T).reshape(count, -1)
            return deviance, score, information.reshape(count, len(observed), -1)

        return objective


def _chances(log_odds: FloatArray) -> FloatArray:
    """Softmax, with the first category put back. No chance rounds to 0."""
    odds = np.concatenate([np.zeros_like(log_odds[:, :1]), log_odds], axis=1)
    if np.abs(log_odds).max() > 300:
        odds = np.maximum(odds - odds.max(axis=1, keepdims=True), -600)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=1, keepdims=True)
    return odds
