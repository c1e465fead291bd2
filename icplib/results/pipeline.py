"""The one way from checked data to a result: bind the test, search the sets, guard the answer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from icplib.arrays import BoolArray, Sets
from icplib.data.dataset import ALWAYS, Dataset
from icplib.data.splines import with_basis
from icplib.errors import DataError
from icplib.invariance.base import ModelTest
from icplib.limits import WIDEST
from icplib.models.curvature import LIBERAL, STRICT, find_bends
from icplib.results.adaptation import CHANGES, adapt
from icplib.results.guards import guard
from icplib.results.options import Options
from icplib.results.result import Result
from icplib.results.tolerances import MULTIPLE, search_again, tolerance_of
from icplib.search.blocks import MOST_BOUNDED, count_subsets
from icplib.search.budget import BudgetError
from icplib.search.questions import Search

if TYPE_CHECKING:
    from icplib.lasso.screening import Screen


Run = Callable[[Dataset, Options, float], tuple[ModelTest, Search]]

MOST_EXAMINED = 100  # columns; in a wider regression, no single bend could stand out
GLANCE = 1000  # rows, which are enough to show any curve so strong that it hides a cause
TRIAL = 0.5  # nominal seconds of search, after which it pays to check the model before going on


def analyse(
    data: Dataset,
    options: Options,
    screen: Screen | None = None,
    subset: Callable[[BoolArray], Dataset] | None = None,
) -> Result:
    """Invariant prediction.

    A caller with many targets may bring its own `screen`, and the data on any `subset` of the
    screen's variables.
    """
    if options.tolerance == "auto":
        result = analyse(data, replace(options, tolerance=0.0), screen, subset)
        if result.verdict != "rejected":
            return replace(result, options=options)
        try:
            return by_rule(result)
        except BudgetError:
            raise BudgetError(
                f"No set is invariant, and choosing a tolerance needs more than a `budget` of "
                f"{options.budget:g} s. {options.narrower()}; or give `tolerance` as a number."
            ) from None
    if options.screen is None:
        return _adapting(data, options, search)
    from icplib.lasso.screening import Screen  # loads scikit-learn

    chosen = screen or Screen.of(options.screen, with_basis(data, options.basis))
    some, size = subset or data.with_variables, chosen.max_size(options.max_size)
    kept = chosen.keep(size)

    def screened(shape: Dataset, options: Options, limit: float) -> tuple[ModelTest, Search]:
        """Search what is kept, and keep more while an accepted set outside clears a cause."""

        def bind(members: BoolArray) -> ModelTest:
            return options.bind(some(members).shaped_like(shape))

        while True:
            test, found = search(some(kept).shaped_like(shape), options, limit)
            if ((more := chosen.counterexamples(kept, found, size, bind)) <= kept).all():
                return test, found
            kept[more] = True

    return _adapting(data, replace(options, max_size=size), screened)


def by_rule(rejected: Result, limit: float | None = None) -> Result:
    """The same model again, at a fixed multiple of the least tolerance that accepts a set."""
    least = tolerance_of(rejected.tolerance_search.largest_pvalue(limit)).item()
    test = rejected.tolerant.at(MULTIPLE * least)
    found = search_again(rejected.search, test, rejected.alpha)
    found.intersection(limit)
    return conclude(rejected.source, replace(rejected.options, tolerance="auto"), test, found)


def _adapting(data: Dataset, options: Options, run: Run) -> Result:
    """Search and guard; and again under a wider model, while the deciding sets call for one."""
    shape = data
    for _ in range(CHANGES if options.adaptive else 0):
        test, found = run(shape, options, min(options.budget, TRIAL))
        result, everything = conclude(data, options, test, found), test.data.everything
        few = len(test.data.columns) <= min(test.capacity, MOST_EXAMINED)
        if result.smallest is None or result.undecided:
            sets, failed = np.unique([found.best_set, *[everything] * few], axis=0), True
        else:  # a member that fails a guard, or nearly, may be soaking up the others' misfit
            doubtful = found.proven.copy()
            doubtful[found.proven] = np.maximum(*result.guards) > options.alpha / 10
            sets, failed = (result.smallest & ~doubtful)[None], bool(doubtful.any())
        if test.tolerance and not failed:
            return result  # any bends are within it
        if few and len(sets) == 1 and find_bends(test.data.sample(GLANCE), STRICT):
            sets = np.vstack([sets, everything])  # a cause may be left out for being curved
        level = LIBERAL if failed and not result.undecided else STRICT
        if (shape := adapt(test, sets, level, failed)) is test.data:
            if not result.undecided or options.budget <= TRIAL:
                return result
            break
    return conclude(data, options, *run(shape, options, options.budget))


def search(data: Dataset, options: Options, limit: float) -> tuple[ModelTest, Search]:
    """Find the intersection of the accepted sets, unless that is past a limit."""
    test, count, size = options.bind(data), len(data.variables), options.max_size
    check_capacity(test, options)
    if count > MOST_BOUNDED:  # without bounds, proving a cause means testing most of the sets
        sets = count_subsets(count, count if size is None else size)
        if sets > 2 * min(options.budget, 1e9) / min(test.cost, test.bound_cost or np.inf):
            raise DataError(
                f"{count:,} predictors make far more sets than a `budget` of {options.budget:g} s "
                f"can test. {options.narrower()}."
            )
    found = Search(test, count, options.alpha, size, options.budget, options.progress)
    found.intersection(limit)
    return test, found


def conclude(data: Dataset, options: Options, test: ModelTest, found: Search) -> Result:
    """Put the intersection through the guards, in the best of the smallest accepted sets."""
    smallest, guards = found.smallest, (np.empty(0), np.empty(0))
    if found.proven.any():
        smallest = _best_of(found.smallest_sets(), test, found)
        guards = guard(test, smallest, found.proven, options)
    return Result(data, options, test, found, smallest, guards)


def check_capacity(test: ModelTest, options: Options) -> None:
    """A set too large to test would be accepted by default, and so hide every cause."""
    data, capacity = test.data, min(test.capacity, WIDEST)
    if len(data.columns) <= capacity:
        return
    fixed, widths = data.varies[data.owner == ALWAYS].sum(), data.by_variable(data.varies)
    widest = int(fixed + sum(sorted(widths, reverse=True)[: options.max_size]))
    if widest > capacity:
        raise DataError(
            f"The largest set has {widest} columns, but on these rows the test {test.name!r} can "
            f"handle at most {max(capacity, 0)}. {options.narrower()}; or merge small environments."
        )


def _best_of(sets: Sets, test: ModelTest, found: Search) -> BoolArray:
    """The set with the highest p-value. Names break ties, so that column order cannot."""
    if len(sets) == 1:
        return sets[0]
    pvalues = found.pvalues_of(sets).round(9)
    tied = sets[pvalues == pvalues.max()]
    return min(tied, key=lambda members: sorted(map(str, test.data.names(members))))
