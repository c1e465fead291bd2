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
SHARERS = 12  # sets that keep the processor busy while a design is read from memory
STACKED = 2**13  # rows in a stack; with more, the calls that it spares no longer matter
ALL = (slice(None),)  # the rows as one group

Totals = tuple[FloatArray, FloatArray, FloatArray]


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


def handfuls(items: np.ndarray, cells: int) -> list[np.ndarray]:
    """Batches of sets that share a design. Reading a long one costs more than missing the cache."""
    return batches(items, cells, min(max(BATCH, SHARERS * cells), WORKSPACE // 2))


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
    def gram(self) -> FloatArray:
        return self.x @ self.x.mT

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
        if self.pairs is None:
            x = self.x[..., None, :, :]
            return np.array([weights[..., None, i] * x[..., i] @ x[..., i].mT for i in groups])
        return grouped(weights, self.pairs, groups)[..., _triangle(self.width)[2]]

    def forms(self, matrices: FloatArray, rows: slice = slice(None)) -> FloatArray:
        """x'Ax for each set's symmetric matrix A and each row x: (sets, rows)."""
        if self.pairs is None:
            return np.einsum("sij,ij->sj", matrices @ self.x[:, rows], self.x[:, rows])
        first, second, _ = _triangle(self.width)
        return matrices[:, first, second] * (1 + (first < second)) @ self.pairs[:, rows]


class Stack(Design):
    """The designs `x` (groups, columns, rows) of several groups of rows, to be fitted side by side.

    `rows` (groups, rows) has their places in the data. Rows of no weight pad them to one length.
    """

    def __init__(self, x: FloatArray, rows: IntArray, weights: FloatArray, count: float) -> None:
        self.rows, self.weights = rows, weights.astype(x.dtype)[:, None]
        self.columns, self.pulls = x, x * self.weights
        super().__init__(x * np.sqrt(self.weights), count)

    @cached_property
    def rough(self) -> "Stack":
        """The same in single precision."""
        return Stack(self.columns.astype(np.float32), self.rows, self.weights[:, 0], self.count)

    def predict(self, coef: FloatArray) -> FloatArray:
        """The linear predictor (groups, sets, rows)."""
        return coef.astype(self.x.dtype) @ self.columns

    def take(self, values: np.ndarray) -> FloatArray:
        """From a value for each row of the data, those of the stack: (groups, 1, rows)."""
        return values[self.rows[:, None]].astype(self.x.dtype)

    def totals(self, deviance: FloatArray, score: FloatArray, curvature: FloatArray) -> Totals:
        """From the rows' terms (groups, sets, rows): each fit's deviance, gradient and Hessian."""
        return np.vecdot(deviance, self.weights), score @ self.pulls.mT, self.grams(curvature)[0]


def stacks(groups: list[IntArray]) -> Iterator[tuple[IntArray, IntArray, BoolArray]]:
    """Gather small groups of like size: their numbers, their padded rows, and which are real."""
    sizes = np.array([len(group) for group in groups])
    left = sizes.argsort(kind="stable")[::-1]
    while len(left):
        longest = sizes[left[0]]
        chosen = left[2 * sizes[left] > longest][: max(1, STACKED // longest)]
        real = np.arange(longest) < sizes[chosen, None]
        rows = np.repeat([[groups[i][0]] for i in chosen], longest, axis=1)
        rows[real] = np.concatenate([groups[i] for i in chosen])
        yield chosen, rows, real
        left = left[len(chosen) :]


@cache
def _triangle(width: int) -> tuple[IntArray, IntArray, IntArray]:
    """The two columns of each pair, and for each cell of a square matrix, its pair."""
    first, second = np.triu_indices(width)
    pair = np.empty((width, width), np.intp)
    pair[first, second] = pair[second, first] = np.arange(len(first))
    return first, second, pair
