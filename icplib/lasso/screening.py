"""Screening: search among a few promising variables, then look among all for a counterexample."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import lasso_path

from icplib.arrays import BoolArray, FloatArray, Sets
from icplib.data.dataset import ALWAYS, Dataset
from icplib.errors import DataError, unknown
from icplib.invariance.base import ModelTest
from icplib.lasso.gram import NEGLIGIBLE, Gram, group_means, pool_small
from icplib.models import model_of
from icplib.models.factors import inverse_root
from icplib.search.blocks import MOST_BOUNDED
from icplib.search.questions import Search

Bind = Callable[[BoolArray], ModelTest]  # gives the test on some of the variables

SCREENS = ("invariant-lasso", "lasso-intersection")
KEPT = 10  # variables that a Lasso keeps, and the default `max_size`: 1,024 sets are quick
FIRST_SHOWN = 50  # columns shown to the solver at first: several times as many as are kept
#: The penalties on a path, as shares of the largest. Each row is solved in one go; few are needed.
STRETCHES = np.logspace(0, -6, 120, endpoint=False).reshape(-1, 10)
POOLED_BELOW = 20  # rows; alone, a smaller environment would give its noise a full say
CLEARLY = 0.01  # the p-value that a set must exceed if it took several moves to reach
TRIED = 4  # additions to a set that are tested, by each of two rankings; later ones seldom pass


@dataclass(frozen=True, eq=False)
class Screen:
    """The cross-products behind a screen. Every column is scaled, so units do not matter."""

    data: Dataset
    lassos: list[Gram]  # the invariant Lasso, or one Lasso for each environment
    pooled: Gram  # all rows as one environment, to rank the local moves
    means: FloatArray  # each environment's means of its columns, times sqrt(rows)
    response: int = -1  # the target's column

    @classmethod
    def of(cls, name: str, data: Dataset) -> Screen:
        """Prepare a screen for the data's target."""
        if not (isinstance(name, str) and name in SCREENS):
            raise unknown("screen", name, SCREENS)
        y, groups = response(data), pool_small(data.sizes, POOLED_BELOW)
        sizes, one = np.bincount(groups), np.zeros_like(groups)
        if name == "invariant-lasso":
            lassos = [Gram.of(data.x, y, groups, data.owner)]
        else:
            parts = np.split(groups.argsort(kind="stable"), sizes.cumsum()[:-1])
            lassos = [Gram.of(data.x[rows], y[rows], one[rows], data.owner) for rows in parts]
        pooled = Gram.of(data.x, y, one, data.owner)
        means = group_means(pooled.z, groups) * np.sqrt(sizes)[:, None]
        return cls(data, lassos, pooled, means)

    def stored(self) -> Screen:
        """The same screen with all its cross-products computed at once, to serve many targets."""
        *lassos, pooled = (replace(g, stored=g.z.T @ g.z) for g in (*self.lassos, self.pooled))
        return replace(self, lassos=lassos, pooled=pooled)

    def for_variable(self, variable: int, left_out: list[int]) -> Screen:
        """The screen with one variable as the target instead, and without a few rows."""
        column = int(np.searchsorted(self.data.owner, variable))
        *lassos, pooled = (gram.without(left_out) for gram in (*self.lassos, self.pooled))
        return replace(self, lassos=lassos, pooled=pooled, response=column)

    def usable(self, gram: Gram) -> BoolArray:
        """The columns that vary, and belong neither to the target nor to `always`."""
        owner = np.append(self.data.owner, ALWAYS)
        return (owner != ALWAYS) & (owner != owner[self.response]) & (gram.diagonal > NEGLIGIBLE)

    def max_size(self, asked: int | None) -> int:
        """The largest set to search."""
        if min(asked or 0, len(self.data.variables)) > MOST_BOUNDED:
            raise DataError(f"A screen keeps at most {MOST_BOUNDED} predictors. Lower `max_size`.")
        return KEPT if asked is None else asked

    def keep(self, count: int) -> BoolArray:
        """The variables that are among the first `count`, or KEPT, to enter every Lasso path."""
        count, owners = max(count, KEPT), self.data.owners
        target = np.append(self.data.owner, ALWAYS)[self.response]
        everywhere = np.arange(len(self.data.variables)) != target
        if everywhere.sum() <= count:
            return everywhere
        anywhere = np.zeros_like(everywhere)
        for gram in self.lassos:
            first = np.isin(np.arange(len(anywhere)), self._first(gram, count))
            # An environment that holds a variable fixed cannot speak against it.
            everywhere &= first | ~owners(np.flatnonzero(self.usable(gram)))
            anywhere |= first
        return everywhere & anywhere

    def _first(self, gram: Gram, count: int) -> list[int]:
        """The first variables to enter a Lasso path.

        The solver sees a few promising columns. The KKT conditions then show which of all the
        others it should have seen.
        """
        usable, seen, entered = self.usable(gram), np.arange(0), np.arange(0)
        rows, coef = gram.rows(np.array([self.response])), np.zeros((1, 0))
        largest = np.abs(rows * usable).max()
        for penalties in largest * STRETCHES if largest > NEGLIGIBLE else ():
            while True:
                if len(seen):
                    products = rows[:, np.append(seen, self.response)]
                    z = inverse_root(products).T @ products  # a few rows with the same products
                    x, y, alphas = z[:, :-1], z[:, -1], penalties / len(z)
                    coef = lasso_path(x, y, alphas=alphas, tol=1e-7, max_iter=10**6)[1].T
                excess = (np.abs(rows[-1] - coef @ rows[:-1]) - penalties[:, None]).max(axis=0)
                missed = np.setdiff1d(np.flatnonzero(usable & (excess > 0)), seen)
                if not len(missed):
                    break
                seen = np.append(seen, missed[np.argsort(-excess[missed])[:FIRST_SHOWN]])
                rows = gram.rows(np.append(seen, self.response))
            for sizes in np.abs(coef):
                entered = np.append(entered, seen[np.argsort(-sizes)[: np.count_nonzero(sizes)]])
            if len({*self.data.owner[entered]}) >= count:
                break
        return [*dict.fromkeys(self.data.owner[entered])][:count]

    def neighbours(self, members: BoolArray, omitted: BoolArray, max_size: int) -> Sets:
        """The set, each drop, and the most promising adds and swaps among all variables."""
        data, y, usable = self.data, self.response, self.usable(self.pooled)[:-1]
        inside = np.flatnonzero(usable & members[data.owner])
        outside = np.append(usable & ~(members | omitted)[data.owner], False)
        products = self.pooled.rows(np.append(inside, y))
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
            spread = self.pooled.diagonal - (explained**2).sum(axis=0)
            joint = products[-1] - explained[:, y] @ explained
            means = self.means - self.means[:, inside[held]] @ root @ explained
            free = np.flatnonzero(outside & (spread > NEGLIGIBLE))
            slope = joint[free] / spread[free]
            rss = np.maximum(spread[y] - slope * joint[free], NEGLIGIBLE**2)
            between = ((means[:, [y]] - slope * means[:, free]) ** 2).sum(axis=0)
            # Promising is what fits best, or best evens out the environments' mean residuals.
            # If they are all in one pool, its mean is only rounding error.
            rankings = [rss, between / rss] if len(means) > 1 else [rss]
            best = np.argsort(rankings, kind="stable")[:, :TRIED].ravel()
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
                more |= (found := self._find_accepted(start, omitted, size, search.alpha, bind))
                if found.any():
                    break
        return more

    def _find_accepted(
        self, start: BoolArray, omitted: BoolArray, size: int, alpha: float, bind: Bind
    ) -> BoolArray:
        """Move to the neighbour with the largest p-value, until one is accepted; empty if none is.

        The aim is the set of causes, whose p-value is seldom small. At a tiny alpha, a long walk
        nearly always ends in some heap of proxies that scrapes through. So any accepted neighbour
        of `start` counts, but a set further away must have a p-value above CLEARLY as well.
        """
        best = 0.0
        for level in [alpha] + [max(alpha, CLEARLY)] * 2 * min(size, len(start)):
            sets = self.neighbours(start, omitted, size)
            used, pvalues = np.asarray(sets.any(axis=0)), np.zeros(len(sets))
            test = bind(used)
            if (fits := test.data.columns_of(sets[:, used]).sum(axis=1) <= test.capacity).any():
                pvalues[fits] = test.pvalues(sets[fits][:, used], level)  # bounds guide well enough
            if (pvalues > level).any():
                return min(sets[pvalues > level], key=np.sum)
            if pvalues.max() > best**0.9:  # a tenth of the evidence against has gone
                start, best = sets[pvalues.argmax()], pvalues.max()
            elif not best and sets[1:2].sum() > start.sum():  # every p-value is 0: follow the fit
                start = sets[1]
            else:
                break
        return np.zeros_like(start)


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
