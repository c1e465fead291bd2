"""Targets as people have them: spellings, ranges, units, separation and other degenerate cases."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from statsmodels.genmod import families

import icplib

pytestmark = pytest.mark.filterwarnings("error")
TESTS = ["auto", "deviance", "deviance-loo", "residual", icplib.Deviance("F")]


def clinic(family="binomial", seed=0, rows=150):
    rng = np.random.default_rng(seed)
    ward = np.repeat([0, 1, 2], rows)
    dose, noise = rng.normal(ward - 1), rng.normal(size=len(ward))
    mean = np.exp(0.7 * dose)
    y = rng.poisson(mean) if family in ("poisson", "negative_binomial") else rng.gamma(4, mean / 4)
    if family == "binomial":
        y = (rng.logistic(1.5 * dose) > 0).astype(int)
    return pd.DataFrame({"dose": dose, "noise": noise, "y": y, "ward": ward})


@pytest.mark.parametrize(
    ("no", "yes", "dtype"),
    [
        (False, True, bool),
        (False, True, "boolean"),
        (1, 2, int),
        (-1.5, 1.5, object),
        ("no", "yes", str),
        ("no", "Yes", "category"),
        ("low", "high", pd.CategoricalDtype(["low", "middle", "high"], ordered=True)),
    ],
)
def test_two_values_however_spelt(no, yes, dtype):
    data = clinic()
    spelt = data.assign(y=data.y.map({0: no, 1: yes}).astype(dtype))
    result, plain = icplib.icp(spelt, "y", "ward"), icplib.icp(data, "y", "ward")
    assert result.causes == ("dose",)
    pd.testing.assert_frame_equal(result.confint(), plain.confint())
    assert f"event y = {yes!r}" in " ".join(str(result.summary()).split())


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([0, 1, 2], {"family": "binomial"}, "two values.*2 in row 2"),
        ([0, -1, 2], {"family": "poisson"}, "counts.*-1 in row 1"),
        ([0, 1.5, 2], {"family": "negative_binomial"}, "offset"),
        ([0, 1, 2], {"family": "gamma"}, "positive"),
        ([-1, 1, 2], {"family": "inverse_gaussian"}, "positive"),
        ([-1, 1, 2], {"family": families.Tweedie(var_power=1.5)}, "0 or more"),
        ([0, 1, 4], {"trials": np.full(450, 3)}, "successes"),
        ([0, 0.5, 1], {"trials": np.full(450, 4)}, "successes"),
        ([0, 0, 1], {"trials": np.tile([0, 1, 2], 150)}, "trials, 1 or more"),
        ([0, 1, 2], {"trials": np.full(450, 3), "family": "poisson"}, "offset"),
        ([1, 1, 1], {"family": "binomial"}, "constant"),
        (["a", "a", "a"], {}, "constant"),
        (["a", "b", "c"], {"family": "gaussian"}, "3 values that are not numbers"),
        (["1", "2", "?"], {}, "stored as text.*'\\?' in row 2"),
        ([0, 1, 2], {"family": "poison"}, "Did you mean 'poisson'"),
        ([0, 1, 2], {"family": families.Poisson}, "such as Poisson\\(\\)"),
        ([0, 1, 1], {"test": "chow"}, "linear models"),
        ([1, 2, 3], {"family": "gamma", "test": icplib.Deviance("chi2")}, "no fixed dispersion"),
    ],
)
def test_refusals(values, options, message):
    with pytest.raises(icplib.DataError, match=message):
        icplib.icp(clinic().assign(y=values * 150), "y", "ward", **options)


@pytest.mark.parametrize(
    "options", [{"form": "f"}, {"dispersion": 0}, {"form": "F", "dispersion": 1}]
)
def test_a_misconfigured_test_is_refused(options):
    with pytest.raises(icplib.DataError):
        icplib.Deviance(**options)


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("family", ["binomial", "negative_binomial", "gamma", "inverse_gaussian"])
def test_units_and_redundant_columns_change_nothing(family, test):
    data = clinic(family)
    plain = icplib.icp(data, "y", "ward", family=family, test=test)
    assert plain.causes == ("dose",)
    for unit in 1e-30, 1e30:
        moved = data.assign(dose=(data.dose + 1000) * unit, constant=3.0, twin=2 * data.noise)
        if family in ("gamma", "inverse_gaussian"):
            moved["y"] *= unit
        result = icplib.icp(moved, "y", "ward", family=family, test=test)
        assert result.pvalues["dose"] == pytest.approx(plain.pvalues["dose"], rel=1e-4, abs=0)
        assert result.model_pvalue == pytest.approx(plain.model_pvalue, rel=1e-6)
        assert result.effect_pvalues.values == pytest.approx(plain.effect_pvalues.values, rel=1e-3)


@pytest.mark.parametrize("test", TESTS)
def test_quasi_separation_gives_an_unbounded_interval(test):
    data = pd.DataFrame(
        {"x": [0, 0, 2, 1] * 6, "y": [1, 1, 0, 0] * 6, "e": np.repeat([0, 1, 2], 8)}
    )
    result = icplib.icp(data, "y", "e", test=test)
    assert result.pvalues["x"] == pytest.approx(1)
    assert result.confint().loc["x"].tolist() == [-np.inf, np.inf]


@pytest.mark.parametrize("test", TESTS)
def test_a_cause_that_separates_is_found(test):
    data = clinic().eval("y = dose > 0")
    result = icplib.icp(data, "y", "ward", test=test)
    assert result.causes == ("dose",)
    assert result.model_pvalue == 1


def test_the_region_is_unbounded_along_a_separating_direction():
    data = clinic()
    data["rare"] = (data.y == 0) & (data.index % 20 == 0)
    data["blend"] = data.dose + 3 * data.rare  # separation now needs both columns
    result = icplib.icp(data, "y", "ward", predictors=["dose", "blend"])
    for far in 1, 1000:
        assert result.covers({"dose": 1.5 + far, "blend": -far})
        assert not result.covers({"dose": 5 + far, "blend": -far})
    assert icplib.icp(clinic().eval("y = dose > 0"), "y", "ward").covers({"dose": 1000})


def test_separation_leaves_other_intervals_bounded():
    data = clinic()
    data["rare"] = (data.y == 0) & (data.index % 20 == 0)
    table = icplib.icp(data, "y", "ward").confint()
    assert np.isinf(table.loc["rare"]).all()
    assert 0 < table.lower["dose"] < 1.5 < table.upper["dose"] < 3


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
def test_an_environment_with_one_outcome_is_evidence(family, test):
    data = clinic(family)
    data.loc[data.ward == 2, "y"] = 0
    assert icplib.icp(data, "y", "ward", family=family, test=test).verdict == "rejected"


def test_a_used_statsmodels_family_is_not_misread():
    data, family = clinic(), families.Binomial()
    family.initialize(np.array([[1, 4], [2, 2]]), np.ones(2))
    used = icplib.invariance_test(data, "y", "ward", family=family, trials=np.full(450, 2))
    assert used == icplib.invariance_test(data, "y", "ward", trials=np.full(450, 2))


def test_a_named_family_does_not_load_statsmodels():
    code = (
        "import sys, numpy as np, icplib; x = np.random.default_rng(0).normal(size=(60, 3));"
        "icplib.icp(x, 0, np.arange(60) % 2, test='deviance');"
        "icplib.icp(x[:, 1:], x[:, 0] > 0, np.arange(60) % 2);"
        "assert 'statsmodels' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
