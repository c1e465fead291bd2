"""Solving with cross-products whose columns may be collinear."""

import numpy as np
from scipy.linalg import lapack

from icplib.arrays import BoolArray, FloatArray, IntArray
from icplib.models.design import only

COLLINEAR = 1e-10  # a column adds no rank if less than this share of it is new; six digits remain
ROUNDING = 1e-12  # a sum of squares below this share of the target's is rounding error


def inverse_root(gram: FloatArray, diagonal: FloatArray | None = None) -> FloatArray:
    """R such that R R' is a generalised inverse of `gram`, or of each in a stack.

    R has one non-zero column for each unit of rank. Rank is judged against `diagonal`, by
    default the matrix's own; pass the original one if `gram` is what a subtraction left.
    """
    norm = np.sqrt(np.einsum("...ii->...i", gram) if diagonal is None else diagonal)
    norm = np.where(norm > 0, norm, 1)[..., None]
    values, vectors = np.linalg.eigh(gram / norm / norm.swapaxes(-1, -2))
    weights = (values > COLLINEAR) / np.sqrt(np.maximum(values, COLLINEAR))
    return vectors / norm * weights[..., None, :]


def cholesky_root(grams: FloatArray, takes: BoolArray) -> tuple[FloatArray, IntArray]:
    """Like `inverse_root` for some columns of each matrix, with the ranks, and much quicker.

    It drops collinear columns outright. That gives the same fitted values, but does not show
    which coefficients are identified.
    """
    diagonals = np.einsum("sii->si", grams)
    scale = (takes / np.sqrt(np.where(diagonals > 0, diagonals, 1)))[..., None]
    scaled = grams * scale
    scaled *= scale.mT * np.tri(grams.shape[-1]).T  # LAPACK leaves the other triangle alone
    roots, ranks = np.zeros_like(grams), np.zeros(len(grams), np.intp)
    for i, matrix in enumerate(scaled):
        factor, pivots, ranks[i], _ = lapack.dpstrf(matrix.T, tol=COLLINEAR, lower=True)
        if k := ranks[i]:
            roots[i, pivots[:k] - 1, :k] = lapack.dtrtri(factor[:k, :k], lower=True)[0].T
    roots *= scale
    return roots, ranks


def orthonormal(columns: FloatArray, diagonal: FloatArray | None = None) -> FloatArray:
    """An orthonormal basis of some columns (columns, rows). `diagonal` is as for `inverse_root`."""
    root = inverse_root(columns @ columns.T, diagonal)
    return root.T[root.any(axis=0)] @ columns


def eliminate(
    products: FloatArray, max_rank: IntArray | float = np.inf
) -> tuple[FloatArray, BoolArray]:
    """Take the columns of a stack of cross-products into a regression, one by one.

    Returns what the earlier ones leave of the last column's sum of squares, and for each
    column, whether it adds to their rank.
    """
    products = np.ascontiguousarray(np.moveaxis(products, (-2, -1), (0, 1)))
    floors = COLLINEAR * np.einsum("ii...->i...", products)
    new, rank = np.empty(floors.shape, bool), 0
    for j, floor in enumerate(floors):
        pivot = products[0, 0]
        new[j] = (pivot > floor) & (rank < max_rank)
        slopes = products[0, 1:] * (new[j] / np.where(new[j], pivot, 1))
        products, rank = products[1:, 1:] - products[1:, :1] * slopes, rank + new[j]
    return np.maximum(pivot, 0), np.moveaxis(new, 0, -1)


def with_ones(gram: FloatArray, free: BoolArray) -> FloatArray:
    """A matrix that can be inverted: the identity replaces each column that is not `free`."""
    gram = only(gram, free)
    diagonal = np.einsum("...ii->...i", gram)
    # The ridge is just above rounding error, and keeps a separated fit's matrix definite.
    diagonal += 1e-14 * diagonal + 1e-200 + ~free
    return gram


def invert(grams: FloatArray) -> FloatArray:
    """Generalised inverses, which pass over collinear columns, by Gram and Schmidt's method."""
    grams = np.ascontiguousarray(np.moveaxis(grams, (-2, -1), (0, 1)))
    root = np.zeros_like(grams)
    for j, gram in enumerate(grams):
        shares = np.einsum("i...,ik...->k...", gram[:j], root[:j, :j])
        left = gram[j] - np.einsum("k...,k...->...", shares, shares)
        root[j, j] = np.where(left > COLLINEAR * gram[j] + 1e-200, left, np.inf) ** -0.5
        root[:j, j] = np.einsum("ik...,k...->i...", root[:j, :j], shares) * -root[j, j]
    root = np.ascontiguousarray(np.moveaxis(root, (0, 1), (-2, -1)))
    return root @ root.mT


def identified(root: FloatArray, gram: FloatArray) -> BoolArray:
    """Which coefficients the data determine, given the `inverse_root` of `gram` or of a stack."""
    return np.einsum("...ij,...ji->...i", root @ root.mT, gram) > 1 - 1e-6
