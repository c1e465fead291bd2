"""Weighted cross-products for a batch of sets, each with weights of its own for the rows.

The sets share one design, which holds the columns of them all. So a pass over the rows is one
matrix product for the whole batch, and each set then ignores the columns that it lacks.
"""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property

import numpy as np

from icplib.arrays import BoolArray, FloatArray, IntArray
from icplib.limits import WORKSPACE

BATCH = 2**16  # rows times sets handled at a time: a few such arrays fit the processor's cache
ALL = (slice(None),)  # the rows as one group


def alike(takes: BoolArray, most: float = np.inf) -> Iterator[IntArray]:
    """Group sets (sets, columns) that can share a design: at most `most` columns, few wasted."""
    groups = [np.lexsort([*takes.T, np.zeros(len(takes))])] if len(takes) else []
    while groups:
        group = groups.pop()
        needed = takes[group].sum() / len(group)
        if len(group) == 1 or takes[group].any(axis=0).sum() <= min(most, 4 + 2 * needed):
            yield group
        else:
            groups += np.array_split(group, 2)


def batches(items: np.ndarray, cells: int, most: int = BATCH) -> list[np.ndarray]:
    """Split `items`, each of which needs so many numbers, into batches."""
    return np.array_split(items, min(len(items), len(items) * cells // most + 1))


def only(products: FloatArray, takes: BoolArray) -> FloatArray:
    """For each set, the cross-products with zeros for the columns that it does not take."""
    return products * (takes[..., None] & takes[..., None, :])


def grouped(left: FloatArray, right: FloatArray, groups: Sequence[slice]) -> FloatArray:
    """left @ right.T within each group of rows. The groups are the first axis."""
    return np.array([left[..., rows] @ right[..., rows].mT for rows in groups])


class Design:
    """The columns `x` (..., columns, rows) that `count` sets share."""

    def __init__(self, x: FloatArray, count: float = 1) -> None:
        self.x, self.count, self.width = x, count, x.shape[-2]

    @cached_property
    def pairs(self) -> FloatArray | None:
        """The product of each pair of columns, if enough sets share it and it fits in memory."""
        if self.count <= self.width / 2 or self.width * self.x.size >= 4 * WORKSPACE:
            return None
        first, second, _ = _triangle(self.width)
        pairs = self.x.take(second, axis=-2)
        for j in range(self.width):
            pairs[..., slice(*first.searchsorted([j, j + 1])), :] *= self.x[..., j, None, :]
        return pairs

    def grams(self, weights: FloatArray, groups: Sequence[slice] = ALL) -> FloatArray:
        """X'WX for each group of rows and each set's weights: (groups, sets, columns, columns)."""
        return self.square(np.array([self.products(weights[..., rows], rows) for rows in groups]))

    def products(self, weights: FloatArray, rows: slice) -> FloatArray:
        """The same for one group and its own weights, in a form that adds up over groups."""
        if self.pairs is not None:
            return weights @ self.pairs[..., rows].mT
        x = self.x[..., None, :, rows]
        return weights[..., None, :] * x @ x.mT

    def square(self, products: FloatArray) -> FloatArray:
        """Those products as matrices."""
        return products if self.pairs is None else products[..., _triangle(self.width)[2]]

    def forms(self, matrices: FloatArray, rows: slice = slice(None)) -> FloatArray:
        """x'Ax for each set's symmetric matrix A and each row x: (sets, rows)."""
        if self.pairs is None:
            return np.einsum("sij,ij->sj", matrices @ self.x[:, rows], self.x[:, rows])
        first, second, _ = _triangle(self.width)
        return matrices[:, first, second] * (1 + (first < second)) @ self.pairs[:, rows]


@cache
def _triangle(width: int) -> tuple[IntArray, IntArray, IntArray]:
    """The two columns of each pair, and for each cell of a square matrix, its pair."""
    first, second = np.triu_indices(width)
    pair = np.empty((width, width), np.intp)
    pair[first, second] = pair[second, first] = np.arange(len(first))
    return first, second, pair
