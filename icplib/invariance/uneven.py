"""The default test where the noise changes with the predictors: it compares the means alone."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from icplib.arrays import FloatArray, Sets
from icplib.data.dataset import Dataset, Target
from icplib.invariance.calibrated import CalibratedTest
from icplib.models.covariance import sandwich
from icplib.models.curvature import find_bends
from icplib.models.design import grouped, only
from icplib.models.factors import ROUNDING, eliminate, invert
from icplib.models.linear import LinearModel
from icplib.models.scores import Scores
from icplib.models.tails import simes

PRIOR_ROWS = 5  # of average noise, mixed into each environment's: a few alike must not decide
ENOUGH = 30  # rows, for an environment to supply that average itself
UNEVEN_LEVEL = 0.01  # any unevenness that matters is far clearer than that


def is_uneven(data: Dataset) -> bool:
    """Whether, within environments, the size of the noise follows the data's columns."""
    scores = LinearModel(data).scores(data.everything)
    (noise,), leverage = scores.own_fits(scores.residuals)
    sizes = np.abs(noise) / np.sqrt(np.maximum(1 - leverage, 1e-3))
    sizes /= data.rows.repeat(data.rows.sums(sizes) / data.sizes) + scores.floor
    tame = replace(data, target=Target("size", np.minimum(sizes, 3)))
    intercept = LinearModel(tame.with_columns(np.arange(0))).scores(~data.everything)
    return intercept.test_terms(data.x.T, True) <= UNEVEN_LEVEL or bool(
        find_bends(tame, UNEVEN_LEVEL)
    )


class UnevenTest(CalibratedTest):
    """Is there one regression at which every environment's scores are zero, within their errors?

    If the noise changes its size or shape with the predictors, weights, clipping and a comparison
    of spreads all need a model of how, and a wrong one rejects the true causes. The sandwich
    needs none. This is Hansen's test of overidentification, once for the environments' levels and
    once for all their coefficients; Simes' rule combines the two.
    """

    name = "sandwich"

    def compute(self, sets: Sets) -> FloatArray:
        return self.model.from_scores(sets, self._pvalues)

    def remarks(self, rejected: bool) -> Iterator[str]:
        yield "The size of the noise follows the predictors, so only the means are compared."

    def _pvalues(self, scores: Scores) -> FloatArray:
        design, takes, rows = scores.design, scores.takes, scores.rows
        errors = scores.residuals / np.sqrt(np.maximum(1 - scores.leverage, 0.1))
        grams = only(design.grams(scores.roots, rows.slices), takes)  # (environments, sets, k, k)
        sums = (grouped(scores.residuals, design.x, rows.slices) * takes)[..., None]
        squares = errors**2 + scores.floor**2 / ROUNDING
        own = rows.sums(squares).T / rows.sizes[:, None]
        noise = np.where(rows.sizes[:, None] < ENOUGH, squares.mean(axis=1), own)[..., None, None]
        prior = (PRIOR_ROWS / (PRIOR_ROWS + rows.sizes))[:, None, None, None]
        meats = only(sandwich(design, errors, rows, rows.slices), takes)
        meats += prior * (noise * grams - meats)
        moments = np.concatenate([grams, sums], axis=-1)  # how each score moves, and its value

        # The levels are compared at common slopes, for which each environment is centred.
        centre = np.eye(len(design.x)) - grams[..., :1] / grams[..., :1, :1] * np.eye(
            1, len(design.x)
        )
        slopes = (
            (centre @ moments).sum(axis=0)[None],
            (centre @ meats @ centre.mT).sum(axis=0)[None],
        )
        levels = _misfit((moments[..., :1, :], meats[..., :1, :1]), slopes)
        return simes([levels, _misfit((moments, meats))])


def _misfit(*blocks: tuple[FloatArray, FloatArray]) -> FloatArray:
    """The p-value of the best weighted fit to independent blocks of (moments, covariance)."""
    products, count = 0.0, 0
    for moments, covariance in blocks:
        inverse = invert(covariance)
        products += (moments.mT @ inverse @ moments).sum(axis=0)
        count += inverse.any(axis=-1).sum(axis=(0, 2))
    statistic, fitted = eliminate(np.asarray(products))
    df = count - fitted[:, :-1].sum(axis=1)
    return np.where(df > 0, chdtrc(np.maximum(df, 1), statistic), 1)
