"""Models that are fitted by steps. Each fit is made once, in a batch, starting from a like one."""

from abc import abstractmethod
from collections import defaultdict, deque
from collections.abc import Iterable
from functools import cached_property, partial
from itertools import compress

import numpy as np

from icplib.arrays import BoolArray, FloatArray, IntArray, Sets
from icplib.data.dataset import Dataset
from icplib.errors import DataError
from icplib.limits import WORKSPACE
from icplib.models.base import Fits, Model, Part
from icplib.models.cache import Cache
from icplib.models.design import Stack, Totals, alike, batches, handfuls, only, stacks
from icplib.models.factors import eliminate
from icplib.models.linear import LinearModel
from icplib.models.newton import LAST, Objective, newton
from icplib.models.work import price

# A fit is one row of numbers: these, and then its coefficients.
DEVIANCE, PEARSON, RANK, COEFFICIENTS = range(4)
MUCH = 20_000  # rows times fits; with more, it pays to take the first steps in single precision


class Iterative(Model):
    """A subclass gives its deviance in `_objective`. This class finds the least, and keeps it."""

    #: The coefficients with no predictors, or nearly.
    null: FloatArray
    #: Whether any start leads to the same fit.
    convex = True
    #: Whether the objective gives the deviance's own Hessian, and not only its expectation.
    exact = True
    #: The penalty on the squared coefficients, for each row.
    ridge = 0.0
    #: The time of a fit, as a multiple of a logistic regression's.
    effort = 1.0

    def __init__(self, data: Dataset) -> None:
        self.data, self.count = data, max(1, len(data.target.categories))
        self.trials = np.ones(len(data.y)) if data.rows.trials is None else data.rows.trials
        self._fits: dict[Part, Cache] = defaultdict(Cache)
        self._recent: deque = deque(maxlen=256)  # sets with their pooled fits; more seldom help

    @abstractmethod
    def _objective(self, sets: Sets, stack: Stack) -> Objective:
        """For these sets on the stack's rows, and in its precision."""

    def _detour(self, sets: Sets, stack: Stack) -> Iterable[Objective]:
        """The objectives that lead from `null` to a fit, one after another, if a start fails."""
        return [self._objective(sets, stack)]

    def _pearson(self, sets: Sets, stack: Stack, coef: FloatArray) -> FloatArray:
        """Pearson's statistic of each fit, or NaN where no test needs it."""
        return np.full(coef.shape[:2], np.nan)

    def _spread(self, takes: BoolArray) -> BoolArray:
        """Which coefficients go with some columns of a design."""
        return takes

    @cached_property
    def linear(self) -> LinearModel:
        return LinearModel(self.data)

    def fit(self, sets: Sets, part: Part) -> Fits:
        fits = self._look_up(sets, part)
        return Fits(fits[..., DEVIANCE], fits[..., PEARSON], fits[..., RANK].astype(np.intp))

    def coefficients(self, sets: Sets, part: Part) -> FloatArray:
        return self._look_up(sets, part)[..., COEFFICIENTS:]

    def cost(self, fits: int, passes: float) -> float:
        width = 1 + len(self.data.columns) / 2
        values = passes * len(self.data.y) * (35 + 3 * width + width**2 / 4)
        return self.effort * price(fits * (15 + width**2 / 4), values)

    def call_cost(self, fits: int) -> float:
        return self.effort**0.5 * min(fits, 1.5) * price(1600, 6 * self.data.x.size)

    def _coefficients_on(self, environments: BoolArray) -> FloatArray:
        sets, rows = self.data.everything[None], np.flatnonzero(self.data.rows.repeat(environments))
        return self._solve(sets, self.coefficients(sets, "pooled"), [rows])[0, 0, COEFFICIENTS:]

    def _look_up(self, sets: Sets, part: Part) -> FloatArray:
        """The fits (fits, sets, numbers), first making those that are missing."""
        return self._fits[part].get(sets, partial(self._make, part)).swapaxes(0, 1)

    def _make(self, part: Part, sets: Sets) -> FloatArray:
        """Start from the set's pooled fit, or else from the best recent fit of a subset."""
        n, own = len(self.data.y), self.data.rows.slices
        others = [slice(rows.stop, n + rows.start) for rows in own]
        spans = {"pooled": [slice(n)], "own": own, "others": others}[part]
        twice = np.tile(np.arange(n), 2)  # so that the rows outside an environment are one span
        start = np.tile(self.null, (len(spans), len(sets), 1))
        # Without convexity, the answer could depend on what was fitted before.
        if self.convex and part != "pooled":
            start[:] = self.coefficients(sets, "pooled")
        elif self.convex and self._recent:
            known, fits = map(np.array, zip(*self._recent, strict=True))
            inside = (1.0 - sets) @ known.T == 0
            best = np.where(inside, fits[:, DEVIANCE], np.inf).argmin(axis=1)
            np.copyto(start[0], fits[best, COEFFICIENTS:], where=inside.any(axis=1)[:, None])
        fits = self._solve(sets, start, [twice[span] for span in spans])
        if part == "pooled":
            self._recent.extend(zip(sets, fits[0], strict=True))
        return fits.swapaxes(0, 1)

    def _solve(self, sets: Sets, start: FloatArray, groups: list[IntArray]) -> FloatArray:
        """The fits (groups, sets, numbers) of each set to each group of rows."""
        fits = np.zeros((*start.shape[:2], COEFFICIENTS + len(self.null)))
        takes = np.insert(self.data.columns_of(sets), 0, True, axis=1)
        for like in alike(takes):
            used = np.asarray(takes[like].any(axis=0))
            design, places = self.design(np.flatnonzero(used[1:])), self._spread(used).nonzero()[0]
            for chosen, rows, real in stacks(groups):
                x = design.take(rows, axis=1).swapaxes(0, 1)
                stack = Stack(x, rows, self.trials[rows] * real, len(like))
                for i in batches(like, rows.size + len(rows) * len(places) ** 2, WORKSPACE):
                    # A column that is aliased on these rows stays put.
                    grams = only(stack.gram[:, None], takes[i][:, used])
                    _, new = eliminate(grams, real.sum(axis=1, keepdims=True))
                    coef, free = start[np.ix_(chosen, i, places)], self._spread(new)
                    deviance = self._descend(sets[i], stack, coef, free, self.null[places])
                    pearson = self._pearson(sets[i], stack, coef)
                    found = np.dstack([deviance, pearson, free.sum(axis=-1), coef])
                    fits[np.ix_(chosen, i, np.r_[:COEFFICIENTS, COEFFICIENTS + places])] = found
        return fits

    @np.errstate(all="ignore")  # a trial step may overflow; it is then shortened
    def _descend(
        self, sets: Sets, stack: Stack, coef: FloatArray, free: BoolArray, null: FloatArray
    ) -> FloatArray:
        """Move the `free` ones of `coef` to each fit's least deviance, which is returned."""
        if self.exact and len(sets) * stack.rows.size > MUCH:
            local = self._local(self._objective(sets, stack.rough), stack)
            newton(local, coef, free, self.grain / LAST, LAST**0.5, rounds=8)
        local = self._local(self._objective(sets, stack), stack)
        deviance, failed = newton(local, coef, free, self.grain, LAST * self.exact)
        if failed.any():
            again = np.where(failed[..., None], null, coef)
            for objective in self._detour(sets, stack):
                local = self._local(objective, stack)
                lower, lost = newton(local, again, free, self.grain, LAST * self.exact)
            if not self.convex and (lost & failed).any():
                takes = self.data.columns_of(sets[np.nonzero(lost & failed)[1][0]])
                raise DataError(
                    f"The {self.data.describe()} could not be fitted on "
                    f"{[*compress(self.data.columns, takes)]}: its mean runs out of the family's "
                    "range. Use the logit link for a binomial target, and the log link otherwise."
                )
            better = failed & ~(self.convex & (deviance < lower))
            coef[better], deviance[better] = again[better], lower[better]
        return deviance

    def _local(self, objective: Objective, stack: Stack) -> Objective:
        """The objective with its ridge, worked out for a few sets at a time."""
        ridge = self.ridge * stack.weights.sum(axis=-1, keepdims=True)

        def local(coef: FloatArray, sets: IntArray) -> Totals:
            pieces = handfuls(np.arange(len(sets)), stack.rows.size * self.count)
            found = zip(*(objective(coef[:, i], sets[i]) for i in pieces), strict=True)
            deviance, gradient, hessian = (np.hstack(part, dtype=float) for part in found)
            np.einsum("...ii->...i", hessian)[:] += ridge
            return deviance + np.vecdot(ridge * coef, coef), gradient - ridge * coef, hessian

        return local
