"""A first look at a sample of a long table, for the tests that must read every row."""

from functools import cached_property

import numpy as np

from icplib.arrays import FloatArray, Sets
from icplib.invariance.base import ModelTest
from icplib.models import model_of
from icplib.models.tails import SMALLEST

SAMPLE = 3000  # rows: enough to reject most sets that lack a cause
LONG = 5 * SAMPLE  # rows; in a shorter table, the look would cost more than it saves
SHARE = 1e-5  # of alpha: so little that it is safe however rough the test's far tail


class GlancingTest(ModelTest):
    """Also rejects a set that the same test rejects beyond doubt on a sample of the rows."""

    @cached_property
    def glance(self) -> ModelTest | None:
        data = self.data.sample(SAMPLE) if len(self.data.y) > LONG else self.data
        return None if data is self.data or not np.ptp(data.y) else type(self)(model_of(data))

    def pvalues(self, sets: Sets, floor: float | FloatArray = 0.0) -> FloatArray:
        return super().pvalues(sets, np.maximum(floor, SMALLEST) if self.glance else floor)

    def ceilings(self, sets: Sets, floor: float | FloatArray) -> FloatArray:
        if self.glance is None:
            return np.ones(len(sets))
        return np.minimum(1, self.glance.pvalues(sets, SHARE * floor) / SHARE)

    def work(self, sets: Sets) -> float:
        if self.glance is None:
            return super().work(sets)
        first = self.glance.work(sets)
        return first + super().work(sets[self.glance.pvalues(sets) > SHARE * SMALLEST])
