"""Least squares: every regression from each environment's means and cross-products."""

from functools import cached_property

import numpy as np

from icplib.arrays import BoolArray, FloatArray, IntArray, Sets
from icplib.data.dataset import Dataset, standardise
from icplib.models.base import Fits, Model, Part
from icplib.models.design import only
from icplib.models.factors import ROUNDING, inverse_root
from icplib.models.schur import Solution, influence, regress
from icplib.models.work import price

CHUNK = 8192  # rows centred at a time, to stay in the processor's cache


class LinearModel(Model):
    """Least squares for the standardised target, which is the last column of every matrix."""

    def __init__(self, data: Dataset, y: FloatArray | None = None) -> None:
        self.data = data
        self.y = (data.y if y is None else y).astype(float)
        self.origin, self.unit = standardise(self.y)
        self.n = len(self.y)
        self.resolution = ROUNDING * self.n
        sums = np.vstack([data.rows.sums(data.x.T), data.rows.sums(self.y)])
        self.means = sums.T / data.sizes[:, None]  # (environments, columns + 1)
        self.mean = data.sizes @ self.means / self.n

    @property
    def linear(self) -> "LinearModel":
        return self

    @cached_property
    def own(self) -> FloatArray:
        """Each environment's centred cross-products."""
        sizes, starts = self.data.sizes, self.data.rows.starts
        products = np.zeros((len(sizes), len(self.mean), len(self.mean)))
        for e in np.flatnonzero(sizes > 1).tolist():
            for start in range(starts[e], starts[e + 1], CHUNK):
                centred = self._centred(e, slice(start, min(start + CHUNK, starts[e + 1])))
                products[e] += centred @ centred.T
        return _without_dust(products, sizes)

    @cached_property
    def pooled(self) -> FloatArray:
        """The centred cross-products of all rows, as a stack of one."""
        return self.together(self.data.sizes > 0)[1]

    @cached_property
    def others(self) -> FloatArray:
        """For each environment, the centred cross-products of all the others."""
        return self.without_each(self.data.sizes > 0)

    def together(self, chosen: BoolArray) -> tuple[FloatArray, FloatArray]:
        """The means and centred cross-products of some environments, each as a stack of one."""
        sizes = self.data.sizes * chosen
        mean = sizes[None] @ self.means / max(sizes.sum(), 1)
        gaps = self.means - mean
        products = self.own[sizes > 1].sum(axis=0) + gaps.T * sizes @ gaps
        return mean, _without_dust(products[None], sizes.sum(keepdims=True))

    def without_each(self, chosen: BoolArray) -> FloatArray:
        """`others` for some environments. The rest are merged first, since they may be many."""
        mean, products = self.together(~chosen)
        means, own = np.vstack([self.means[chosen], mean]), np.vstack([self.own[chosen], products])
        sizes = np.append(self.data.sizes[chosen], self.data.sizes[~chosen].sum())
        rest = np.maximum(self.n - sizes, 1)

        def around(anchor: int) -> FloatArray:
            # Measured from one of the others' means, a column constant among them stays zero.
            gaps = means - means[anchor]
            sums = sum_of_others(sizes[:, None] * gaps)
            raw = sum_of_others(own + sizes[:, None, None] * gaps[:, None] * gaps[..., None])
            return raw - sums[:, None] * sums[..., None] / rest[:, None, None]

        order = np.argsort(-sizes)
        products = around(order[0])
        products[order[0]] = around(order[:2][-1])[order[0]]
        return _without_dust(products, rest)[:-1]

    def rows(self, part: Part) -> IntArray:
        """The number of rows in each of a part's fits."""
        sizes = self.data.sizes
        return {"pooled": np.array([self.n]), "own": sizes, "others": self.n - sizes}[part]

    def solve(self, sets: Sets, part: Part, coefficients: bool = False) -> Solution:
        """The regressions themselves, on centred columns: ranks do not count the intercept."""
        takes, widths = self.data.columns_of(sets), self.data.widths
        return regress(getattr(self, part), takes, self.rows(part) - 1, widths, coefficients)

    def fit(self, sets: Sets, part: Part) -> Fits:
        rss, rank, *_ = self.solve(sets, part)
        return Fits(rss, rss, rank + 1)

    def coefficients(self, sets: Sets, part: Part) -> FloatArray:
        if part == "pooled" and len(sets) == 1:  # one set has no tree to share
            slopes, used = np.zeros((1, 1, len(self.mean) - 1)), self.data.columns_of(sets[0])
            root = inverse_root(self.pooled[0, :-1, :-1][np.ix_(used, used)])
            slopes[..., used] = root @ (self.pooled[0, :-1, -1][used] @ root)
        else:
            slopes = np.moveaxis(self.solve(sets, part, coefficients=True).coef, 0, -1)
        means = self.means if part == "own" else self.mean[None]
        intercepts = means[:, None, -1:] - slopes @ means[:, :-1, None]
        return np.concatenate([intercepts, slopes], axis=-1)

    def deviances(self, sets: Sets, eta: FloatArray) -> FloatArray:
        return (self.y - eta) ** 2

    def null_deviance(self, sets: Sets) -> FloatArray:
        return np.full(len(sets), float(self.n))

    def kurtosis(self, e: int) -> FloatArray:
        """Of each column and the target, in environment e; 3 for one that is constant there."""
        squares = np.square(self._centred(e, self.data.rows.slices[e]))
        spread = self.own[e].diagonal() ** 2 / self.data.sizes[e]
        ratio = np.full(len(spread), 3.0)
        return np.divide(np.vecdot(squares, squares), spread, out=ratio, where=spread > 0)

    def _centred(self, e: int, rows: slice) -> FloatArray:
        centred = np.vstack([self.data.x.T[:, rows], self.y[rows]])
        return np.subtract(centred, self.means[e, :, None], out=centred)

    def cost(self, fits: int, passes: float = 0) -> float:
        width = self._typical_width  # the work lies near the leaves, far from a few wide variables
        return price(values=(2 + fits) * width**2 * (70 + 30 * width) + 10 * len(self.mean))

    def bound_cost(self, fits: int) -> float:
        """The same for a block's bound, which shares no tree with its neighbours."""
        return self.cost(fits) * (2 + len(self.mean) ** 2 / 150 / self._typical_width**3)

    @cached_property
    def _typical_width(self) -> float:
        return float(np.median(np.append(np.bincount(self.data.owner + 1)[1:], 1)))

    def _coefficients_on(self, environments: BoolArray) -> FloatArray:
        rows = self.data.rows.repeat(environments)
        x = self.design(np.arange(len(self.data.columns)))[:, rows]
        root = inverse_root(x @ x.T)
        return root @ (x @ self.y[rows] @ root)

    def _errors(self, sets: Sets, eta: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        return np.ones((1, self.n)), (errors := self.y - eta), errors

    def influence(self, required: Sets, allowed: Sets) -> FloatArray:
        """For each block, how much each variable's columns matter to the pooled RSS."""
        scores = influence(self.pooled[0], *map(self.data.columns_of, (required, allowed)))
        return scores @ (self.data.owner[:, None] == np.arange(len(self.data.variables)))


def sum_of_others(values: FloatArray) -> FloatArray:
    """For each entry on the first axis, the sum of the rest, without subtracting it."""
    sums = np.zeros_like(values)
    sums[1:] = values[:-1].cumsum(axis=0)
    sums[:-1] += values[:0:-1].cumsum(axis=0)[::-1]
    return sums


def _without_dust(products: FloatArray, rows: IntArray) -> FloatArray:
    """Make a column exactly zero where it varies only by rounding."""
    varies = np.einsum("eii->ei", products) > ROUNDING**2 * rows[:, None]
    return only(products, varies)
