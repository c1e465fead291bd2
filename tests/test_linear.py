"""The linear tests and everything on the result, against plain regressions and a peer."""

import causalicp
import numpy as np
import oracle
import pandas as pd
import pytest
from problems import KINDS, problem, subsets
from scipy import stats

import icplib
from icpbook.workload import standard_workload
from icplib.models.tails import bonferroni, f_tail

CLASSICAL = ["chow", "residual", "deviance", "deviance-loo"]


def plain_pvalues(test, data):
    sets = subsets(list(data.columns[:-2]))
    if test == "auto":
        return {s: oracle.calibrated(data, s) for s in sets}
    return {s: oracle.pvalue(test, data, s) for s in sets}


def accepting(test):
    """A problem that has a cause to find, with its result."""
    for seed in range(100):
        data = problem(seed, environments=3)
        result = icplib.icp(data, "y", "environment", test=test, basis="linear")
        if result.causes and len(result.accepted_sets) > 1:
            return data, result
    raise AssertionError("no such problem")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("test", CLASSICAL)
def test_every_subset_matches_statsmodels(test, kind):
    for seed in range(2):
        data = problem(seed, kind=kind, environments=2 + 2 * seed)
        for members, expected in plain_pvalues(test, data).items():
            ours = icplib.invariance_test(data, "y", "environment", members, test=test)
            assert ours.pvalue == pytest.approx(expected, rel=1e-8, abs=1e-300)


@pytest.mark.parametrize("kind", ["plain", "small"])
def test_default_matches_its_plain_version(kind):
    for seed in range(2):
        data = problem(seed, p=3, kind=kind)
        for members, expected in plain_pvalues("auto", data).items():
            ours = icplib.invariance_test(data, "y", "environment", members, basis="linear")
            assert ours.pvalue == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("slope", [0, 1])  # without weights, and with outer knots
def test_default_matches_its_plain_version_on_a_long_table(slope):
    data = standard_workload(3, 0, rows=520, environments=3).data
    data["y"] += np.random.default_rng(0).standard_t(4, len(data)) * (1 + slope * data["x0"].abs())
    ours = icplib.invariance_test(data, "y", "environment", basis="linear").pvalue
    assert ours == pytest.approx(oracle.calibrated(data, data.columns[:3]), rel=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_default_gives_a_set_the_same_answer_alone_and_in_a_batch(kind):
    data = problem(1, p=5, kind=kind)
    test = icplib.icp(data, "y", "environment", max_size=0).test
    sets = (np.arange(32)[:, None] >> np.arange(5)) & 1 > 0
    alone = [(test.compute(one), *test.intervals(one, 0.05, "rectangle")) for one in sets[:, None]]
    together = test.compute(sets), *test.intervals(sets, 0.05, "rectangle")
    for apart, batch in zip(zip(*alone, strict=True), together, strict=True):
        np.testing.assert_allclose(np.hstack(apart), batch, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_the_sandwich_stays_accurate_when_columns_are_nearly_collinear(seed):
    data = problem(seed, p=3)
    data["x1"] = data["x0"] + 1e-4 * np.random.default_rng(0).normal(size=len(data))
    model = icplib.icp(data, "y", "environment", max_size=0).test.model
    # With x1 - x0 in place of x1 nothing is collinear, and x0 gets the total of the two slopes.
    plain = oracle.fit(data.assign(x1=data["x1"] - data["x0"]), ["x0", "x1", "x2"], robust=True)
    change = np.array([[1, 1, 0], [0, 1, 0], [0, 0, 1]]) * model.unit / model.data.scale
    for copies in 1, 8:  # alone, and in a batch
        ours = model.from_scores(
            np.ones((copies, 3), bool), lambda s: s.root @ s.covariance(True, None) @ s.root.mT
        )[0, 1:, 1:]
        np.testing.assert_allclose(change @ ours @ change.T, plain.cov_params().iloc[1:, 1:], 1e-4)


@pytest.mark.parametrize("test", [*CLASSICAL, "auto"])
def test_result_follows_from_the_pvalues(test):
    data, result = accepting(test)
    pvalues = plain_pvalues(test, data)
    accepted = [s for s, pvalue in pvalues.items() if pvalue > 0.05]
    names = data.columns[:-2]
    assert result.intersection == tuple(v for v in names if all(v in s for s in accepted))
    listed = dict(zip(result.accepted_sets["set"], result.accepted_sets["pvalue"], strict=True))
    assert listed == pytest.approx({s: pvalues[s] for s in accepted})
    minimal = {s for s in accepted if not any(set(t) < set(s) for t in accepted)}
    assert set(result.minimal_sets["set"]) == minimal
    assert result.model_pvalue == pytest.approx(max(pvalues.values()))
    largest = [max(pvalue for s, pvalue in pvalues.items() if v not in s) for v in names]
    np.testing.assert_allclose(result.pvalues, largest, rtol=1e-8)
    for shape in "rectangle", "ellipsoid":
        expected = oracle.confint(data, accepted, names, 0.05, shape, robust=test == "auto")
        np.testing.assert_allclose(result.confint(shape), expected, rtol=1e-7)


@pytest.mark.parametrize("test", ["deviance", "auto"])
def test_covers_is_the_union_of_ellipsoids(test):
    data, result = accepting(test)
    data = data.assign(x0=data["x0"] * 3 + 7)
    result = icplib.icp(data, "y", "environment", test=test)
    fits = [oracle.fit(data, s, robust=test == "auto") for s in result.accepted_sets["set"]]

    def inside(fit, point):
        if not set(point.index) <= set(fit.params.index):
            return False
        kept = fit.params.index.drop([] if "intercept" in point else "intercept")
        gap = point.reindex(kept).fillna(0) - fit.params[kept]
        k = len(fit.params)
        distance = gap @ np.linalg.solve(fit.cov_params().loc[kept, kept], gap)
        return distance <= k * stats.f.isf(0.05, k, fit.df_resid)

    rng, answers = np.random.default_rng(0), []
    for trial in range(40):
        fit = fits[trial % len(fits)]
        point = pd.Series(
            rng.multivariate_normal(fit.params, 3 * fit.cov_params()), fit.params.index
        )
        point = point if trial % 3 else point.drop("intercept")
        answers.append(any(inside(other, point) for other in fits))
        assert result.covers(point) == answers[-1]
    assert 5 < sum(answers) < 35


def test_residual_matches_causalicp_with_two_environments():
    compared = 0
    for seed in range(8):
        data = problem(seed, environments=2, rows=(80, 200))
        samples = [part.to_numpy()[:, :-1] for _, part in data.groupby("environment")]
        peer = causalicp.fit(samples, 4)
        result = icplib.icp(data, "y", "environment", test="residual")
        np.testing.assert_allclose(result.pvalues, [peer.pvalues[j] for j in range(4)], atol=1e-8)
        assert result.intersection == tuple(f"x{j}" for j in sorted(peer.estimate or ()))
        compared += bool(result.intersection)
    assert compared


def test_own_function_sees_the_users_values():
    data = problem(3, kind="categorical").replace({"environment": {0: 7}})

    def mine(x, y, environment):
        table = pd.DataFrame(x).assign(y=y, environment=environment)
        assert set(environment) == set(data["environment"])
        return oracle.pvalue("deviance", table, range(x.shape[1]))

    ours, theirs = (icplib.icp(data, "y", "environment", test=t) for t in ("deviance", mine))
    np.testing.assert_allclose(theirs.pvalues, ours.pvalues)
    with pytest.raises(icplib.DataError, match="must return one p-value"):
        icplib.icp(data, "y", "environment", test=lambda x, y, environment: np.nan)


@pytest.mark.parametrize("test", CLASSICAL)
def test_always_and_max_size(test):
    data = problem(5, p=5)
    result = icplib.icp(data, "y", "environment", test=test, always="x1", max_size=2, alpha=1e-9)
    sets = [s for s in subsets(["x0", "x2", "x3", "x4"]) if len(s) <= 2]
    expected = {s: oracle.pvalue(test, data, ("x1", *s)) for s in sets}
    assert set(result.accepted_sets["set"]) == {s for s in sets if expected[s] > 1e-9} != set()
    assert list(result.confint().index) == ["x0", "x2", "x3", "x4"]


@pytest.mark.parametrize("test", [*CLASSICAL, "auto"])
def test_a_target_without_noise(test):
    rng = np.random.default_rng(0)
    environment = np.repeat([0, 1, 2], 500)
    a, b, c = rng.normal(size=(3, 1500)) + 3 * np.array([environment == e for e in range(3)])
    data = pd.DataFrame({"a": a, "b": b, "c": c, "y": 0.3 * a - 0.7 * b})
    result = icplib.icp(data, "y", environment, test=test)
    # An exact law holds in every direction: b could as well be a total of y and a.
    assert result.intersection == ("a", "b") and (result.reverse_pvalues == 1).all()


@pytest.mark.parametrize("test", [*CLASSICAL, "auto"])
def test_an_intervention_on_the_target_is_rejected(test):
    sem = icplib.SEM.linear({"x": {}, "y": {"x": 1.0}})
    data = icplib.sample_environments([sem, sem.shift_noise(y=2.0)], 200, rng=0)
    result = icplib.icp(data, "y", "environment", test=test)
    assert (result.verdict, result.intersection) == ("rejected", ())
    assert (result.pvalues == 1).all() and result.confint().isna().all(axis=None)
    assert result.accepted_sets.empty and result.minimal_sets.empty and not result.covers([1.0])


def test_a_dose_that_barely_varies_within_environments_is_found():
    rng = np.random.default_rng(1)
    environment = np.repeat([0, 1, 2], 100)
    data = pd.DataFrame({"dose": environment + rng.normal(0, 0.05, 300), "z": rng.normal(size=300)})
    assert icplib.icp(data, data["dose"] + rng.normal(size=300), environment).causes == ("dose",)


def test_effect_step_matches_statsmodels():
    data, result = accepting("deviance")
    smallest = result.accepted_sets["set"][0]
    fit = oracle.fit(data.astype({"environment": str}), [*smallest, "environment"], robust=True)
    expected = np.minimum(1, len(smallest) * fit.pvalues[list(result.intersection)])
    np.testing.assert_allclose(result.effect_pvalues, expected, rtol=1e-6)


def test_bonferroni_skips_only_tails_that_cannot_be_the_smallest():
    rng = np.random.default_rng(0)
    df_gain, df_rest = np.exp(rng.exponential(2.5, (2, 4, 20_000)).clip(0, 14)).round(1)
    tails = 10 ** -(rng.exponential(3, 20_000) * rng.uniform(0.8, 1.2, df_gain.shape)).clip(0, 14)
    gain = stats.f.isf(tails, df_gain, df_rest) * df_gain
    exact = np.minimum(1, 4 * f_tail(gain, df_rest, df_gain, df_rest).min(axis=0))
    for floor in 0, 0.05, 1, np.inf:
        quick = bonferroni(gain, df_rest, df_gain, df_rest, floor)
        assert (quick >= exact).all()
        assert (np.maximum(quick, floor) == np.maximum(exact, floor)).all()


def test_a_large_set_with_copies_and_a_tiny_environment_agrees_with_least_squares():
    rng = np.random.default_rng(0)
    site = np.repeat([0, 1, 2, 3], [100, 100, 20, 1])
    x, y = rng.normal(size=(len(site), 40)), rng.normal(size=len(site))
    x[:, 0], x[site == 1, 5] = x[:, 1] - x[:, 2], 1.0
    pooled = np.column_stack([np.ones(len(y)), x])
    apart = np.hstack([pooled * (site == e)[:, None] for e in range(4)])
    fits = ((d, *np.linalg.lstsq(d, y)) for d in (pooled, apart))
    (most, few), (least, rank) = ((np.sum((y - d @ b) ** 2), r) for d, b, _, r, _ in fits)
    df = rank - few, len(y) - rank
    expected = stats.f.sf((most - least) / df[0] / (least / df[1]), *df)
    assert icplib.invariance_test(x, y, site, test="deviance").pvalue == pytest.approx(expected)
