"""Least squares for many sets at once, by Schur complements of cross-product matrices.

Taking a column into a regression is one Schur-complement step, and leaving it out is a slice.
Sets that agree on the columns so far share one matrix. So the subsets of a block grow as a
binary tree, and most of the work is on the tiny matrices near its leaves.
"""

from typing import NamedTuple

import numpy as np

from icplib.arrays import BoolArray, FloatArray, IntArray
from icplib.limits import WORKSPACE
from icplib.models.factors import COLLINEAR, ROUNDING, cholesky_root, with_ones

RIDGE = 1e-7  # lets collinear columns be inverted, and leaves digits enough to rank them
LARGE = 30  # columns in a set, from which LAPACK is some ten times as quick as a step at a time
FAINT = 2e-4  # of the RSS: what an idle column explains by chance in a few thousand rows


class Solution(NamedTuple):
    """Regressions of the last column on each set of the other columns."""

    rss: FloatArray  # (matrices, sets)
    rank: IntArray  # (matrices, sets)
    coef: FloatArray  # (columns, matrices, sets), 0 outside the set; empty unless asked for
    variance: FloatArray  # the same shape: the diagonal of the inverse, inf if not identified


def regress(
    products: FloatArray,
    takes: BoolArray,
    max_rank: IntArray | None = None,
    widths: IntArray | int = 1,
    coefficients: bool = False,
) -> Solution:
    """Solve every regression in `takes` (sets, columns) on every matrix in `products`.

    `products` has shape (matrices, columns + 1, columns + 1), with the target last. `max_rank`
    caps each matrix's rank, and `widths` counts the columns that move together with each one.
    """
    n_sets, n_columns = takes.shape
    takes = np.ascontiguousarray(takes.T)
    # Columns that seldom change along the batch go nearest the root, where matrices are large.
    changes = np.count_nonzero(takes[:, 1:] != takes[:, :-1], axis=1)
    order = np.argsort(changes / np.power(widths, 3.0), kind="stable")
    order = order[np.asarray(takes.any(axis=1))[order]]
    largest = int(takes.sum(axis=0, dtype=np.int32).max(initial=0))
    alone = largest > LARGE and not coefficients
    if shared := len(order) <= 3 * largest:  # small sets of many columns share little
        index, (levels, leaves) = order[:, None], _grow(takes[order], np.zeros(n_sets, np.intp))
        nodes = np.array([1] + [len(left) + len(taken) for left, taken in levels])
        apart = n_sets * (largest + 2) ** 3 / (20 if alone else 2)
        shared = nodes @ np.arange(len(nodes), 0, -1) ** 2 <= apart
    if alone and not shared:
        rss, rank = np.stack([_solve_one(products, take) for take in takes.T], axis=-1)
        rank = rank if max_rank is None else np.minimum(rank, max_rank[:, None])
        return Solution(rss, rank.astype(np.intp), *np.zeros((2, 0, *rss.shape)))
    if not shared:  # then each set is better off with a small matrix of its own
        index, nodes = np.argsort(~takes, axis=0, kind="stable")[:largest], np.array(n_sets)
        levels, leaves = _grow(np.take_along_axis(takes, index, 0), np.arange(n_sets))
    side = np.arange(len(index) + 1, 0, -1)
    cells = (nodes * side * (side + 2 * len(index) * coefficients)).max() * len(products)
    if cells > WORKSPACE and n_sets > 1:
        chunks = np.array_split(takes, min(n_sets, cells // WORKSPACE + 1), axis=1)
        solved = [regress(products, chunk.T, max_rank, widths, coefficients) for chunk in chunks]
        return Solution(*(np.concatenate(field, axis=-1) for field in zip(*solved, strict=True)))

    wanted = np.vstack([index, np.full(index.shape[1], n_columns)])
    roots = products.transpose(1, 2, 0)[wanted[:, None], wanted].transpose(0, 1, 3, 2)
    rss, rank, *rest = (f.take(leaves, -1) for f in _descend(roots, levels, max_rank, coefficients))
    full = np.zeros((2, n_columns * coefficients, len(products), n_sets))
    if coefficients and index.shape[1] == 1:
        full[0, index[:, 0]], full[1, index[:, 0]] = rest
    elif coefficients:
        np.put_along_axis(full, index[None, :, None], np.array(rest), axis=1)
    return Solution._make([rss, rank, *full])


def _solve_one(products: FloatArray, take: BoolArray) -> tuple[FloatArray, IntArray]:
    """One set's RSS and rank on each matrix."""
    at = np.flatnonzero(take)
    roots, ranks = cholesky_root(products.take(at, 1).take(at, 2), take[at])
    explained = (products[:, None, -1, at] @ roots)[:, 0]
    return np.maximum(products[:, -1, -1] - np.vecdot(explained, explained), 0), ranks


def influence(products: FloatArray, fewest: BoolArray, most: BoolArray) -> FloatArray:
    """The fall in RSS on adding each column to `fewest`, and the rise on dropping it from `most`.

    Their geometric mean is large only if both halves of a split block get tighter bounds. The
    rise counts twice, which gave the shortest proofs.
    """
    gram = products + np.diag(RIDGE * products.diagonal() + ROUNDING)
    adding = _gains(gram, fewest)[:, :-1]
    # To drop a column is to take it in the inverse, where the RSS is one over itself.
    parts, whole = np.hsplit(_gains(np.linalg.inv(gram).astype(float), ~most), [-1])
    dropping = parts / np.maximum(whole - parts, RIDGE * whole)
    return np.cbrt((adding * whole + FAINT) * (dropping + FAINT) ** 2) * (most & ~fewest)


def _gains(products: FloatArray, takes: BoolArray) -> FloatArray:
    """For each set, by how much each further column would lower the RSS. The RSS itself is last."""
    index = np.argsort(~takes, axis=1)[:, : takes.sum(axis=1).max()]
    held = np.take_along_axis(takes, index, 1)
    rows = products[index] * held[..., None]
    slopes = np.linalg.inv(with_ones(products[index[..., None], index[:, None]], held)) @ rows
    spread = products.diagonal() - np.einsum("sij,sij->sj", rows, slopes)
    pull = products[-1] - np.einsum("si,sij->sj", rows[..., -1], slopes)
    return pull**2 / np.maximum(spread, ROUNDING * products.diagonal())


Level = tuple[IntArray, IntArray]  # the nodes that leave a column out, and those that take it


def _grow(takes: BoolArray, node: IntArray) -> tuple[list[Level], IntArray]:
    """The tree that the sets pass through from their roots `node`, and the leaf of each."""
    levels = []
    count = node.max(initial=0) + 1
    for take in takes:
        child = node + count * take
        present = np.zeros(2 * count, bool)
        present[child] = True
        levels.append((present[:count].nonzero()[0], present[count:].nonzero()[0]))
        number = present.cumsum() - 1
        node, count = number[child], number[-1] + 1
    return levels, node


def _descend(
    state: FloatArray, levels: list[Level], max_rank: IntArray | None, coefficients: bool
) -> tuple[FloatArray, IntArray, FloatArray, FloatArray]:
    """Carry the matrices (rows, columns, matrices, nodes) from the roots to the leaves."""
    depth = len(levels)
    # Unit diagonals let one tolerance serve every column.
    norm = np.sqrt(np.einsum("ii...->i...", state))
    norm[norm == 0] = 1
    state = state / norm / norm[:, None]
    if coefficients:
        # Below the matrix goes diag(1 / norm), which the same steps turn into -coefficients.
        state = np.concatenate([state, np.eye(depth, depth + 1)[..., None, None] / norm])
    target_norm = norm[-1]
    rank = np.zeros(target_norm.shape, np.intp)
    variance = np.zeros((depth * coefficients, *rank.shape))
    cap = depth if max_rank is None else max_rank[:, None]

    for left, taken in levels:
        parent, parent_rank = _pick(state, taken), _pick(rank, taken)
        pivot, column, row = parent[0, 0], parent[1:, 0], parent[0, 1:]
        new = (pivot > COLLINEAR) & (parent_rank < cap)
        inverse = new / np.maximum(pivot, COLLINEAR)
        children = np.empty((len(column), len(row), len(rank), len(left) + len(taken)))
        children[..., : len(left)] = _pick(state[1:, 1:], left)
        np.subtract(parent[1:, 1:], column[:, None] * (row * inverse), children[..., len(left) :])
        if coefficients:
            square = column[-depth:] ** 2
            added = square * inverse
            if not new.all():  # a collinear column leaves all that it depends on unidentified
                added[~new & (square > COLLINEAR * square.max(axis=0))] = np.inf
            variance = np.concatenate([_pick(variance, left), _pick(variance, taken) + added], -1)
        rank = np.concatenate([_pick(rank, left), parent_rank + new], axis=-1)
        if target_norm.shape[1] > 1:
            target_norm = target_norm[:, np.concatenate([left, taken])]
        state = children
    return np.maximum(state[0, 0], 0) * target_norm**2, rank, -state[1:, 0] * target_norm, variance


def _pick(array: np.ndarray, nodes: IntArray) -> np.ndarray:
    return array if len(nodes) == array.shape[-1] else array[..., nodes]
