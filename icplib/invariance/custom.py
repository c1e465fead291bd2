"""A reader's own test, given as a function of the rows."""

import time
from collections.abc import Callable, Iterator
from numbers import Real

import numpy as np

from icplib.arrays import BoolArray, FloatArray, Sets
from icplib.data.dataset import labels
from icplib.errors import DataError
from icplib.invariance.base import ModelTest
from icplib.models import model_of
from icplib.models.base import Model
from icplib.models.curvature import bend
from icplib.models.work import price

PValueFunction = Callable[[FloatArray, FloatArray, np.ndarray], float]


class CustomTest(ModelTest):
    """Calls `function(x, y, environment)` for each set.

    The arrays are copies in the user's units, sorted by environment; `x` has no intercept.
    Nothing but a clock can tell what a reader's code costs, so it is timed unless given a `cost`.
    """

    robust = True  # nothing is known of the noise that the function allows

    def __init__(self, model: Model, function: PValueFunction, cost: float | None = None) -> None:
        super().__init__(model)
        data = self.data
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__)
        self.cost = cost or price(steps=1000, values=10 * data.x.size)  # a guess, to begin with
        self.timed = cost is None
        self.labels = labels(data.environments).to_numpy()[data.rows.environment]
        self.y = data.y if data.rows.event is None else np.column_stack([data.y, data.rows.event])
        x = data.original(slice(None))
        whole = np.abs(x - x.round()) < 1e-13 * np.abs(x).max(axis=0)
        self.x = np.where(whole.all(axis=0), x.round(), x)  # so that a dummy is exactly 0 or 1

    @property
    def capacity(self) -> int:
        return self.data.x.shape[1]

    def mean_model(self, members: BoolArray) -> Model:
        # The function's own is unknown, so let the mean bend wherever the data show that it does.
        data = self.data.with_variables(members)
        return model_of(bend(data, data.everything))

    def remarks(self, rejected: bool) -> Iterator[str]:
        yield "The test has a model of its own; this one serves for the intervals and the guards."

    def compute(self, sets: Sets) -> FloatArray:
        pvalues, start = np.empty(len(sets)), time.perf_counter()
        for row, take in enumerate(self.data.columns_of(sets)):
            value = self.function(self.x[:, take], self.y.copy(), self.labels.copy())
            if isinstance(value, bool) or not (isinstance(value, Real) and 0 <= float(value) <= 1):
                raise DataError(
                    f"The test {self.name} returned {value!r} for the set "
                    f"{self.data.names(sets[row])}. It must return one p-value, from 0 to 1."
                )
            pvalues[row] = value
        if self.timed:
            self.cost = (self.cost + (time.perf_counter() - start) / len(sets)) / 2
        return pvalues
