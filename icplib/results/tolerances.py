"""How the answer depends on the tolerance.

Each set is accepted from some least tolerance on. With a score that falls as this rises in place
of the p-value, the usual search finds the tolerances at which the intersection changes.
"""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
import pandas as pd

from icplib.arrays import FloatArray, Sets
from icplib.data.dataset import labels
from icplib.invariance.tolerant import TolerantTest
from icplib.models.work import price
from icplib.search.interface import Test
from icplib.search.questions import Search

#: What tolerance="auto" allows, in units of the best set's misfit. Less would too often exclude
#: the true causes; much more, and sets that lack one get in.
MULTIPLE = 3
DECADES = 10  # the scores 0 to 1 stand for the tolerances 1 to 1e-10; a smaller one is as good as 0
HALVINGS = 14  # of that range, which fixes a tolerance to 0.15%


class LeastTolerance(Test):
    """Scores a set by −log10 of the least tolerance that accepts it, over DECADES."""

    def __init__(self, test: TolerantTest, alpha: float) -> None:
        self.test, self.alpha, self.cost = test, alpha, test.cost + price(steps=10)
        self.bound_cost = None if test.bound_cost is None else test.bound_cost + price(steps=10)

    def pvalues(self, sets: Sets, floor: float | FloatArray = 0.0) -> FloatArray:
        return self._bisect(self.test.misfit(sets).pvalues)

    def work(self, sets: Sets) -> float:
        return self.test.work(sets) + price(steps=10 * len(sets))

    def bounds(self, required: Sets, allowed: Sets) -> FloatArray:
        return self._bisect(self.test.least_misfit(required, allowed).ceilings)

    def influence(self, required: Sets, allowed: Sets) -> FloatArray:
        return self.test.influence(required, allowed)

    def _bisect(self, pvalues: Callable[[FloatArray], FloatArray]) -> FloatArray:
        scores = (pvalues(np.zeros(1)) > self.alpha).astype(float)
        for step in 0.5 ** np.arange(1, HALVINGS + 1):
            scores += step * ((scores < 1) & (pvalues(tolerance_of(scores + step)) > self.alpha))
        return scores


def tolerance_of(scores: FloatArray | float) -> FloatArray:
    """The tolerance that a score stands for."""
    return np.where(np.less(scores, 1), np.power(10.0, np.multiply(-DECADES, scores)), 0)


def tolerance_ranges(
    search: Search, names: Sequence[Hashable], limit: float | None = None
) -> pd.DataFrame:
    """The least tolerance that accepts any set, and any set without each variable."""
    upper = tolerance_of(search.variable_pvalues(~search.nothing, limit))
    lower = tolerance_of(search.largest_pvalue(limit))
    return pd.DataFrame({"lower": lower, "upper": upper}, labels(names))


def search_again(search: Search, test: Test, alpha: float) -> Search:
    """A new search of the same sets."""
    count = len(search.nothing)
    return Search(test, count, alpha, search.max_size, search.budget, search.progress)
