"""What a search has learnt so far. Every p-value passes through here."""

from collections.abc import Sized

import numpy as np

from icplib.arrays import BoolArray, FloatArray, Sets
from icplib.models.work import CALL
from icplib.search.blocks import Blocks
from icplib.search.budget import Budget
from icplib.search.interface import Test


class State:
    """Asks the test, pays for the answers, and keeps what they show."""

    def __init__(
        self,
        test: Test,
        n_variables: int,
        alpha: float,
        max_size: int | None = None,
        budget: float = 60.0,
        progress: bool = True,
    ) -> None:
        self.test, self.alpha, self.budget, self.progress = test, alpha, budget, progress
        self.max_size = n_variables if max_size is None else min(max_size, n_variables)
        self.nothing = np.zeros(n_variables, bool)
        self.proven = self.nothing.copy()
        self.open = self.nothing  # neither proven nor cleared when the budget ran out
        self.common = ~self.nothing  # the intersection of the accepted sets seen
        self.smallest: BoolArray | None = None  # of those
        self.best, self.best_set = 0.0, self.nothing  # the largest p-value seen, and its set
        self.best_without = np.zeros(n_variables)  # the same among sets that omit each variable
        self.settled = self.nothing.copy()  # the variables for which that is final

    def at_alpha(self, sets: Sized) -> FloatArray:
        """The floor of a question about the accepted sets."""
        return np.full(len(sets), self.alpha)

    def accepts(self, sets: Sets, budget: Budget) -> BoolArray:
        """Whether each set is accepted."""
        return self.evaluate(sets, self.at_alpha(sets), budget) > self.alpha

    def block(self, required: BoolArray, cap: int | None = None, omit: int = -1) -> Blocks:
        """Every set that holds `required`, has at most `cap` members, and lacks `omit`."""
        free = np.flatnonzero(~required)
        cap = self.max_size if cap is None else int(cap)
        return Blocks(required[None].copy(), free[None, free != omit], cap)

    def evaluate(self, sets: Sets, floors: FloatArray, budget: Budget) -> FloatArray:
        """The sets' p-values, exact above `floors`. The search learns from those."""
        if not len(sets):
            return np.empty(0)
        work = self.test.work(sets)
        budget.spend(2 * self.test.call_cost + work if work else CALL / 5)
        pvalues = self.test.pvalues(sets, floors)
        exact = pvalues > floors
        if exact.any():
            self._learn(sets[exact], pvalues[exact])
        return pvalues

    def _learn(self, sets: Sets, pvalues: FloatArray) -> None:
        self.best_without = np.maximum(self.best_without, (~sets.T * pvalues).max(axis=1))
        if pvalues.max() > self.best:
            self.best, self.best_set = pvalues.max(), sets[pvalues.argmax()]
        accepted = sets[pvalues > self.alpha]
        if len(accepted):
            self.common &= accepted.all(axis=0)
            least = accepted[accepted.sum(axis=1).argmin()]
            if self.smallest is None or least.sum() < self.smallest.sum():
                self.smallest = least
