"""What the search asks of an invariance test."""

from functools import cached_property

import numpy as np

from icplib.arrays import FloatArray, Sets
from icplib.models.cache import Cache
from icplib.models.work import CALL, price


class Test:
    """A test of invariance, bound to its data. It answers for a batch of sets at once.

    A set is accepted at level alpha when its p-value is above alpha. A quick test gives
    `pvalues`. A slow one gives `compute`, whose answers are kept. The rest speeds up the search.
    """

    __test__ = False  # not one of pytest's

    #: What the summary calls the test.
    name: str
    #: The price of one set's p-value. In the library's own tests it comes from the data's shape,
    #: so the work budget gives the same answer on every machine.
    cost: float = price(steps=100)
    #: The price of asking, however few the sets.
    call_cost = CALL
    #: The price of one block in `bounds`, or None if the test offers none.
    bound_cost: float | None = None

    def pvalues(self, sets: Sets, floor: float | FloatArray = 0.0) -> FloatArray:
        """The p-value of each set.

        The caller does not care about values at or below `floor` (one for all sets, or one
        each). There, any upper bound that is also at or below `floor` will do.
        """
        pvalues = self.ceilings(sets, floor)
        if (passed := pvalues > floor).any():
            pvalues[passed] = self._known.get(sets[passed], self.compute).clip(0, pvalues[passed])
        return pvalues

    def compute(self, sets: Sets) -> FloatArray:
        """Each set's p-value, unless its ceiling is lower."""
        raise NotImplementedError

    def ceilings(self, sets: Sets, floor: float | FloatArray) -> FloatArray:
        """A cheaper first look, which may show that a set is at or below its floor."""
        return np.ones(len(sets))

    def work(self, sets: Sets) -> float:
        """The price of `pvalues` for these sets, given what it has already computed."""
        return self.cost * (self._known.missing(sets).sum() if self._known.known else len(sets))

    def bounds(self, required: Sets, allowed: Sets) -> FloatArray:
        """For each block, an upper bound on the p-values of all sets from required to allowed."""
        return np.ones(len(required))

    def influence(self, required: Sets, allowed: Sets) -> FloatArray:
        """For each block, how much each variable matters. The search splits on the largest."""
        return np.zeros(required.shape)

    @cached_property
    def _known(self) -> Cache:
        return Cache()
