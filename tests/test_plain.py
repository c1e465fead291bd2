"""The fast code agrees with the plain method, and the plain method with the oracle."""

from functools import partial

import numpy as np
import oracle
import pandas as pd
import pytest
from problems import problem, subsets
from scipy.special import expit

import icplib
from icplib import plain

TESTS = {
    "chow": plain.chow_test,
    "residual": plain.residual_test,
    "deviance": plain.deviance_test,
    "deviance-loo": plain.deviance_loo_test,
}
GLM_TESTS = ["residual", "deviance", "deviance-loo"]
FAMILIES = {"binomial": plain.BINOMIAL, "poisson": plain.POISSON, "gamma": plain.GAMMA}
NAMES = ["x0", "x1", "x2"]


def glm_problem(family, environments):
    """x0 and x1 cause y, which causes x2. The environments move x0 and x2."""
    rng = np.random.default_rng(environments)
    environment = rng.integers(environments, size=150 * environments)
    x0, x1 = rng.normal(0.7 * environment - 0.5), rng.normal(size=len(environment))
    eta = 0.8 * x0 - 0.4 * x1
    y = {
        "binomial": rng.binomial(1, expit(eta)),
        "poisson": rng.poisson(np.exp(eta)),
        "gamma": rng.gamma(4, np.exp(eta) / 4),
    }[family]
    x2 = rng.normal(np.log1p(y) + environment % 2)
    return pd.DataFrame({"x0": x0, "x1": x1, "x2": x2, "y": y, "environment": environment})


def assert_same_answer(data, name, test, family="gaussian", law=plain.GAUSSIAN):
    causes, accepted = plain.icp(data[NAMES], data["y"], data["environment"], test)
    result = icplib.icp(data, "y", "environment", test=name, family=family, basis="linear")
    assert (causes or set()) == set(result.intersection)
    fast = dict(zip(result.accepted_sets["set"], result.accepted_sets["pvalue"], strict=True))
    assert fast == pytest.approx(accepted, rel=1e-6)
    limits = plain.confint(data[NAMES], data["y"], accepted, family=law)
    np.testing.assert_allclose(result.confint(), limits, rtol=1e-6)
    for members in subsets(NAMES):
        one = icplib.invariance_test(data, "y", "environment", members, test=name, family=family)
        assert one.pvalue == pytest.approx(pvalue(test, data, members), rel=1e-6, abs=1e-100)


def pvalue(test, data, members):
    return test(plain.design(data, members), data["y"].to_numpy(), data["environment"].to_numpy())


@pytest.mark.filterwarnings("ignore:The design matrix is rank")  # a do() leaves a constant
@pytest.mark.parametrize("name", TESTS)
@pytest.mark.parametrize("kind", ["plain", "do"])
@pytest.mark.parametrize("environments", [2, 3, 4])
def test_linear_models(name, kind, environments):
    data = problem(environments, 3, kind, environments)
    assert_same_answer(data, name, TESTS[name])
    for members in subsets(NAMES):
        expected = oracle.pvalue(name, data, members)
        assert pvalue(TESTS[name], data, members) == pytest.approx(expected, rel=1e-8, abs=0)


@pytest.mark.parametrize("name", GLM_TESTS)
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("environments", [2, 3])
def test_generalised_linear_models(name, family, environments):
    data, law = glm_problem(family, environments), FAMILIES[family]
    assert_same_answer(data, name, partial(TESTS[name], family=law), family, law)


def test_intervals_agree_with_statsmodels():
    data, accepted = problem(0, 3), [(), ("x1",), ("x2", "x0")]
    for sets in accepted, accepted[1:], accepted[2:]:
        expected = oracle.confint(data, sets, NAMES, 0.1, "rectangle", robust=False)
        np.testing.assert_allclose(plain.confint(data[NAMES], data["y"], sets, 0.1), expected)


def test_a_rejected_model_is_not_an_empty_intersection():
    rng, environment = np.random.default_rng(0), np.repeat(["home", "away"], 100)
    predictors, y = pd.DataFrame({"x": rng.normal(size=200)}), rng.normal(size=200)
    assert plain.icp(predictors, y, environment, plain.chow_test)[0] == set()
    moved = y + 5 * (environment == "away")
    assert plain.icp(predictors, moved, environment, plain.chow_test) == (None, {})
    assert plain.confint(predictors, moved, {}).isna().all(axis=None)


def test_a_set_that_cannot_be_tested_is_not_called_rejected():
    data = problem(0, 3)
    with pytest.raises(ValueError, match="no p-value"):
        plain.icp(data[NAMES], data["y"], np.zeros(len(data)), lambda *_: np.nan)
    with pytest.raises(ValueError, match="NaN"):
        plain.icp(data[NAMES].shift(), data["y"], data["environment"], plain.chow_test)
