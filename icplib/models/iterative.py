"""Models that are fitted by steps. Each fit is made once, in a batch, starting from a like one."""

from abc import abstractmethod
from collections import defaultdict, deque
from functools import cached_property, partial

import numpy as np

from icplib.arrays import BoolArray, FloatArray, IntArray, Sets
from icplib.data.dataset import Dataset
from icplib.models.base import Fits, Model, Part
from icplib.models.cache import Cache
from icplib.models.linear import LinearModel

# A fit is one row of numbers: these, and then its coefficients.
DEVIANCE, PEARSON, RANK, COEFFICIENTS = range(4)


class Iterative(Model):
    """Keeps the fits of a subclass, and chooses where each starts."""

    #: The coefficients with no predictors, or nearly.
    null: FloatArray
    #: Whether any start leads to the same fit.
    convex = True

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self._fits: dict[tuple[Part, int | None], Cache] = defaultdict(Cache)
        self._recent: deque = deque(maxlen=256)  # sets with their pooled fits; more seldom help

    @abstractmethod
    def _solve(self, sets: Sets, start: FloatArray, part: Part, chosen: tuple) -> FloatArray:
        """The fits (chosen, sets, numbers) with, or without, each of the `chosen` environments."""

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

    def _rows_of(self, part: Part, e: int | tuple) -> IntArray:
        """The rows of one fit. For "others", `e` may be several environments."""
        rows = self.data.rows
        if part == "own":
            return np.arange(rows.starts[e], rows.starts[1:][e])
        return np.flatnonzero((part == "pooled") | ~np.isin(rows.environment, e))

    def _coefficients_on(self, environments: BoolArray) -> FloatArray:
        sets, outside = self.data.everything[None], tuple(np.flatnonzero(~environments))
        fits = self._solve(sets, self.coefficients(sets, "pooled"), "others", (outside,))
        return fits[0, 0, COEFFICIENTS:]

    def _look_up(self, sets: Sets, part: Part, one: int | None = None) -> FloatArray:
        """The fits (fits, sets, numbers), first making those that are missing."""
        return self._fits[part, one].get(sets, partial(self._make, part, one)).swapaxes(0, 1)

    def _make(self, part: Part, one: int | None, sets: Sets) -> FloatArray:
        """Start from the set's pooled fit, or else from the best recent fit of a subset."""
        count = len(self.data.sizes) if part != "pooled" and one is None else 1
        start = np.tile(self.null, (count, len(sets), 1))
        # Without convexity, the answer could depend on what was fitted before.
        if self.convex and part != "pooled":
            start[:] = self.coefficients(sets, "pooled")
        elif self.convex and self._recent:
            known, fits = map(np.array, zip(*self._recent, strict=True))
            inside = (1.0 - sets) @ known.T == 0
            best = np.where(inside, fits[:, DEVIANCE], np.inf).argmin(axis=1)
            np.copyto(start[0], fits[best, COEFFICIENTS:], where=inside.any(axis=1)[:, None])
        fits = self._solve(sets, start, part, tuple(range(count)) if one is None else (one,))
        if part == "pooled":
            self._recent.extend(zip(sets, fits[0], strict=True))
        return fits.swapaxes(0, 1)
