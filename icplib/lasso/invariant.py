"""The invariant Lasso: one sparse regression in which every environment has an equal say."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from icplib.data.dataset import labels
from icplib.data.validation import Column, Names, Table, check_data
from icplib.errors import DataError, check_number, check_positive, checks_spelling
from icplib.lasso.penalties import cross_validate, theoretical_penalty
from icplib.lasso.solver import STRETCHES, Lasso, pool_small

RULES = ("cv", "theory", "worst-case")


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
    _lasso: Lasso = field(repr=False)

    @property
    def kkt_violation(self) -> float:
        """The largest distance of a correlation from where the KKT conditions want it."""
        signs, found = np.sign(self.coef), self.correlations
        allowed = np.where(signs, self.penalty * signs, found.clip(-self.penalty, self.penalty))
        return float(np.abs(found - allowed).max())

    @cached_property
    def path(self) -> pd.DataFrame:
        """The coefficients (columns) as the penalty (rows) falls a hundredfold, or to `penalty`."""
        lasso = self._lasso.on_rows()
        penalties = lasso.largest * STRETCHES
        penalties = penalties[: max(4, (penalties[:, 0] > self.penalty).sum())]
        coef = np.vstack(list(lasso.path(penalties)))[:, lasso.eligible]
        return pd.DataFrame(coef, pd.Index(penalties.ravel(), name="penalty"), self.coef.index)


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
    lasso = Lasso.of(checked.x, checked.y, groups, checked.owner, checked.scale)
    if not lasso.largest:
        raise DataError(
            "Within the environments the target varies with no predictor, so the invariant "
            "Lasso has nothing to fit. Use icp, which also looks between environments."
        )
    if penalty == "cv":
        penalty = cross_validate(lasso)
    elif isinstance(penalty, str):
        penalty = theoretical_penalty(lasso, penalty, alpha, noise_sd)
    coef = lasso.at(penalty)
    correlations = lasso.correlations(coef[None])[0]
    tight = (coef != 0) | (np.abs(correlations) >= penalty * (1 - 1e-7))  # the solver's error
    names = labels(checked.columns[-lasso.eligible.sum() :])
    return InvariantLasso(
        float(penalty),
        pd.Series(coef[lasso.eligible], names),
        pd.Series(correlations[lasso.eligible], names),
        checked.names(checked.owners(np.flatnonzero(coef))),
        checked.names(checked.owners(np.flatnonzero(tight))),
        lasso,
    )
