"""The invariant Lasso against its definition, scikit-learn and its own theory."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso

import icplib
from icplib.data.dataset import ALWAYS
from icplib.lasso.gram import Gram

pytestmark = pytest.mark.filterwarnings("error")


def problem(seed, sizes=(30, 80, 15), p=20, correlation=0.5):
    rng = np.random.default_rng(seed)
    environment = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    n = len(environment)
    x = np.sqrt(1 - correlation) * rng.normal(size=(n, p))
    x += np.sqrt(correlation) * rng.normal(size=(n, 1))
    x = x * rng.uniform(0.5, 3, p) + 3 * rng.normal(size=(len(sizes), p))[environment]
    return x, 5 + 2 * x[:, 0] - 2 * x[:, 1] + rng.normal(size=n), environment


def centred(values, environment):
    frame = pd.DataFrame(values)
    return (frame - frame.groupby(environment).transform("mean")).to_numpy().reshape(values.shape)


def weights(environment):
    return 1 / np.bincount(environment)[environment]


def violation(x, y, environment, coef, penalty):
    x, y = centred(x, environment), centred(y, environment)
    found = x.T @ (weights(environment) * (y - x @ coef))
    return np.where(coef, abs(found - penalty * np.sign(coef)), abs(found) - penalty).max()


@pytest.mark.parametrize("p", [2, 20, 400])
@pytest.mark.parametrize("correlation", [0, 0.9])
@pytest.mark.parametrize("penalty", [0.1, 0.5, "cv", "theory", "worst-case"])
def test_kkt_conditions_hold(p, correlation, penalty):
    x, y, environment = problem(p, p=p, correlation=correlation)
    fit = icplib.invariant_lasso(x, y, environment, penalty)
    assert violation(x, y, environment, fit.coef.to_numpy(), fit.penalty) < 1e-6
    assert fit.kkt_violation < 1e-6
    assert set(fit.support) == set(np.flatnonzero(fit.coef)) == set(fit.equicorrelation_set)


@pytest.mark.parametrize("seed", range(5))
def test_matches_scikit_learn_with_weights(seed):
    x, y, environment = problem(seed)
    peer = Lasso(0.3 / 3, fit_intercept=False, tol=1e-13, max_iter=100_000)
    peer.fit(centred(x, environment), centred(y, environment), weights(environment))
    fit = icplib.invariant_lasso(x, y, environment, 0.3)
    np.testing.assert_allclose(fit.coef, peer.coef_, atol=1e-7)


def test_the_path_starts_at_zero_and_solves_every_problem():
    x, y, environment = problem(0, p=200)
    path = icplib.invariant_lasso(x, y, environment, 0.1).path
    assert not path.iloc[0].any() and path.iloc[1].any()
    for penalty, coef in path.iterrows():
        assert violation(x, y, environment, coef.to_numpy(), penalty) < 1e-6


def test_a_wrong_solution_shows_a_violation():
    fit = icplib.invariant_lasso(*problem(0), 0.5)
    assert replace(fit, penalty=0.4).kkt_violation == pytest.approx(0.1)


def test_the_equicorrelation_set_holds_both_copies():
    x, y, environment = problem(0)
    fit = icplib.invariant_lasso(np.column_stack([x, x[:, 0] + environment]), y, environment, 1.0)
    assert {0, 20} <= set(fit.equicorrelation_set)


def test_always_is_not_penalised():
    x, y, environment = problem(0)
    fit = icplib.invariant_lasso(x, y, environment, 0.5, always=[0])
    root = np.sqrt(weights(environment))
    first = centred(x[:, 0], environment) * root
    both = centred(np.column_stack([x[:, 1:], y]), environment) * root[:, None]
    both -= np.outer(first, first @ both) / (first @ first)
    peer = Lasso(0.5 / len(y), fit_intercept=False, tol=1e-13).fit(both[:, :-1], both[:, -1])
    assert list(fit.coef.index) == list(range(1, 20))
    np.testing.assert_allclose(fit.coef, peer.coef_, atol=1e-7)


def test_a_categorical_is_one_predictor():
    x, y, environment = problem(0, p=3)
    data = pd.DataFrame(x, columns=list("abc"))
    data["soil"] = np.resize(["clay", "loam", "sand"], len(y))
    fit = icplib.invariant_lasso(data, y + 9 * (data["soil"] == "sand").array, environment, 1.0)
    assert fit.support[-1] == "soil" and fit.coef["soil[sand]"] > 5


def test_environments_of_one_row_are_pooled():
    x, y, environment = problem(0)
    singles = np.where(environment == 1, 10 + np.arange(len(y)), environment)
    fits = [icplib.invariant_lasso(x, y, labels, 0.3).coef for labels in (environment, singles)]
    np.testing.assert_allclose(*fits, atol=1e-8)


def test_a_lone_row_joins_the_smallest_environment():
    x, y, environment = problem(0)
    alone = np.where(np.arange(len(y)) == np.argmax(environment == 2), 9, environment)
    fits = [icplib.invariant_lasso(x, y, labels, 0.3).coef for labels in (environment, alone)]
    np.testing.assert_allclose(*fits, atol=1e-8)


@pytest.mark.parametrize("sizes", [(100, 100), (2,) * 150])
def test_cross_validation_keeps_the_signal_and_little_noise(sizes):
    fits = [icplib.invariant_lasso(*problem(seed, sizes, 300)) for seed in range(3)]
    assert all({0, 1} <= set(fit.support) for fit in fits)
    assert np.median([len(fit.support) for fit in fits]) < 30


def test_cross_validation_reaches_a_predictor_in_small_units():
    x, y, environment = problem(0, p=5, correlation=0)
    x[:, 0] *= 1000
    assert icplib.invariant_lasso(x, y, environment).coef[1] == pytest.approx(-2, abs=0.3)


def test_theoretical_penalties_follow_their_formulas():
    x, y, environment = problem(0, sizes=(200, 400))
    z = centred(x, environment)
    v = (weights(environment) ** 2 @ z**2).max()
    independent = 2 * np.sqrt(2 * v * np.log(20 / 0.1))
    worst = 2 * abs(z).max() * (2 + np.sqrt(2 * (1 / 200 + 1 / 400) * np.log(1 / 0.1)))
    for rule, expected in [("theory", independent), ("worst-case", worst)]:
        known = icplib.invariant_lasso(x, y, environment, rule, alpha=0.1, noise_sd=1)
        estimated = icplib.invariant_lasso(x, y, environment, rule, alpha=0.1)
        assert known.penalty == pytest.approx(expected)
        assert estimated.penalty == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("penalty", [0, -1, np.nan, np.inf, "CV", None, [0.1], np.ones(2)])
def test_a_bad_penalty_is_refused(penalty):
    with pytest.raises(icplib.DataError, match="positive number"):
        icplib.invariant_lasso(*problem(0), penalty)


def test_a_target_fixed_within_environments_is_refused():
    x, _, environment = problem(0)
    with pytest.raises(icplib.DataError, match="Within the environments"):
        icplib.invariant_lasso(x, 0.1 * environment, environment)


@pytest.mark.parametrize("stored", [False, True])
def test_leaving_rows_out_equals_a_weighted_fit_without_them(stored):
    # No public call shows these numbers: `discover` only ranks variables by them.
    rng = np.random.default_rng(0)
    groups = np.array([0] * 9 + [1] * 2 + [2] * 6 + [0] * 3)
    x, gone = rng.normal(size=(20, 6)), [0, 9, 10, 12, 19]
    gram = Gram.of(x[:, :-1], x[:, -1], groups, np.r_[ALWAYS, :4])
    gram = replace(gram, stored=gram.z.T @ gram.z if stored else None).without(gone)
    units = gram.lengths * np.r_[np.ones(5), x[:, -1].std()]
    root = np.sqrt(weights(groups))[:, None]
    fixed, x = (np.delete(a * root, gone, 0) for a in (np.c_[np.eye(3)[groups], x[:, 0]], x))
    x -= fixed @ np.linalg.lstsq(fixed, x)[0]
    np.testing.assert_allclose(
        gram.rows(np.arange(6)) * np.outer(units, units), x.T @ x, atol=1e-12
    )
    np.testing.assert_allclose(gram.diagonal * units**2, (x**2).sum(axis=0), atol=1e-12)


@pytest.mark.parametrize("rows", [(3, 3), (30, 80)])
def test_copies_constants_and_wild_units_are_solved_exactly(rows):
    x, y, environment = problem(0, rows, p=8)
    x[:, 3], x[:, 2] = x[:, 0], environment
    x *= np.logspace(3, -12, 8)
    fit = icplib.invariant_lasso(x, y, environment, 0.1)
    assert violation(x, y, environment, fit.coef.to_numpy(), 0.1) < 1e-5


def test_a_wide_table_gets_the_same_checks_as_a_narrow_one():
    x, y, environment = problem(0, p=80)
    data = pd.DataFrame(x).add_prefix("x")
    for column, message in [
        (y, "copy"),
        (np.where(y > 9, np.inf, 0.0), "infinite"),
        (np.arange(len(y), dtype=float), "an ID"),
        (np.linspace(1e307, 2e307, len(y)), "too large"),
    ]:
        with pytest.raises(icplib.DataError, match=f"'x7'.*{message}"):
            icplib.invariant_lasso(data.assign(x7=column), y, environment, 1.0)
    data.loc[0, "x7"] = np.nan
    dropped = icplib.invariant_lasso(data, y, environment, 1.0, missing="drop")
    np.testing.assert_allclose(
        dropped.coef, icplib.invariant_lasso(x[1:], y[1:], environment[1:], 1.0).coef, atol=1e-8
    )
