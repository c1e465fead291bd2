"""Invariant prediction as a step in a scikit-learn pipeline."""

from inspect import Parameter, Signature, signature
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from icplib.api import icp
from icplib.arrays import BoolArray
from icplib.data.validation import Column, Table, as_frame, select
from icplib.errors import DataError, checks_spelling

OPTIONS = [p for p in signature(icp).parameters.values() if p.kind is p.KEYWORD_ONLY]
SELF = Parameter("self", Parameter.POSITIONAL_ONLY)


class InvariantSelector(SelectorMixin, BaseEstimator):
    """Keep the columns that `icp` names as causes, and those in `always`.

    The parameters are those of `icp`. If no cause is named, none is kept, and `result_` says why.
    Give options such as `cluster` as names of columns of X, so that they follow it into folds.

    Attributes
    ----------
    result_ : Result
        What `icp` found.

    Examples
    --------
    >>> import icplib
    >>> from sklearn.linear_model import LinearRegression
    >>> from sklearn.pipeline import Pipeline
    >>> farm = icplib.SEM.linear({"rain": {}, "crop": {"rain": 2.0}, "price": {"crop": -1.0}})
    >>> data = icplib.sample_environments([farm, farm.shift_noise(rain=2.0)], 200, rng=0)
    >>> model = Pipeline([("causes", icplib.InvariantSelector()), ("line", LinearRegression())])
    >>> x, y = data[["rain", "price"]], data["crop"]
    >>> model.fit(x, y, causes__environment=data["environment"])[0].get_feature_names_out()
    array(['rain'], dtype=object)
    """

    __metadata_request__fit = {"environment": True}

    @checks_spelling(icp)
    def __init__(self, **options: Any) -> None:
        self.__dict__.update({option.name: option.default for option in OPTIONS} | options)

    # scikit-learn and the manual read the parameters from here.
    __init__.__signature__ = Signature([SELF, *OPTIONS])  # type: ignore[attr-defined]

    def fit(self, X: Table, y: Column, environment: Column = None) -> Self:
        """Find the causes of `y`, given each row's environment. Rows are matched by position."""
        if environment is None:
            step = "" if get_config()["enable_metadata_routing"] else "<step name>__"
            raise DataError(f"`fit` needs `environment`. In a Pipeline, pass {step}environment=.")
        frame = as_frame(X if hasattr(X, "columns") else np.asarray(X))
        validate_data(self, X, skip_check_array=True)
        y, environment = (
            v.set_axis(frame.index) if hasattr(v, "set_axis") and len(v) == len(frame) else v
            for v in (y, environment)
        )
        self.result_ = icp(frame, y, environment, **self.get_params(deep=False))
        covariates = [] if self.always is None else select(frame, self.always, {})
        self.support_ = frame.columns.isin([*self.result_.causes, *covariates])
        return self

    def _get_support_mask(self) -> BoolArray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.input_tags.allow_nan = True, self.missing == "drop"
        return tags
