"""The invariant Lasso: one sparse regression in which every environment has an equal say."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.linear_model import LassoCV, lasso_path
from sklearn.model_selection import PredefinedSplit

from icplib.arrays import FloatArray, IntArray
from icplib.data.dataset import ALWAYS, labels
from icplib.data.validation import Column, Names, Table, check_data
from icplib.errors import DataError, check_number, check_positive, checks_spelling
from icplib.lasso.gram import Gram, pool_small

RULES = ("cv", "theory", "worst-case")
FOLDS = 5  # as in scikit-learn


@dataclass(frozen=True, eq=False)
class InvariantLasso:
    """What `invariant_lasso` returns.

    Examples
    --------
    >>> import numpy as np
    >>> from icplib import invariant_lasso
    >>> x = np.random.default_rng(0).normal(size=(100, 3))
    >>> fit = invariant_lasso(x, 2 * x[:, 0], np.repeat(["a", "b"], 50), penalty=0.5)
    >>> fit.equicorrelation_set, fit.kkt_violation < 1e-6
    ((0,), True)
    """

    #: The penalty that was given, or that the rule chose.
    penalty: float
    #: One coefficient for each candidate column, in the data's own units.
    coef: pd.Series = field(repr=False)
    #: Each column's weighted product with the residuals, as in the KKT conditions.
    correlations: pd.Series = field(repr=False)
    #: The predictors with a coefficient other than zero.
    support: tuple[Hashable, ...]
    #: The predictors whose correlation reaches the penalty. Every solution lies within them.
    equicorrelation_set: tuple[Hashable, ...]
    _problem: tuple[FloatArray, FloatArray] = field(repr=False)

    @property
    def kkt_violation(self) -> float:
        """The largest distance of a correlation from where the KKT conditions want it."""
        signs, found = np.sign(self.coef), self.correlations
        allowed = np.where(signs, self.penalty * signs, found.clip(-self.penalty, self.penalty))
        return float(np.abs(found - allowed).max())

    @cached_property
    def path(self) -> pd.DataFrame:
        """The coefficients (columns) as the penalty (rows) falls a hundredfold, or to `penalty`."""
        x, y = self._problem
        largest = np.abs(y @ x).max()
        penalties = np.geomspace(largest, min(largest / 100, self.penalty), 40)
        coef = _solve(x, y, penalties)
        return pd.DataFrame(coef, pd.Index(penalties, name="penalty"), self.coef.index)


@checks_spelling()
def invariant_lasso(
    data: Table,
    target: Column,
    environment: Column,
    penalty: float | str = "cv",
    *,
    alpha: float = 0.05,
    noise_sd: float | None = None,
    predictors: Names | None = None,
    always: Names = (),
    missing: str = "raise",
) -> InvariantLasso:
    r"""Minimise :math:`\sum_e \|Y_e - X_e \beta\|^2 / 2 n_e + \lambda \|\beta\|_1`.

    Each environment is centred first. That would erase an environment of one row, so such
    environments are pooled into one. There may be more predictors than rows.

    Parameters
    ----------
    data, target, environment
        As for `icp`. The columns keep their units, so put them on comparable scales.
        The fit is least squares, with a two-valued target counted as 0 and 1.
    penalty : float or {"cv", "theory", "worst-case"}
        :math:`\lambda`, or the rule that chooses it: five-fold cross-validation; the bound for
        predictors independent of the target's noise; or the bound for any predictors.
    alpha, noise_sd : float
        For the two bounds: the chance that they may fail, and the standard deviation of the
        target's noise, by default estimated from the cross-validated fit.
    predictors, always, missing
        As for `icp`. The covariates in `always` are not penalised.

    Returns
    -------
    InvariantLasso
        With `coef`, `support`, `equicorrelation_set`, `penalty`, `correlations`,
        `kkt_violation` and `path`. The support predicts well; it need not be causal.

    Examples
    --------
    >>> import numpy as np
    >>> from icplib import invariant_lasso
    >>> x = np.random.default_rng(0).normal(size=(100, 500))
    >>> y = 2 * x[:, 3] - x[:, 7]
    >>> invariant_lasso(x, y, np.repeat(["a", "b"], 50), penalty=0.5).support
    (3, 7)
    """
    if not (isinstance(penalty, str) and penalty in RULES):
        expected = f"a positive number or one of {RULES}"
        check_number("penalty", penalty, lambda v: 0 < v < np.inf, expected)
    check_number("alpha", alpha, lambda v: 0 < v < 1, "a number between 0 and 1")
    check_positive("noise_sd", noise_sd)
    checked = check_data(
        data, target, environment, predictors=predictors, always=always, missing=missing
    )
    if checked.target.categories:
        raise DataError("The invariant Lasso needs a target of numbers, or of two values.")
    groups = pool_small(checked.sizes, 2)
    gram, free = Gram.of(checked.x, checked.y, groups, checked.owner), checked.owner != ALWAYS
    z = gram.z * gram.lengths * np.append(checked.scale, checked.y.std())
    x, y, sizes = z[:, np.flatnonzero(free)], z[:, -1], np.bincount(groups)
    if not (y @ x).any():
        raise DataError(
            "Within the environments the target varies with no predictor, so the invariant "
            "Lasso has nothing to fit. Use icp, which also looks between environments."
        )
    if penalty == "cv":
        penalty = _cross_validate(x, y, groups)
    elif isinstance(penalty, str):
        if noise_sd is None:
            (coef,) = _solve(x, y, np.array([_cross_validate(x, y, groups)]))
            df = len(y) - len(sizes) - gram.covariates.shape[1] - np.count_nonzero(coef)
            noise_sd = np.sqrt(sizes[groups] @ (y - x @ coef) ** 2 / max(df, 1))
        penalty = 2 * noise_sd * _noise_bound(x, groups, penalty, alpha)
    (coef,) = _solve(x, y, np.array([penalty]))
    correlations = (y - x @ coef) @ x
    tight = (coef != 0) | (np.abs(correlations) >= penalty * (1 - 1e-7))  # the solver's error
    names = labels(checked.columns[-free.sum() :])
    return InvariantLasso(
        float(penalty),
        pd.Series(coef, names),
        pd.Series(correlations, names),
        checked.names(checked.owners(np.flatnonzero(free)[coef != 0])),
        checked.names(checked.owners(np.flatnonzero(free)[tight])),
        (x, y),
    )


def _solve(x: FloatArray, y: FloatArray, penalties: FloatArray) -> FloatArray:
    """A row of coefficients for each penalty. scikit-learn divides the squares by the rows."""
    coef = lasso_path(x, y, alphas=penalties / len(y), tol=1e-11, max_iter=1_000_000)[1].T
    return coef * (penalties < np.abs(y @ x).max())[:, None]  # above, anything is rounding error


def _cross_validate(x: FloatArray, y: FloatArray, groups: IntArray) -> float:
    """The penalty with the least error on held-out rows."""
    if len(y) < 2 * FOLDS:
        raise DataError(f"{len(y)} rows are too few to cross-validate. Give a penalty.")
    # Centring ties the rows of a small environment together, so they are held out together.
    order = np.lexsort([np.random.default_rng(0).random(len(y)), groups])
    folds = np.where(np.bincount(groups)[groups] < 2 * FOLDS, groups, order.argsort()) % FOLDS
    # The path ends early where it would soon interpolate, and late where the units are uneven.
    lengths = np.linalg.norm(x, axis=0)
    end = (1e-3 if len(y) > 2 * len(lengths) else 1e-2) * np.median(lengths[lengths > 0])
    cv = LassoCV(
        eps=end / lengths.max(), cv=PredefinedSplit(folds), fit_intercept=False, max_iter=100_000
    )
    return cv.fit(x, y).alpha_ * len(y)


def _noise_bound(x: FloatArray, groups: IntArray, rule: str, alpha: float) -> float:
    """What no column's correlation with noise of variance 1 exceeds, but with chance alpha."""
    sizes = np.bincount(groups)
    if rule == "theory":
        return np.sqrt(2 * (1 / sizes[groups] @ x**2).max() * np.log(x.shape[1] / alpha))
    largest = (np.abs(x).max(axis=1) * np.sqrt(sizes[groups])).max()
    return largest * (len(sizes) + np.sqrt(-2 * np.log(alpha) * np.sum(1 / sizes)))
