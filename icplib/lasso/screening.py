"""Screening: search among a few promising variables, then look among all for a counterexample."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, repeat

import numpy as np

from icplib.arrays import BoolArray, FloatArray, IntArray, Sets
from icplib.data.dataset import Dataset
from icplib.errors import DataError, unknown
from icplib.invariance.base import ModelTest
from icplib.lasso.solver import NEGLIGIBLE, STRETCHES, Lasso, group_means, pool_small
from icplib.models import model_of
from icplib.models.factors import inverse_root
from icplib.search.blocks import MOST_BOUNDED
from icplib.search.moves import climb
from icplib.search.questions import Search

Bind = Callable[[BoolArray], ModelTest]  # gives the test on some of the variables

SCREENS = ("invariant-lasso", "lasso-intersection")
KEPT = 10  # variables that a Lasso keeps, and the default `max_size`: 1,024 sets are quick
POOLED_BELOW = 20  # rows; alone, a smaller environment would give its noise a full say
CLEARLY = 0.01  # the p-value that a set must exceed if it took several moves to reach
UNDERFLOW = 5e-324  # the least positive number
TRIED = 4  # additions to a set that are tested, by each of two rankings; later ones seldom pass


@dataclass(frozen=True, eq=False)
class Screen:
    """The cross-products behind a screen. Every column is scaled, so units do not matter."""

    name: str
    data: Dataset
    lassos: list[Lasso]  # the invariant Lasso, or one Lasso for each environment
    pooled: Lasso  # all rows as one environment, to rank the local moves
    means: FloatArray  # each environment's means of its columns, times sqrt(rows)

    @classmethod
    def of(cls, name: str, data: Dataset) -> Screen:
        """Prepare a screen for the data's target."""
        if not (isinstance(name, str) and name in SCREENS):
            raise unknown("screen", name, SCREENS)
        y, groups = response(data), pool_small(data.sizes, POOLED_BELOW)
        sizes, one = np.bincount(groups), np.zeros_like(groups)
        if name == "invariant-lasso":
            lassos = [Lasso.of(data.x, y, groups, data.owner)]
        else:
            parts = np.split(groups.argsort(kind="stable"), sizes.cumsum()[:-1])
            lassos = [Lasso.of(data.x[rows], y[rows], one[rows], data.owner) for rows in parts]
        pooled = Lasso.of(data.x, y, one, data.owner)
        means = group_means(pooled.z, groups) * np.sqrt(sizes)[:, None]
        return cls(name, data, lassos, pooled, means)

    def stored(self) -> Screen:
        """The same screen with all its cross-products computed at once, to serve many targets."""
        *lassos, pooled = (
            replace(one, stored=one.z.T @ one.z) for one in (*self.lassos, self.pooled)
        )
        return replace(self, lassos=lassos, pooled=pooled)

    def for_variable(self, variable: int, left_out: list[int]) -> Screen:
        """The screen with one variable as the target instead, and without a few rows."""
        column = int(np.searchsorted(self.data.owner, variable))
        eligible = self.pooled.eligible & np.append(self.data.owner != variable, False)
        regressions = (one.without(left_out) for one in (*self.lassos, self.pooled))
        *lassos, pooled = (replace(one, response=column, eligible=eligible) for one in regressions)
        return replace(self, lassos=lassos, pooled=pooled)

    def max_size(self, asked: int | None) -> int:
        """The largest set to search."""
        if min(asked or 0, len(self.data.variables)) > MOST_BOUNDED:
            raise DataError(f"A screen keeps at most {MOST_BOUNDED} predictors. Lower `max_size`.")
        return KEPT if asked is None else asked

    def keep(self, count: int) -> BoolArray:
        """The variables that are among the first `count`, or KEPT, to enter every Lasso path."""
        count = max(count, KEPT)
        eligible = self.data.owners(np.flatnonzero(self.pooled.eligible))
        if eligible.sum() <= count:
            return eligible
        anywhere = np.zeros_like(eligible)
        for lasso in self.lassos:
            first = self._first(lasso, count)
            # An environment that holds a variable fixed cannot speak against it.
            varies = lasso.eligible & (lasso.diagonal > NEGLIGIBLE)
            eligible &= first | ~self.data.owners(np.flatnonzero(varies))
            anywhere |= first
        return eligible & anywhere

    def _first(self, lasso: Lasso, count: int) -> BoolArray:
        entered: dict[int, None] = {}
        largest = lasso.largest
        for stretch in lasso.path(largest * STRETCHES, 1e-7) if largest > NEGLIGIBLE else ():
            for coef in stretch:
                active = np.flatnonzero(coef)
                active = active[np.argsort(-abs(coef[active]), kind="stable")]
                entered |= dict.fromkeys(self.data.owner[active])
            if len(entered) >= count:
                break
        return np.isin(np.arange(len(self.data.variables)), list(entered)[:count])

    def neighbours(self, members: BoolArray, omitted: BoolArray, max_size: int) -> Sets:
        """The set, each drop, and the most promising adds and swaps among all variables."""
        data, pooled = self.data, self.pooled
        varies = pooled.eligible & (pooled.diagonal > NEGLIGIBLE)  # left-out rows can empty one
        inside = np.flatnonzero(varies[:-1] & members[data.owner])
        outside = pooled.eligible & ~np.append((members | omitted)[data.owner], True)
        products = pooled.times(np.eye(len(inside) + 1), np.append(inside, pooled.response))
        diagonal, y = pooled.diagonal, pooled.response
        sets = []
        for dropped in -1, *np.flatnonzero(members):
            base = members & (np.arange(len(members)) != dropped)
            sets.append(base)
            if base.sum() >= max_size:
                continue
            # Regress the base out of every column. Then adding one is a simple regression.
            held = np.flatnonzero(data.owner[inside] != dropped)
            root = inverse_root(products[np.ix_(held, inside[held])])
            explained = root.T @ products[held]
            spread = diagonal - (explained**2).sum(axis=0)
            joint = products[-1] - explained[:, y] @ explained
            means = self.means - self.means[:, inside[held]] @ root @ explained
            free = np.flatnonzero(outside & (spread > NEGLIGIBLE))
            slope = joint[free] / spread[free]
            rss = np.maximum(spread[y] - slope * joint[free], NEGLIGIBLE**2)
            between = ((means[:, [y]] - slope * means[:, free]) ** 2).sum(axis=0)
            # Promising is what fits best, or best evens out the environments' mean residuals.
            # If they are all in one pool, its mean is only rounding error.
            best = [*_lowest(rss), *(_lowest(between / rss) if len(means) > 1 else ())]
            sets += [base | data.owners(free[[j]]) for j in dict.fromkeys(best)]
        return np.array(sets)

    def counterexamples(self, kept: BoolArray, search: Search, size: int, bind: Bind) -> BoolArray:
        """The variables of any accepted sets that overturn a search of the `kept` ones."""
        positions, nothing = np.flatnonzero(kept), np.zeros_like(kept)
        challenged = [np.arange(len(kept)) == j for j in positions[search.proven]]
        if search.smallest is None and not search.open.any():
            challenged = [nothing]  # any accepted set at all would overturn a rejection
        near, more = nothing.copy(), nothing.copy()
        near[positions] = search.best_set if search.smallest is None else search.smallest
        for omitted in challenged:
            for start in (near & ~omitted, nothing) if (near > omitted).any() else (nothing,):
                if found := self._find_accepted(start, omitted, size, search.alpha, bind):
                    more |= found[0]
                    break
        return more

    def _find_accepted(
        self, start: BoolArray, omitted: BoolArray, size: int, alpha: float, bind: Bind
    ) -> list[BoolArray]:
        """Move to the neighbour with the largest p-value, until one is accepted or none is better.

        The aim is the set of causes, whose p-value is seldom small. At a tiny alpha, a long walk
        nearly always ends in some heap of proxies that scrapes through. So any accepted neighbour
        of `start` counts, but a set further away must have a p-value above CLEARLY as well.
        """
        found: list[BoolArray] = []
        levels = chain([alpha], repeat(max(alpha, CLEARLY)))

        def score(sets: Sets) -> FloatArray | None:
            used, level, pvalues = np.asarray(sets.any(axis=0)), next(levels), np.zeros(len(sets))
            test = bind(used)
            if (fits := test.data.columns_of(sets[:, used]).sum(axis=1) <= test.capacity).any():
                pvalues[fits] = test.pvalues(sets[fits][:, used], level)  # bounds guide well enough
            found.extend(sorted(sets[pvalues > level], key=np.sum))
            if not pvalues.any() and len(sets) > 1 and sets[1].sum() > sets[0].sum():
                pvalues[1] = UNDERFLOW  # every p-value is 0, so follow the fit
            return None if found else pvalues

        def better(new: float, old: float) -> bool:  # a tenth of the evidence against has gone
            return new > old**0.9 or new == old == UNDERFLOW

        moves = partial(self.neighbours, omitted=omitted, max_size=size)
        climb(start, moves, score, 1 + 2 * size, better)
        return found


def _lowest(scores: FloatArray) -> IntArray:
    """The positions of the few lowest scores, in order."""
    cut = np.partition(scores, TRIED)[TRIED] if len(scores) > TRIED else np.inf
    few = np.flatnonzero(scores <= cut)
    return few[np.argsort(scores[few], kind="stable")[:TRIED]]


def response(data: Dataset) -> FloatArray:
    """What the Lasso fits: for a GLM, the deviance residuals of the model with no predictors."""
    if data.target.family.linear or (data.target.success is not None and data.rows.offset is None):
        return data.y
    if data.target.compared:
        raise DataError("A `screen` takes no multinomial target. Set `max_size` in its place.")
    # An overdispersion that is estimated for each set has no value before there is a set.
    family = replace(data.target.family, alpha=data.target.family.alpha or 0.0)
    bare = replace(data.with_columns(np.arange(0)), target=replace(data.target, family=family))
    model, nothing = model_of(bare), ~data.everything[None]
    (deviances,) = model.deviances(nothing, model.predict(model.coefficients(nothing, "pooled")))
    return np.sign(model.scores(nothing[0]).errors[0]) * np.sqrt(deviances.clip(0))
