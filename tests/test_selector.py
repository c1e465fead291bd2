"""The selector, used as scikit-learn's own tools use it."""

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import icplib

FARM = icplib.SEM.linear({"sun": {}, "rain": {}, "crop": {"rain": 2.0}, "price": {"crop": -1.0}})
DATA = icplib.sample_environments([FARM, FARM.shift_noise(rain=2.0)], 300, rng=1)
X, Y, ENVIRONMENT = DATA[["sun", "rain", "price"]], DATA["crop"], DATA["environment"]


def test_a_pipeline_predicts_as_a_regression_on_the_causes():
    model = make_pipeline(StandardScaler(), icplib.InvariantSelector(), LinearRegression())
    model = clone(model).fit(X, Y, invariantselector__environment=ENVIRONMENT)
    expected = LinearRegression().fit(X[["rain"]], Y).predict(X[["rain"]])
    assert model.predict(X) == pytest.approx(expected)


def test_cross_validation_routes_the_environment():
    model = make_pipeline(icplib.InvariantSelector(alpha=0.01), LinearRegression())
    folds = KFold(3, shuffle=True, random_state=0)
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(model, X, Y, cv=folds, params={"environment": ENVIRONMENT})
    assert scores == pytest.approx(cross_val_score(LinearRegression(), X[["rain"]], Y, cv=folds))


def test_covariates_and_categoricals_pass_through():
    table = X.assign(soil=np.tile(["clay", "sand"], 300))
    selector = icplib.InvariantSelector(always="soil").set_output(transform="pandas")
    assert selector.fit_transform(table, Y, environment=ENVIRONMENT).equals(table[["rain", "soil"]])


def test_rows_are_matched_by_position():
    shuffled = DATA.sample(frac=1, random_state=0)
    x = shuffled[X.columns].to_numpy()
    selector = icplib.InvariantSelector().fit(x, shuffled["crop"], shuffled["environment"].tolist())
    assert selector.get_support().tolist() == [False, True, False]


def test_the_environment_is_required():
    with pytest.raises(icplib.DataError, match="__environment"):
        icplib.InvariantSelector().fit(X, Y)
    routing = sklearn.config_context(enable_metadata_routing=True)
    with routing, pytest.raises(icplib.DataError, match="pass environment="):
        icplib.InvariantSelector().fit(X, Y)


def test_no_index_realigns_the_target():
    backwards = Y.set_axis(Y.index[::-1])
    for y in backwards, backwards.to_frame():
        assert icplib.InvariantSelector().fit(X, y, ENVIRONMENT).result_.causes == ("rain",)


def test_the_advice_of_a_message_can_be_followed():
    table = X.assign(row=np.arange(600), sun=X["sun"].mask(X.index == 3))
    with pytest.raises(icplib.DataError, match='`predictors`.*\n.*missing="drop"'):
        icplib.InvariantSelector().fit(table, Y, ENVIRONMENT)
    selector = icplib.InvariantSelector(predictors=list(X), missing="drop")
    assert (selector.fit_transform(table, Y, environment=ENVIRONMENT) == X[["rain"]]).all(axis=None)


def test_the_parameters_are_those_of_icp():
    selector = clone(icplib.InvariantSelector(alpha=0.1)).set_params(test="chow")
    assert repr(selector) == "InvariantSelector(alpha=0.1, test='chow')"
    with pytest.raises(icplib.DataError, match="Did you mean 'alpha'"):
        icplib.InvariantSelector(alhpa=0.1)
