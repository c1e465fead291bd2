"""What the tests, the guards and the intervals ask of a model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from icplib.arrays import BoolArray, FloatArray, IntArray, Sets
from icplib.data.dataset import Dataset
from icplib.models.design import Design, alike, handfuls
from icplib.models.factors import ROUNDING
from icplib.models.scores import Scores
from icplib.models.tails import simes
from icplib.models.work import CALL

if TYPE_CHECKING:
    from icplib.models.linear import LinearModel

#: One fit to all rows, one to each environment, or one to all environments but each.
Part = Literal["pooled", "own", "others"]
NUDGE = 1e-4  # of the way between two fits: small enough for a slope, and far above rounding


class Fits(NamedTuple):
    """Arrays of shape (fits, sets). For least squares, deviance and pearson are both the RSS."""

    deviance: FloatArray
    pearson: FloatArray  # no test needs that of a pooled fit, so there it may be NaN
    rank: IntArray  # with the intercept


class Model(ABC):
    """Regressions of the target on sets of variables.

    Coefficients belong to the standardised columns, with the intercept first. On the link's
    scale, the mean is origin + unit * (design @ coef). The models of `joint` have more of them.
    """

    data: Dataset
    origin, unit = 0.0, 1.0
    #: None if it has to be estimated.
    dispersion: float | None = None
    #: Whether a deviance can only fall as a set grows, which block bounds rely on.
    monotone = True
    #: The least change of deviance that the fits' accuracy can show.
    resolution: float
    #: The size of a row's deviance, or less.
    grain = 1.0

    @property
    @abstractmethod
    def linear(self) -> LinearModel:
        """Least squares on the same data: close enough to guide the search."""

    @abstractmethod
    def fit(self, sets: Sets, part: Part) -> Fits:
        """Fit each set."""

    @abstractmethod
    def coefficients(self, sets: Sets, part: Part) -> FloatArray:
        """Of "pooled" or "own" fits (fits, sets, 1 + columns): 0 for a column outside the set."""

    @abstractmethod
    def deviances(self, sets: Sets, eta: FloatArray) -> FloatArray:
        """Each row's share of the deviance at each set's `predict`: (sets, rows)."""

    @abstractmethod
    def null_deviance(self, sets: Sets) -> FloatArray:
        """The deviance with no predictors, on the scale of each set's own."""

    @abstractmethod
    def cost(self, fits: int, passes: float) -> float:
        """Nominal seconds for one set's `fits`, which cover the rows `passes` times."""

    @abstractmethod
    def _coefficients_on(self, environments: BoolArray) -> FloatArray:
        """Of all the columns, fitted to some of the environments."""

    @abstractmethod
    def _errors(self, sets: Sets, eta: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """At each set's `predict`: the roots of the weights, Pearson's residuals, and y - mean."""

    @property
    def views(self) -> list[Model]:
        """The model once for each score that a row has. Only categories give it several."""
        return [self]

    def simes(self, test: Callable[[Model], FloatArray | float]) -> FloatArray:
        """One test of each view, combined by Simes' rule."""
        return simes(np.array([test(view) for view in self.views]))

    def scores(self, members: BoolArray) -> Scores:
        """Each row's score in one set's pooled fit, and the information."""
        return next(self._batches(members[None]))[1]

    def scores_given(self, environments: BoolArray | None) -> Scores:
        """The same for all the variables, fitted to some environments or (None) to each apart."""
        sets, used = self.data.everything[None], np.arange(1 + len(self.data.columns))
        if environments is None:
            coef = self.coefficients(sets, "own")
        else:
            coef = self._coefficients_on(environments).reshape(1, 1, -1)
        design = Design(self.design(used[1:] - 1))
        return self._scores(sets, design, used, coef)

    def from_scores(self, sets: Sets, function: Callable[[Scores], np.ndarray]) -> np.ndarray:
        """Apply a function of the scores to many sets. Its first axis is the batch's sets."""
        places, values = zip(*((i, function(s)) for i, s in self._batches(sets)), strict=True)
        return np.concatenate(values)[np.concatenate(places).argsort()]

    def dispersed(self, scores: Scores) -> tuple[Scores, FloatArray, FloatArray]:
        """For the score test: scores of unit variance, and each row's kurtosis and ridge weight."""
        raise NotImplementedError

    def call_cost(self, fits: int) -> float:
        """Nominal seconds for asking for so many fits of each set, however few the sets."""
        return CALL

    def row_gains(self, sets: Sets) -> Iterator[FloatArray]:
        """In batches of sets, how fast each row's deviance rises from its own fit to the pooled."""
        pooled, own = self.coefficients(sets, "pooled"), self.coefficients(sets, "own")
        moved = own + NUDGE * (pooled - own)
        for i in handfuls(np.arange(len(sets)), len(self.data.y)):
            before, after = (self.deviances(sets[i], self.predict(c[:, i])) for c in (own, moved))
            yield (after - before) / NUDGE

    def gain(self, restricted: FloatArray, free: FloatArray) -> FloatArray:
        """How much lower the freer fit's deviance is; 0 if rounding could explain it."""
        gain = restricted - free
        return np.where(gain > self.resolution + 1e-13 * restricted, gain, 0)

    def predict(self, coef: FloatArray) -> FloatArray:
        """The linear predictor (sets, rows), from one fit or from each environment's own."""
        groups = self.data.rows.slices if len(coef) > 1 else [slice(None)]
        fits = zip(coef, groups, strict=True)
        return np.hstack([c[:, :1] + c[:, 1:] @ self.data.x[rows].T for c, rows in fits])

    def design(self, columns: IntArray) -> FloatArray:
        """A row of ones, and then these columns as rows."""
        x = np.ones((1 + len(columns), len(self.data.y)))
        self.data.x.T.take(columns, axis=0, out=x[1:], mode="clip")
        return x

    def _batches(self, sets: Sets) -> Iterator[tuple[IntArray, Scores]]:
        takes = np.insert(self.data.columns_of(sets), 0, True, axis=1)
        coef = self.coefficients(sets, "pooled")
        for group in alike(takes):
            used = np.flatnonzero(takes[group].any(axis=0))
            design = Design(self.design(used[1:] - 1), len(group))
            for i in handfuls(group, len(self.data.y) + len(self.data.sizes) * len(used) ** 2):
                yield i, self._scores(sets[i], design, used, coef[:, i])

    def _scores(self, sets: Sets, design: Design, used: IntArray, coef: FloatArray) -> Scores:
        own = coef[0][:, used]
        eta = own @ design.x if len(coef) == 1 else self.predict(coef)
        takes = np.insert(self.data.columns_of(sets), 0, True, axis=1)[:, used]
        terms, floor = self._errors(sets, eta), ROUNDING * self.grain**0.5
        return Scores(self.data.rows, design, used, takes, own, eta, *terms, self.dispersion, floor)
