"""The deviance tests: do separate fits explain more than the pooled one?"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from icplib.arrays import FloatArray, Sets
from icplib.errors import DataError, check_positive, unknown
from icplib.invariance.base import ModelTest
from icplib.models.base import Fits, Model
from icplib.models.linear import LinearModel
from icplib.models.tails import bonferroni

FORMS = ("auto", "chi2", "F")


@dataclass(frozen=True)
class Deviance:
    """A deviance test with its options set, to pass to `icp` as `test`.

    Parameters
    ----------
    form : {"auto", "chi2", "F"}
        "chi2" takes the dispersion as known, and "F" estimates it from Pearson's statistic.
        "auto" is "chi2" for binomial and count targets or if `dispersion` is given, else "F".
    leave_one_out : bool
        Set each environment against the rest (test B), in place of fitting all apart (test A).
    dispersion : float, optional
        The known dispersion; for a Gaussian target, the noise variance.

    Examples
    --------
    >>> import icplib, pandas as pd
    >>> table = pd.DataFrame({"cured": [0, 0, 0, 1, 0, 1, 1, 1], "ward": list("aaaabbbb")})
    >>> test = icplib.Deviance(form="F")
    >>> round(icplib.invariance_test(table, "cured", "ward", [], test=test).pvalue, 2)
    0.26
    """

    form: str = "auto"
    leave_one_out: bool = False
    dispersion: float | None = None

    def __post_init__(self) -> None:
        if self.form not in FORMS:
            raise unknown("form", self.form, FORMS)
        check_positive("dispersion", self.dispersion)
        if self.dispersion and self.form == "F":
            raise DataError('The F form estimates the dispersion. Drop it, or use form="chi2".')

    def bind(self, model: Model) -> DevianceTest:
        """The test on this model's data. Tests bound to one model share its fits."""
        dispersion = self.dispersion or (None if self.form == "F" else model.dispersion)
        if self.form == "F" and not model.data.target.family.glm:
            raise DataError(f'A {model.data.describe()} has no F form. Use form="chi2".')
        if dispersion is None and self.form == "chi2":
            raise DataError(
                f"A {model.data.describe()} has no fixed dispersion, which the chi-squared form "
                'needs. Give `dispersion`, or use form="F".'
            )
        test = DevianceTest(model, self.leave_one_out, dispersion)
        if self.form != "auto":
            test.name += f" ({self.form} form)"
        return test


class DevianceTest(ModelTest):
    """The fall in deviance from the pooled fit to separate fits.

    Test A fits every environment on its own. Test B (`leave_one_out`) sets each environment
    against all the others, and combines these by Bonferroni. Both are exact for Gaussian noise.
    The fall is referred to chi-squared if the dispersion is `known`, and otherwise to F.
    """

    def __init__(self, model: Model, leave_one_out: bool, known: float | None) -> None:
        super().__init__(model)
        self.known, self.linear = known, isinstance(model, LinearModel)
        self.dispersion = None if self.linear else known  # regions make the same assumption
        self.name = "deviance-loo" if leave_one_out else "deviance"
        sizes = self.data.sizes
        # With two environments, B's two comparisons are both A's one.
        self.leave_one_out = leave_one_out and len(sizes) > 2
        self.n = sizes.sum()
        self.rows = self.arrange(sizes[:, None], self.n - sizes[:, None])
        self.cost = model.cost(1 + self.rows.size, passes=1 + self.rows.sum() / self.n)
        self.call_cost = model.call_cost(1 + self.rows.size)
        if self.leave_one_out and not self.linear:
            self.call_cost += self.cost / 2  # for arranging the rows of so many long fits
        # Unlike an RSS, Pearson's statistic can rise as a set grows, which spoils the bounds.
        if self.linear or (known and model.monotone):
            self.bound_cost = (
                model.linear.bound_cost(1 + self.rows.size) if self.linear else self.cost
            )

    def arrange(self, own: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Stack the separate fits as (fits in a comparison, comparisons, sets)."""
        return np.stack([own, others]) if self.leave_one_out else own[:, None]

    def separate(self, sets: Sets) -> Fits:
        """Deviance, Pearson's statistic and rank, summed over each comparison's fits."""
        own = self.model.fit(sets, "own")
        others = self.model.fit(sets, "others") if self.leave_one_out else own
        return Fits(*(self.arrange(*pair).sum(axis=0) for pair in zip(own, others, strict=True)))

    @property
    def capacity(self) -> int:
        return int(self.rows.max()) - 2

    def compare(self, pooled: Fits, separate: Fits, floor: float | FloatArray) -> FloatArray:
        """The smallest of the comparisons' p-values, times their number."""
        gain, df = self.model.gain(pooled.deviance, separate.deviance), separate.rank - pooled.rank
        if self.known is None:
            return bonferroni(gain, separate.pearson, df, self.n - separate.rank, floor)
        statistic = gain * (self.model.unit / np.sqrt(self.known)) ** 2
        tails = np.where(df > 0, chdtrc(np.maximum(df, 1), statistic), 1)
        return np.minimum(1, len(tails) * tails.min(axis=0))

    def pvalues(self, sets: Sets, floor: float | FloatArray = 0.0) -> FloatArray:
        return self.compute(sets, floor) if self.linear else super().pvalues(sets, floor)

    def compute(self, sets: Sets, floor: float | FloatArray = 0.0) -> FloatArray:
        return self.compare(self.model.fit(sets, "pooled"), self.separate(sets), floor)

    def bounds(self, required: Sets, allowed: Sets) -> FloatArray:
        if self.bound_cost is None:
            return super().bounds(required, allowed)
        pooled, separate = self.model.fit(allowed, "pooled"), self.separate(required)
        # No separate fit has more rank than its rows, or than the pooled fit.
        most = np.minimum(self.rows, pooled.rank)
        pooled = pooled._replace(rank=most.max(axis=0))
        return self.compare(pooled, separate._replace(rank=most.sum(axis=0)), np.inf)

    def reverse(self) -> str:
        return "deviance-loo" if self.leave_one_out else "deviance"
