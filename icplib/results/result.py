"""The answer of `icp`. The causes are computed at once, and the rest on first use."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from icplib.arrays import BoolArray, FloatArray, Sets
from icplib.data.dataset import ALWAYS, Dataset, labels
from icplib.data.splines import with_basis
from icplib.data.validation import Names, members_of
from icplib.errors import DataError
from icplib.invariance import tolerant_form
from icplib.invariance.base import ModelTest
from icplib.invariance.tolerant import TolerantTest
from icplib.models.regions import Shape
from icplib.results.confidence import covers, union_of_intervals
from icplib.results.options import Options
from icplib.results.tolerances import LeastTolerance, search_again, tolerance_ranges
from icplib.search.questions import Search

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from icplib.diagnosis import Diagnosis
    from icplib.display.report import Report


class Verdict(StrEnum):
    """The outcome in one word. Each member equals its lower-case string.

    Examples
    --------
    >>> from icplib import Verdict
    >>> Verdict.FOUND == "found"
    True
    """

    FOUND = "found"
    UNINFORMATIVE = "uninformative"
    AMBIGUOUS = "ambiguous"
    REJECTED = "rejected"
    UNDECIDED = "undecided"

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True, eq=False)
class Result:
    """What `icp` found.

    Anything that is computed on first use has a work budget of its own, and raises `DataError`
    if that is not enough: at once, with an estimate, when it is far from enough.

    Attributes
    ----------
    causes : tuple
        The members of `intersection` that pass the effect step and the reverse check. With
        probability at least 1 - alpha, all are direct causes of the target.
    intersection : tuple
        The variables in every accepted set, in column order.
    verdict : Verdict
        "found"; "uninformative" (the empty set is accepted); "ambiguous" (sets are accepted, but
        no cause follows); "rejected" (no set is); or "undecided" (the work budget ran out).
    undecided : tuple
        The variables neither proven nor cleared when the budget ran out.
    effect_pvalues : Series
        For each member of `intersection`, the p-value for "no effect" in the smallest accepted
        set, times that set's size. If some members may be effects of the target, the others are
        tested without them too, and the larger p-value counts.
    reverse_pvalues : Series
        For each member of `intersection`, the p-value for "it is invariant, given the target and
        the rest of that set", as an effect of the target would be. It is doubled if the data
        chose the model, and again if they chose the tolerance. It is 0 for a variable that the
        environment fixes, and the effect's own p-value for one that acts only through a U shape.
        A cause has both p-values at most alpha. "hidden" gives NaN, as its regressions are biased.
    screened_out : tuple
        The variables that `screen` left out of the search. Their p-values and intervals are NaN.
    alpha : float
        The level.
    tolerance : float
        The share of the target's variance by which invariance was allowed to fail. With
        ``tolerance="auto"``, the one that the rule chose.
    dropped : int
        The number of rows that ``missing="drop"`` left out.

    Examples
    --------
    >>> import icplib
    >>> farm = icplib.SEM.linear({"rain": {}, "crop": {"rain": 2.0}, "price": {"crop": -1.0}})
    >>> data = icplib.sample_environments([farm, farm.shift_noise(rain=2.0)], 200, rng=0)
    >>> result = icplib.icp(data, "crop", "environment")
    >>> result.accepted_sets["set"].tolist()
    [('rain',), ('rain', 'price')]
    >>> result.pvalues.lt(0.05).to_dict()
    {'rain': True, 'price': False}
    >>> result.confint().round(1)
           lower  upper
    rain     0.9    2.0
    price   -0.5    0.0
    >>> result.covers({"rain": 2.0}), result.covers({"rain": 3.0})
    (True, False)
    """

    source: Dataset  # as checked, before any screen or basis
    options: Options
    test: ModelTest
    search: Search
    smallest: BoolArray | None  # the accepted set in which the guards were applied
    guards: tuple[FloatArray, FloatArray]  # the effect step's p-values, and the reverse check's

    @property
    def data(self) -> Dataset:
        return self.test.data

    @property
    def alpha(self) -> float:
        return self.options.alpha

    @property
    def tolerance(self) -> float:
        return self.test.tolerance

    @property
    def relaxed(self) -> bool:
        """Whether ``tolerance="auto"`` found no invariant set, and so applied its rule."""
        return self.options.tolerance == "auto" and isinstance(self.test, TolerantTest)

    @property
    def dropped(self) -> int:
        return self.source.dropped

    @property
    def intersection(self) -> tuple[Hashable, ...]:
        return self.data.names(self.search.proven)

    @property
    def causes(self) -> tuple[Hashable, ...]:
        failed = np.maximum(*self.guards) > self.alpha
        return tuple(compress(self.intersection, ~failed))

    @property
    def undecided(self) -> tuple[Hashable, ...]:
        return self.data.names(self.search.open)

    @property
    def verdict(self) -> Verdict:
        if self.undecided:
            return Verdict.UNDECIDED
        if self.smallest is None:
            return Verdict.REJECTED
        if not self.smallest.any():
            return Verdict.UNINFORMATIVE
        return Verdict.FOUND if self.causes else Verdict.AMBIGUOUS

    @property
    def screened_out(self) -> tuple[Hashable, ...]:
        searched = set(self.data.variables)
        return tuple(name for name in self.source.variables if name not in searched)

    @property
    def coverage(self) -> float:
        """The level of `confint`. The test "hidden" is its own region, and spends alpha once."""
        return self.test.coverage(self.alpha)

    @property
    def effect_pvalues(self) -> pd.Series:
        return pd.Series(self.guards[0], labels(self.intersection), name="effect_pvalue", copy=True)

    @property
    def reverse_pvalues(self) -> pd.Series:
        return pd.Series(
            self.guards[1], labels(self.intersection), name="reverse_pvalue", copy=True
        )

    @cached_property
    def pvalues(self) -> pd.Series:
        """For each variable, the largest p-value among the sets that omit it.

        A variable is in the intersection when this is at most alpha. All are 1 if the model is
        rejected, since then nothing may be concluded.
        """
        values = np.ones(len(self.data.variables))
        if self.verdict != Verdict.REJECTED:
            largest = self.search.variable_pvalues(values > 0)
            if self.smallest is not None or self.model_pvalue > self.alpha:
                values = largest
        pvalues = pd.Series(values, index=labels(self.data.variables), name="pvalue")
        return pvalues.reindex(labels(self.source.variables))

    @cached_property
    def model_pvalue(self) -> float:
        """The largest p-value of any set. The model is rejected when it is at most alpha."""
        return self.search.largest_pvalue()

    @cached_property
    def accepted_sets(self) -> pd.DataFrame:
        """Every accepted set (a tuple) with its size and p-value, the smallest first."""
        return self._table(self.search.accepted_sets())

    @cached_property
    def minimal_sets(self) -> pd.DataFrame:
        """The accepted sets that have no accepted subset, laid out like `accepted_sets`."""
        return self._table(self.search.minimal_sets())

    def confint(self, shape: Shape = "rectangle") -> pd.DataFrame:
        """Intervals that hold all the causal coefficients with probability at least 1 - 2 alpha.

        Each is the hull of the accepted sets' intervals, with 0 where a set omits the variable.
        A categorical has a row for each level but its first. All are NaN if the model is rejected.
        A multinomial target has rows such as "dose -> flu", for each category against its first.
        Where ``basis="auto"`` bent an effect, its coefficient is the slope of the straight line
        that comes nearest to it over these rows.

        Parameters
        ----------
        shape : {"rectangle", "ellipsoid"}
            Each set's region: Bonferroni's rectangle, or the shadows of its ellipsoid.
        """
        intervals = union_of_intervals(self, shape)
        if not self.screened_out:
            return intervals.copy()
        whole = with_basis(self.source, self.options.basis)
        return intervals.reindex(labels(whole.columns[(whole.owner == ALWAYS).sum() :]))

    def covers(self, coefficients: Mapping[Hashable, float] | pd.Series | Sequence[float]) -> bool:
        """Whether a point lies in the union of the accepted sets' confidence ellipsoids.

        Parameters
        ----------
        coefficients : mapping, Series or sequence
            Values for the rows of `confint`, by name (0 if left out) or in order. Names may also
            be "intercept" and the covariates in `always`, which are free to take any value if
            left out. So are the bends of ``basis="auto"``.
        """
        return covers(self, coefficients)

    def at_least(self, variables: Names) -> int:
        """The fewest of these variables in any accepted set; 0 if the model is rejected.

        So many of them are causes, under the same guarantee, for all groups at once.

        Examples
        --------
        >>> import icplib
        >>> farm = icplib.SEM.linear({"rain": {}, "crop": {"rain": 2.0}})
        >>> data = icplib.sample_environments([farm, farm.shift_noise(rain=2.0)], 200, rng=0)
        >>> result = icplib.icp(data.assign(gauge=data["rain"].round(2)), "crop", "environment")
        >>> result.causes, result.at_least(["rain", "gauge"])
        ((), 1)
        """
        group = set(self.source.names(members_of(self.source, variables)))
        if self.screened_out:
            raise DataError(
                "`at_least` needs a complete search, and the screen left variables out. Run `icp` "
                "without `screen`, on fewer `predictors` if need be."
            )
        return min((len(group.intersection(s)) for s in self.minimal_sets["set"]), default=0)

    def tolerances(self) -> pd.DataFrame:
        """For each variable, the tolerances from `lower` to `upper` put it in the intersection.

        Below `lower` no set is accepted, and above `upper` one without the variable is. The test
        is the one that ``tolerance=`` gives to "deviance" if that was run, and else to "auto".
        """
        return tolerance_ranges(self.tolerance_search, self.data.variables)

    def plot_tolerance(self, ax: Axes | None = None) -> Axes:
        """Draw `tolerances`: which variables are in every accepted set, at each tolerance."""
        from icplib.display.plots import plot_tolerance

        return plot_tolerance(self, ax)

    def summary(self) -> Report:
        """The answer in words and a table. It prints as text, and displays in a notebook."""
        return self._summary

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each variable's confidence interval, or if the model is rejected, the residuals.

        If the smallest accepted set has bends, draw its curves, with pointwise bands.
        """
        from icplib.diagnosis.drawing import plot_residuals
        from icplib.display.plots import plot_effects

        return plot_effects(self, ax) or plot_residuals(self.diagnose(budget=0), ax)

    def diagnose(self, predictors: Names | None = None, budget: float = 1.0) -> Diagnosis:
        """Which environments disagree and how, whether the mean is curved, and what to try next.

        Parameters
        ----------
        predictors : names, optional
            The set to examine; by default, the best-fitting one.
        budget : float
            Nominal seconds for repeating the analysis with each environment left out; 0 skips it.

        Examples
        --------
        >>> import icplib
        >>> farm = icplib.SEM.linear({"rain": {}, "crop": {"rain": 2.0}})
        >>> farms = {"a": farm, "b": farm.shift_noise(rain=2.0), "c": farm.shift_noise(crop=1.0)}
        >>> harvests = icplib.sample_environments(farms, 200, rng=0)
        >>> result = icplib.icp(harvests, "crop", "environment")
        >>> result.diagnose().table.loc["c", ["differs", "answer_without"]].tolist()
        ['level', 'found: rain']
        """
        from icplib.diagnosis import Diagnosis

        return Diagnosis(self, predictors, budget)

    def __repr__(self) -> str:
        return f"Result(verdict={self.verdict!r}, causes={self.causes!r})"

    def __str__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @cached_property
    def _summary(self) -> Report:
        """Kept, since the search learns from each question and a second try could get further."""
        from icplib.display.summary import summarise

        return summarise(self)

    @cached_property
    def tolerant(self) -> TolerantTest:
        return tolerant_form(self.options.test, self.test)

    @cached_property
    def tolerance_search(self) -> Search:
        return search_again(self.search, LeastTolerance(self.tolerant, self.alpha), 1)

    @cached_property
    def _intervals(self) -> dict[Shape, pd.DataFrame]:
        return {}

    def _table(self, sets: Sets) -> pd.DataFrame:
        sizes, pvalues = sets.sum(axis=1), self.search.pvalues_of(sets)
        order = np.lexsort([-pvalues, sizes])
        rows = (compress(self.data.variables, members.tobytes()) for members in sets[order])
        names = pd.Series([tuple(row) for row in rows], dtype=object)
        return pd.DataFrame({"set": names, "size": sizes[order], "pvalue": pvalues[order]})
