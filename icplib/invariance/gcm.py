"""The generalised covariance measure: a test of invariance with no model of the mean."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc

from icplib.arrays import FloatArray
from icplib.errors import DataError
from icplib.invariance.custom import CustomTest
from icplib.models.base import Model
from icplib.models.factors import ROUNDING, orthonormal
from icplib.models.tails import simes
from icplib.models.work import price

CROSS_FITS = 3  # more would teach each fit a little more, at a cost that grows with their number
FEWEST_ROWS = 20  # in an environment; with fewer, its mean product is far from normal
TREES = {"max_iter": 20, "learning_rate": 0.4, "max_depth": 4}  # more gave no better size or power


@dataclass(frozen=True)
class GCM:
    """The generalised covariance measure with a regressor of your choice, to pass as `test`.

    The target and each environment's indicator are regressed on the set, by cross-fitting. Under
    invariance their residuals are uncorrelated, also when weighted by a column, which shows a
    change of slope. The level holds if the two regressions' errors shrink fast enough together.

    Parameters
    ----------
    regressor : scikit-learn regressor, optional
        By default, boosted trees on what a straight line leaves. Any `random_state` that is not
        set is fixed, so that a run can be repeated.

    Examples
    --------
    >>> import icplib
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> farm = icplib.SEM.linear({"rain": {}, "crop": {"rain": 2.0}})
    >>> data = icplib.sample_environments([farm, farm.shift_noise(rain=1.0)], 200, rng=0)
    >>> icplib.icp(data, "crop", "environment", test=icplib.GCM(KNeighborsRegressor(20))).causes
    ('rain',)
    """

    regressor: Any = None

    def bind(self, model: Model) -> CustomTest:
        """The test on this model's data."""
        data = model.data
        if not (self.regressor is None or hasattr(self.regressor, "get_params")):
            raise DataError(f"`GCM` needs a scikit-learn regressor, not {self.regressor!r}.")
        if data.target.compared or data.rows.event is not None:
            raise DataError('The test "gcm" takes no censored or unordered target. Use "auto".')
        if data.sizes.min() < FEWEST_ROWS:
            raise DataError(
                f'The test "gcm" needs {FEWEST_ROWS} rows in each environment, and '
                f"{data.environments[data.sizes.argmin()]!r} has {data.sizes.min()}. Merge some."
            )
        given = [v for v in (data.rows.offset, data.rows.trials) if v is not None]

        def gcm(x: FloatArray, y: FloatArray, _: np.ndarray) -> float:
            return self._pvalue(np.column_stack([x, *given]), y, data.rows.environment)

        trees = CROSS_FITS * len(data.sizes) * price(steps=15_000, values=130 * data.x.size)
        return CustomTest(model, gcm, trees if self.regressor is None else None)

    def _pvalue(self, x: FloatArray, y: FloatArray, environment: np.ndarray) -> float:
        x = (x - x.mean(axis=0)) / (x.std(axis=0) + ROUNDING)
        columns = [(y - y.mean()) / y.std(), *(environment == np.unique(environment)[1:, None])]
        noise, *indicators = (self._residuals(x, 1.0 * values) for values in columns)
        levels = noise * indicators
        pvalues = []
        for products in levels, np.vstack([levels, *(levels * column for column in x.T)]):
            # n times the squared mean, in units of the products' second moments.
            sums = orthonormal(products).sum(axis=1)
            pvalues.append(chdtrc(len(sums), sums @ sums) if len(sums) else 1.0)
        return float(simes(pvalues))

    def _residuals(self, x: FloatArray, values: FloatArray) -> FloatArray:
        from sklearn.base import clone
        from sklearn.ensemble import HistGradientBoostingRegressor
        from sklearn.model_selection import KFold, cross_val_predict

        if not x.size:
            return values - values.mean()
        regressor = self.regressor
        if regressor is None:  # trees follow a line poorly, so it is taken out first
            line = orthonormal(x.T)
            values = values - line @ values @ line
            regressor = HistGradientBoostingRegressor(**TREES)
        unset = (k for k, v in regressor.get_params().items() if "random_state" in k and v is None)
        regressor = clone(regressor).set_params(**dict.fromkeys(unset, 0))
        folds = KFold(CROSS_FITS, shuffle=True, random_state=0)
        return values - cross_val_predict(regressor, x, values, cv=folds)
