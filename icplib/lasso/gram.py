"""The invariant Lasso's weighted columns, and their cross-products."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from icplib.arrays import FloatArray, IntArray
from icplib.data.dataset import ALWAYS
from icplib.models.factors import orthonormal

NEGLIGIBLE = 1e-9  # a share of a column's spread that centring and regressing can leave as error


def pool_small(sizes: IntArray, smallest: int) -> IntArray:
    """For each row, its group: its own environment, or one pool of those with too few rows.

    A pool that is still too small joins the smallest of the other environments.
    """
    small = sizes < smallest
    if 0 < sizes[small].sum() < smallest and not small.all():
        small[np.where(small, np.inf, sizes).argmin()] = True
    groups = np.where(small, 0, np.cumsum(~small) - (not small.any()))  # the pool comes first
    return groups.repeat(sizes)


def group_means(x: FloatArray, groups: IntArray) -> FloatArray:
    """One row of means for each group."""
    return csr_array((1 / np.bincount(groups)[groups], (groups, np.arange(len(x))))) @ x


@dataclass(frozen=True, eq=False)
class Gram:
    """The sum over groups of X_e' X_e / n_e, with each X_e centred. It is z'z - gone'gone."""

    z: FloatArray  # (rows, columns), with y last, and each of unit length or else zero
    lengths: FloatArray  # what they were before
    groups: IntArray  # for each row
    covariates: FloatArray  # an orthonormal basis of `always`, which is regressed out
    gone: FloatArray  # what left-out rows take away
    stored: FloatArray | None = None  # z'z, where it serves many targets

    @classmethod
    def of(cls, x: FloatArray, y: FloatArray, groups: IntArray, owner: IntArray) -> Self:
        """From standardised columns, and a y that is standardised here."""
        z = np.vstack([x.T, (y - y.mean()) / (y.std() or 1.0)]).T
        z -= group_means(z, groups)[groups]
        z /= np.sqrt(np.bincount(groups))[groups, None]
        always = np.flatnonzero(owner == ALWAYS)
        covariates = orthonormal(z[:, always].T, np.ones(len(always))).T
        z -= covariates @ (covariates.T @ z)
        lengths = np.linalg.norm(z, axis=0)
        z *= (lengths > NEGLIGIBLE) / lengths.clip(NEGLIGIBLE)
        return cls(z, lengths, groups, covariates, z[:0])

    def without(self, rows: list[int]) -> Self:
        """Leave out a few rows, as an indicator column for each would. The rest keep weights."""
        indicators = 1.0 * (np.arange(len(self.z))[:, None] == rows)
        indicators -= group_means(indicators, self.groups)[self.groups]
        indicators -= self.covariates @ self.covariates[rows].T
        return replace(self, gone=orthonormal(indicators.T, np.ones(len(rows))) @ self.z)

    @cached_property
    def diagonal(self) -> FloatArray:
        """Each column's sum of squares."""
        return (self.lengths > NEGLIGIBLE) - (self.gone**2).sum(axis=0)

    def rows(self, columns: IntArray) -> FloatArray:
        """The products of these columns with all."""
        whole = self.z[:, columns].T @ self.z if self.stored is None else self.stored[columns]
        return whole - self.gone[:, columns].T @ self.gone
