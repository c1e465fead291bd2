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
from icplib.models.newton import Objective, approach, newton

# A fit is one row of numbers: these, and then its coefficients.
DEVIANCE, PEARSON, RANK, COEFFICIENTS = range(4)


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

    def __init__(self, data: Dataset) -> None:
        self.data, self.count = data, max(1, len(data.target.categories))
        self.trials = np.ones(len(data.y)) if data.rows.trials is None else data.rows.trials
        self._fits: dict[tuple[Part, int | None], Cache] = defaultdict(Cache)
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

    def fit(self, sets: Sets, part: Part, one: int | None = None) -> Fits:
        fits = self._look_up(sets, part, one)
        return Fits(fits[..., DEVIANCE], fits[..., PEARSON], fits[..., RANK].astype(np.intp))

    def coefficients(self, sets: Sets, part: Part) -> FloatArray:
        return self._look_up(sets, part)[..., COEFFICIENTS:]

    def unfitted(self, sets: Sets) -> int:
        return int(self._fits["pooled", None].missing(sets).sum())

    def _coefficients_on(self, environments: BoolArray) -> FloatArray:
        sets, rows = self.data.everything[None], np.flatnonzero(self.data.rows.repeat(environments))
        return self._solve(sets, self.coefficients(sets, "pooled"), [rows])[0, 0, COEFFICIENTS:]

    def _look_up(self, sets: Sets, part: Part, one: int | None = None) -> FloatArray:
        """The fits (fits, sets, numbers), first making those that are missing."""
        return self._fits[part, one].get(sets, partial(self._make, part, one)).swapaxes(0, 1)

    def _make(self, part: Part, one: int | None, sets: Sets) -> FloatArray:
        """Start from the set's pooled fit, or else from the best recent fit of a subset."""
        groups = [np.arange(len(self.data.y))]
        if part != "pooled":
            each = self.data.rows.slices if one is None else [self.data.rows.slices[one]]
            groups = [groups[0][e] if part == "own" else np.delete(groups[0], e) for e in each]
        start = np.tile(self.null, (len(groups), len(sets), 1))
        # Without convexity, the answer could depend on what was fitted before.
        if self.convex and part != "pooled":
            start[:] = self.coefficients(sets, "pooled")
        elif self.convex and self._recent:
            known, fits = map(np.array, zip(*self._recent, strict=True))
            inside = (1.0 - sets) @ known.T == 0
            best = np.where(inside, fits[:, DEVIANCE], np.inf).argmin(axis=1)
            np.copyto(start[0], fits[best, COEFFICIENTS:], where=inside.any(axis=1)[:, None])
        fits = self._solve(sets, start, groups)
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
        if self.exact:  # the first steps are quicker in single precision
            approach(self._local(self._objective(sets, stack.rough), stack), coef, free)
        local = self._local(self._objective(sets, stack), stack)
        deviance, failed = newton(local, coef, free, self.grain, self.exact)
        if failed.any():
            again = np.where(failed[..., None], null, coef)
            for objective in self._detour(sets, stack):
                local = self._local(objective, stack)
                lower, lost = newton(local, again, free, self.grain, self.exact)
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
