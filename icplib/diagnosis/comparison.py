"""For one set: which environments break invariance, and how. It needs only the model's scores."""

from dataclasses import replace

import numpy as np

from icplib.arrays import BoolArray, FloatArray
from icplib.models.base import Model
from icplib.models.covariance import sandwich
from icplib.models.design import Design
from icplib.models.factors import ROUNDING, inverse_root
from icplib.models.scores import Scores
from icplib.models.tails import f_tail

KINDS = ("level", "slope", "spread")
CHECKS = 4  # these three and curvature share alpha equally
OWN = 1e-5  # the weight of an environment's own rows: they count only where no others can speak


class Comparison:
    """Each environment against the `reference`: those that agree with one another.

    `estimates`, `pvalues` (times the number of comparisons) and `differs` have a row for each of
    KINDS. `order` has the most suspect environment first.
    """

    def __init__(self, model: Model, alpha: float) -> None:
        data = model.data
        self.model, self.reference = model, np.ones(len(data.sizes), bool)
        self.noise = noise_of(apart := self.model.scores_given(None))
        # Spreads are compared given a broken line in each numeric column and in the fitted mean.
        fitted = self.model.scores(data.everything).eta
        numeric = np.vstack([fitted - fitted.mean(), data.x.T[data.is_numeric]])
        knots = np.multiply.outer([-1, 0, 1], numeric.std(axis=1, keepdims=True))
        basis = Design(np.vstack([apart.design.x, *abs(numeric - knots)]))
        # Measured from the mean, the size of skewed noise would vary more than it seems to.
        medians = data.rows.repeat(np.array([np.median(self.noise[e]) for e in data.rows.slices]))
        used, sizes = 1.0 * (self.noise[None] != 0), np.abs(self.noise - medians)
        tame = np.log(sizes + sizes.mean() / 2 + ROUNDING) * used
        self.sizes = replace(apart, design=basis, roots=used, residuals=tame)

        found = self._contrasts()
        for _ in range(12):  # set the worst aside, a third at a time, until under 1% are left
            if not (count := ((found[1] <= alpha).any(axis=0) & self.reference).sum()):
                break
            # Of two that disagree, neither is more to blame: keep the larger.
            blame = np.fmax.reduce(found[2]) if self.reference.sum() > 2 else 1 / data.sizes
            worst = np.argsort(np.where(self.reference, -blame, np.inf), kind="stable")
            self.reference[worst[: max(1, count // 3)]] = False
            # Once outside, it may be judged by extrapolation, which must not acquit it.
            again = self._contrasts()
            guilty = (again[1] <= alpha).any(axis=0) & ~np.isnan(again[1])
            found = np.where(self.reference | guilty, again, found)
        self.estimates, self.pvalues, self.differs = found[0], found[1], found[1] <= alpha
        self.distance = np.nan_to_num(found[2]).max(axis=0)
        self.order = np.lexsort([-self.distance, ~self.differs.any(axis=0)])

    def _contrasts(self) -> FloatArray:
        self.scores = scores = self.model.scores_given(reference := self.reference)
        rows, found = scores.rows, np.full((3, len(KINDS), len(reference)), np.nan)
        found[:, 0] = contrast(scores, reference)
        if scores.design.width > 1:
            found[:, 1] = contrast(scores, reference, slopes=True)
        means = rows.sums(np.abs(self.noise)) / rows.sizes
        if not scores.dispersion and means[reference].any():  # else the family fixes the spread
            found[:, 2] = contrast(self.sizes, reference)
            found[0, 2, means > 0] = means[means > 0] / means[reference & (means > 0)].mean()
        count = len(self.model.views) * (len(means) if len(means) > 2 else 1)
        found[1] = np.minimum(1, CHECKS * count * found[1])
        return found

    def noise_fault(self, alpha: float) -> str | None:
        """What, within environments, clearly breaks the classical tests' model of the noise."""
        rows, basis, squares = self.sizes.rows, self.sizes.design.x, self.noise**2
        target, n = self.model.data.target, (used := squares > 0).sum()
        if n < 20 or target.success is not None or not target.family.glm:  # no shape to judge
            return None
        if self.model.dispersion:  # a fifth more variance upsets those tests
            least = 1 + max(0.2, 3 * squares[used].std() / np.sqrt(n))
            return "overdispersion" if squares[used].mean() > least else None
        if replace(self.sizes, design=Design(basis[:1])).test_terms(basis[1:], True) < alpha / 10:
            return "changing variance"
        kurtosis = np.mean(
            (squares[used] / rows.repeat(rows.sums(squares) / rows.sizes)[used]) ** 2
        )
        heavy = kurtosis > 3 + max(1, 4 * np.sqrt(24 / n))  # and so does an excess of 1
        return "heavy tails" if heavy and target.family.linear else None


def noise_of(apart: Scores) -> FloatArray:
    """What each environment's own fit leaves of its rows; 0 if it has too few for a fit."""
    (noise,), leverage = apart.own_fits(apart.residuals)
    roomy = apart.rows.repeat(apart.rows.sizes >= apart.design.width + 5)
    return noise * roomy * (abs(noise) > 1e6 * apart.floor) / np.sqrt((1 - leverage).clip(1e-3))


def contrast(scores: Scores, reference: BoolArray, slopes: bool = False) -> FloatArray:
    """Score tests for giving each environment its own level, or slopes, against the reference.

    Returns the level (or the column whose slope differs most), the p-value, and a distance that
    never saturates; NaN where nothing can be said. The evidence is the weaker of two: with one
    variance for all rows, and with the sandwich. So odd noise raises few false alarms.
    """
    rows, errors = scores.rows, scores.centre(scores.residuals)
    x = scores.weigh(scores.design.x)
    design, own = (Design(scores.centre(x[1:])), slice(None)) if slopes else (Design(x), slice(1))
    count = max(rows.sums(1 * (x[0] != 0)) @ reference - reference.sum(), 1)
    noise = max(rows.sums(errors[0] ** 2) @ reference / count, scores.floor**2 / ROUNDING)
    size = np.full(design.width, x[0] @ x[0])  # of a column, against which rank is judged

    def others(each: FloatArray) -> FloatArray:
        return each[reference].sum(axis=0) - reference[:, None, None] * each

    # The reference's regression predicts each score, and its errors add to that score's variance.
    grams = design.grams(np.ones_like(errors), rows.slices)[:, 0]
    root = inverse_root(others(grams) + OWN * grams, size)
    pull, sums = grams[:, own] @ root @ root.mT, rows.sums(design.x * scores.residuals).T[..., None]
    keep = np.eye(design.width)[own] - OWN * pull
    gaps = keep @ sums - pull @ others(sums)
    plain, robust = (
        inverse_root(keep @ meats @ keep.mT + pull @ others(meats) @ pull.mT, size[own] / OWN)
        for meats in (grams, sandwich(design, errors, rows, rows.slices)[:, 0] / noise)
    )
    both, ranks = np.square(gaps.mT @ [plain, robust]).sum(axis=(2, 3)) / noise, plain.any(1).sum(1)
    df = np.minimum(rows.sizes, rows.sizes @ reference - reference * rows.sizes) - 1
    df = rows.df(df, rows.slices)
    pvalues = np.where(df >= ranks, f_tail(both.min(axis=0), df, ranks, df - ranks + 1), np.nan)
    with np.errstate(all="ignore"):  # where the rank is 0
        clarity = np.nan_to_num((plain @ plain.mT @ gaps)[..., 0] ** 2 / np.vecdot(plain, plain))
        estimates = clarity.argmax(axis=1) if slopes else (gaps / (keep @ grams))[:, 0, 0]
    return np.where(ranks > 0, [estimates, pvalues, both[0] ** 0.5 - ranks**0.5], np.nan)
