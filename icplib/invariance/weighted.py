"""The default test's work on the rows: weight and clip the residuals, then make three F tests."""

import numpy as np

from icplib.arrays import BoolArray, FloatArray
from icplib.invariance.scale_model import ScaleModel, SharedBasis
from icplib.limits import WORKSPACE
from icplib.models.design import BATCH, Design, batches, grouped, only
from icplib.models.factors import COLLINEAR, ROUNDING, eliminate, inverse_root
from icplib.models.linear import LinearModel
from icplib.models.tails import f_tail

CLIP_SIZES = 2.5  # times the residuals' mean size: two standard deviations of Gaussian noise


class WeightedTests:
    """For the sets `takes` (sets, columns), which share a design. Arrays have a row for each.

    If not `weigh`, all rows count alike and the scale model is coarse: several times less work.
    """

    def __init__(self, model: LinearModel, takes: BoolArray, weigh: bool) -> None:
        self.model, self.data, self.takes, self.weigh = model, model.data, takes, weigh
        self.columns = np.flatnonzero(takes.any(axis=0))
        self.shared = SharedBasis(self.data, self.columns, weigh)
        x = self.shared.rows[: 1 + len(self.columns)]
        self.design = Design(x, len(takes) * weigh)
        self.grams = grouped(x, x, self.data.rows.slices)[:, None]

    def pvalues(self, slopes: FloatArray) -> FloatArray:
        """From the pooled slopes: p-values for equal levels, coefficients, spreads; even noise."""
        cells = len(self.shared.rows) ** 2 + self.grams.size + self.model.n
        # A basis too large for the processor's cache is read once for several sets.
        most = np.clip(self.shared.rows.size // 16, BATCH, WORKSPACE // 4)
        groups = batches(np.arange(len(slopes)), cells // 2, most)
        return np.vstack([self._pvalues(self.takes[i], slopes[i][:, self.columns]) for i in groups])

    def _pvalues(self, takes: BoolArray, slopes: FloatArray) -> FloatArray:
        n, x, slices = self.model.n, self.design.x, self.data.rows.slices
        held = np.hstack([np.ones((len(takes), 1), bool), takes[:, self.columns]])
        fitted = slopes @ x[1:]
        residuals = self.model.y - fitted
        exact = np.vecdot(residuals, residuals) <= ROUNDING * n
        residuals[exact] = 1  # any stand-in: an exact fit is invariant
        fitted *= np.sqrt(n / np.maximum(np.vecdot(fitted, fitted), ROUNDING**2))[:, None]
        spread, grams = ScaleModel(self.shared, takes, fitted), only(self.grams, held)

        if self.weigh:  # refit with the weights, and allow for each row's leverage
            precisions = (weights := spread.weights(residuals)) ** 2
            grams = only(self.design.grams(precisions, slices), held)
            root = inverse_root(grams.sum(axis=0))
            inverse = only(root @ root.mT, held)
            residuals -= np.vecdot(inverse, (residuals * precisions @ x.T)[:, None]) @ x
            leverage = precisions * self.design.forms(inverse)
            residuals *= weights / np.sqrt((1 - leverage).clip(1e-8, 1))
        limit = CLIP_SIZES * np.abs(residuals, out=fitted).mean(axis=1, keepdims=True)
        clipped = residuals.clip(-limit, limit, out=residuals)
        clipped -= clipped.mean(axis=1, keepdims=True)

        # Each environment's cross-products of the weighted design, with the clipped residuals last.
        products = np.empty((*grams.shape[:2], len(x) + 1, len(x) + 1))
        last = grouped(clipped * weights if self.weigh else clipped, x, slices) * held
        products[..., :-1, :-1], products[..., -1, :-1], products[..., :-1, -1] = grams, last, last
        products[..., -1, -1] = self.data.rows.sums(np.square(clipped, out=fitted)).T
        sizes = np.abs(clipped, out=clipped)
        pvalues = np.column_stack([*self._mean_tests(products), *spread.pvalues(sizes)])
        return np.maximum(pvalues, exact[:, None])

    def _mean_tests(self, products: FloatArray) -> FloatArray:
        """F tests for giving each environment its own intercept, and all its own coefficients."""
        n, sizes, total = self.model.n, self.data.sizes, products.sum(axis=0)
        # One Schur step takes out each environment's intercept.
        first = products[:, :, 0].transpose(1, 2, 0)
        within = total - first / first[:, :1] @ first.mT
        varies = np.einsum("sii->si", within) > COLLINEAR * np.einsum("sii->si", total)
        stack = np.concatenate([[total, only(within, varies)], products])
        rss, new = eliminate(stack, np.append([n, n - len(sizes)], sizes)[:, None])
        rank = new[..., :-1].sum(axis=-1)
        own_rss, own_rank = rss[2:].sum(axis=0), rank[2:].sum(axis=0)
        gains, ranks = rss[0] - [rss[1], own_rss], [rank[1] + len(sizes), own_rank] - rank[0]
        return f_tail(gains, own_rss, ranks, n - own_rank)
