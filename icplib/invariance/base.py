"""A test bound to a model. Besides p-values it gives regions, and says what it assumes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from icplib.arrays import BoolArray, FloatArray, IntArray, Sets
from icplib.data.dataset import ALWAYS
from icplib.models import model_of
from icplib.models.base import Model
from icplib.models.linear import LinearModel
from icplib.models.regions import Shape, ellipsoids_hold, intervals, margins
from icplib.models.work import price
from icplib.search.interface import Test


class ModelTest(Test):
    """The base of every test on data. Its regions are those of the pooled fit."""

    #: Whether it allows for noise that breaks the family's law. Its regions are then sandwiches.
    robust = False
    #: The share of the target's variance by which it lets invariance fail.
    tolerance = 0.0

    def __init__(self, model: Model) -> None:
        self.model, self.data, self.dispersion = model, model.data, model.dispersion
        self.call_cost = model.call_cost(1)

    @property
    def capacity(self) -> int:
        """The most columns in a set that these rows can test."""
        return int(self.data.sizes.max()) - 2

    def influence(self, required: Sets, allowed: Sets) -> FloatArray:
        return self.model.linear.influence(required, allowed)

    def mean_model(self, members: BoolArray) -> Model:
        """The model of the mean that this test assumes, on one set's variables alone."""
        return model_of(self.data.with_variables(members))

    def hang_on_noise(self, sets: Sets) -> BoolArray:
        """Which sets the default might accept, if it knew that the noise is uneven."""
        return np.zeros(len(sets), bool)

    def reverse(self) -> Any:
        """The choice of test for the reverse check; None if no regression can guard its answer."""
        return "auto"

    def remarks(self, rejected: bool) -> Iterator[str]:
        """What the reader of a summary should know of this test on these data."""
        yield from ()

    def region_remarks(self, limits: FloatArray) -> Iterator[str]:
        """The same for these intervals."""
        yield from ()

    def curves(self, members: BoolArray) -> IntArray:
        """The variables of a set whose fitted effects are curves, and can be drawn."""
        data, used = self.data, self.data.columns_of(members)
        bent = (used & data.is_bend & (data.owner != ALWAYS)).any()
        return np.setdiff1d(data.owner[used & data.is_numeric & bent], ALWAYS)

    def advice(self, noise: str | None, missed: bool) -> Iterator[str]:
        """Another test to try, given the kind of noise, or that this one missed differences."""
        if noise and not self.robust:
            yield f'Use test="auto": the test "{self.name}" does not allow for {noise}.'
        elif missed and not self.robust:
            yield f'Try test="auto": the test "{self.name}" missed these differences.'

    def coverage(self, alpha: float) -> float:
        """The level of the union of regions: alpha goes to the test, and again to the region."""
        return max(0, 1 - 2 * alpha)

    def widest(self) -> BoolArray:
        """Variables whose removal from a set can only shrink its region."""
        return ~self.data.everything

    @property
    def region_cost(self) -> float:
        """The price of one set's intervals."""
        units = sum(len(clusters.starts) for clusters in self.data.rows.units)
        rows = price(50, 3 * self.data.x.size + 30 * units * (5 + len(self.data.columns)) ** 2)
        if isinstance(self.model, LinearModel):
            return self.model.cost(4) + self.robust * rows
        return rows + price(50, 7 * self.data.x.size)

    def intervals(self, sets: Sets, alpha: float, shape: Shape) -> tuple[FloatArray, FloatArray]:
        """Each set's lower and upper limits (effects, sets), in the model's units."""
        nothing, views = ~self.data.everything, self.model.views[1:] or [self.model]
        base_rank = views[0].scores(nothing).rank.item() if ALWAYS in self.data.owner else 1
        found = (margins(view, sets, self.robust, self.dispersion) for view in views)
        limits = [intervals(one, alpha / len(views), shape, base_rank) for one in found]
        lower, upper = np.stack(limits, axis=2).reshape(2, -1, len(sets))
        return lower, upper

    def covers(self, sets: Sets, point: FloatArray, slack: FloatArray, alpha: float) -> BoolArray:
        """Whether each set's ellipsoid holds `point` plus some mix of the columns of `slack`."""
        shape = point, slack, alpha, self.robust, self.dispersion
        return self.model.from_scores(sets, lambda scores: ellipsoids_hold(scores, *shape))
