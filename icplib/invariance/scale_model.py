"""How the size of the noise depends on the predictors: a piecewise linear model for each set.

A set's basis is 1, each of its columns t, and |t − knot| for its numeric columns and its fitted
mean. Arrays have a row for each set of a batch.
"""

import numpy as np

from icplib.arrays import BoolArray, FloatArray, IntArray
from icplib.data.dataset import ALWAYS, Dataset
from icplib.models.factors import cholesky_root
from icplib.models.tails import f_tail

SETTLED = 2  # the fit stops after a step that is at most this many times its own squared error
#: Past so many rows, the far tails can mislead the fit, and the fitted mean gets further knots.
OUTER = {1500: (-2.6, -2.0, 2.0, 2.6), 5000: (-3.0, -2.3, -1.7, 1.7, 2.3, 3.0)}


def knots_for(n: int, outer: bool = False) -> FloatArray:
    """The knots for n rows, in standard deviations."""
    count = min(max(round(n ** (1 / 3) / 2.5), 1), 6)
    knots = 4 * np.arange(1, count + 1) / (count + 1) - 2
    return np.concatenate([knots, *(more for rows, more in OUTER.items() if outer and n > rows)])


def hinges(values: FloatArray, knots: FloatArray, out: FloatArray | None = None) -> FloatArray:
    """|t − knot| for each t in `values`: (len(values), knots, rows)."""
    distances = np.subtract(values[:, None], knots[:, None], out=out)
    return np.abs(distances, out=distances)


class SharedBasis:
    """All of the basis but the fitted mean's hinges. If not `fine`, the only knot is the centre."""

    def __init__(self, data: Dataset, columns: IntArray, fine: bool = True) -> None:
        self.data, n, k = data, len(data.y), 1 + len(columns)
        knots, self.mean_knots = (knots_for(n if fine else 1, outer) for outer in (False, True))
        spline = (data.widths > 1) & (data.owner != ALWAYS) & data.splines  # it needs no hinges
        numeric = columns[(data.is_numeric & ~spline)[columns]]
        self.source = np.append(columns, numeric.repeat(len(knots)))  # of each row after the 1
        self.rows = np.empty((1 + len(self.source), n))
        self.rows[0], self.rows[1:k] = 1, data.x.T[columns]
        hinges(data.x.T[numeric], knots, self.rows[k:].reshape(-1, len(knots), n))
        self.gram = self.rows @ self.rows.T
        self.sums = data.rows.sums(self.rows)


class ScaleModel:
    """The bases of the sets `takes`, whose standardised fitted means are `fitted`."""

    def __init__(self, shared: SharedBasis, takes: BoolArray, fitted: FloatArray) -> None:
        (count, n), width = fitted.shape, len(shared.rows)
        self.data, self.shared, self.own = shared.data, shared, hinges(fitted, shared.mean_knots)
        across = (self.own.reshape(-1, n) @ shared.rows.T).reshape(count, -1, width)
        common = np.broadcast_to(shared.gram, (count, width, width))
        gram = np.block([[common, across.mT], [across, self.own @ self.own.mT]])
        held = np.ones(gram.shape[:2], bool)
        held[:, 1:width] = takes[:, shared.source]
        self.root, self.rank = cholesky_root(gram, held)

    def coordinates(self, values: FloatArray) -> FloatArray:
        """Each set's least-squares fit of `values`, in an orthonormal form of its basis."""
        products = np.hstack([values @ self.shared.rows.T, (self.own @ values[..., None])[..., 0]])
        return (products[:, None] @ self.root)[:, 0]

    def project(self, values: FloatArray) -> FloatArray:
        """The fitted values themselves."""
        coef, width = self.coordinates(values)[:, None] @ self.root.mT, len(self.shared.rows)
        fit = coef[:, 0, :width] @ self.shared.rows
        fit += (coef[..., width:] @ self.own)[:, 0]
        return fit

    def weights(self, residuals: FloatArray) -> FloatArray:
        """One over each row's fitted standard deviation, shrunk to 1 if the fit is mostly noise."""
        sizes, (count, n) = np.abs(residuals), residuals.shape
        sizes *= n / sizes.sum(axis=1, keepdims=True)
        log_weights, excess = np.zeros_like(sizes), sizes.copy()
        noise, moving = np.zeros(count), np.ones(count)
        for _ in range(8):  # scoring steps for a log-linear model of the residuals' sizes
            excess.clip(0, 4, out=excess)
            excess *= (moving * n / excess.sum(axis=1))[:, None]
            excess -= moving[:, None]
            step = self.project(excess)
            log_weights -= step
            length = np.vecdot(step, step)
            variance = (np.vecdot(excess, excess) - length) / np.maximum(n - self.rank, 1)
            noise = np.where(moving, variance * (self.rank - 1), noise)
            moving *= length > SETTLED * noise
            if not moving.any():
                break
            np.exp(log_weights.clip(-50, 50, out=excess), out=excess)
            excess *= sizes
        signal = np.maximum(np.vecdot(log_weights, log_weights), 1e-12)
        log_weights *= np.maximum(0, 1 - noise / signal)[:, None]  # James and Stein's shrinkage
        return np.exp(log_weights.clip(-4, 4, out=log_weights), out=log_weights)

    def pvalues(self, sizes: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Levene's F tests: do the environments explain the sizes beyond the basis? Does it?"""
        rows, sums, n = self.data.sizes, self.data.rows.sums, sizes.shape[1]
        centred = sizes - sizes.mean(axis=1, keepdims=True)
        fit, total = self.coordinates(centred), np.vecdot(centred, centred)
        rss = total - np.vecdot(fit, fit)
        # The environments' dummies, of unit length, against the orthonormal basis.
        width = len(self.shared.rows)
        overlap = self.root.mT[..., :width] @ self.shared.sums
        overlap += self.root.mT[..., width:] @ sums(self.own)
        overlap /= np.sqrt(rows)
        totals = sums(centred) / np.sqrt(rows) - (fit[:, None] @ overlap)[:, 0]
        # Of each mix of the dummies, only a share is new.
        _, cosines, mixes = np.linalg.svd(overlap, full_matrices=False)
        new = 1 - cosines**2
        boost = np.where(new > 1e-8, 1 / np.maximum(new, 1e-8) - 1, 0)
        gain = np.vecdot(totals, totals) + np.vecdot(boost, np.vecdot(mixes, totals[:, None]) ** 2)
        gain = np.minimum(gain, rss) * (rss > 1e-9 * np.vecdot(sizes, sizes))
        added = len(rows) - (new <= 1e-8).sum(axis=1)
        # In a small environment a few heavy-tailed rows decide, which widens F's distribution.
        squares = np.square(centred, out=centred)
        kurtosis = np.maximum(0, n * np.vecdot(squares, squares) / (total**2 + 1e-300) - 3)
        widening = 1 + kurtosis * (rows * (1 / rows - 1 / n) ** 2).sum() / np.maximum(2 * added, 1)
        beyond = f_tail(gain / widening, rss - gain, added / widening, n - self.rank - added)
        return beyond, f_tail(total - rss, rss, self.rank - 1, n - self.rank)
