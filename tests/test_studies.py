"""The studies follow their designs, agree with the library, and match the committed counts."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pandas.testing import assert_frame_equal
from scipy import stats
from sklearn.linear_model import LassoLarsIC

import icplib
from icpbook import baselines, comparison, gaussian, held_out, logistic
from icpbook.full import committed
from icpbook.runner import run
from icpbook.sweep import sweep
from icplib.sem import Normal

STALE = "The committed counts are out of date: run `make studies`."


def test_the_scenarios_follow_the_design():
    sizes = [len(logistic.scenario(number)[0].observed) for number in range(1, 26)]
    assert (sum(s in (6, 7) for s in sizes), sum(s in (8, 9) for s in sizes)) == (13, 12)
    for number in range(1, 26):
        sem, shifted, cut, harder, rewired = sems = logistic.scenario(number)
        assert sem.parents("y")
        assert [len(s.intervened - {"y"}) for s in sems] == [0, 2, 2, 3, 3]
        assert all(s.mechanisms["y"] == sem.mechanisms["y"] for s in sems)
        weights = {abs(w) for *_, w in sem.graph.edges(data="weight")}
        assert weights <= {tenths / 10 for tenths in range(5, 21)}
        assert all(0.5 <= shifted.mechanisms[n].noise.mean <= 1.5 for n in shifted.intervened)
        for model, mean, variance in (cut, 0, 0.7), (harder, -0.5, 0.8):
            for node in model.intervened:
                assert model.mechanisms[node].noise == Normal(mean, np.sqrt(variance))
                assert not model.parents(node)
        for node in rewired.intervened:
            old, new = sem.mechanisms[node], rewired.mechanisms[node]
            assert (new.noise.variance, new.intercept) == (0, old.intercept + 0.5)
            assert set(old.parents) <= set(new.parents)
            assert all(0.3 <= w - old.weights.get(p, 0) <= 0.8 for p, w in new.weights.items())


@pytest.mark.parametrize("number", [1, 4, 9, 13])
def test_the_sweep_gives_the_intersections_of_icp(number):
    data = logistic.sample(number, 200, 0)
    table = logistic.as_table(data)
    for (test, m), members in sweep(data, logistic.TESTS, 0.1).items():
        first = table[table["environment"] <= m]
        result = icplib.icp(first, "y", "environment", test=logistic.TESTS[test], alpha=0.1)
        assert result.intersection == tuple(
            x for j, x in enumerate(table) if (members or 0) >> j & 1
        )
        assert (result.verdict == "rejected") == (members is None)


def test_the_tallies_are_those_of_plain_sets():
    number, runs, rows = 9, 8, []
    parents, possible = (
        set(logistic.scenario(number)[0].parents("y")),
        set(logistic.identifiable(number, 3)),
    )
    for repetition in range(runs):
        table = logistic.as_table(logistic.sample(number, 300, repetition)[:3])
        result = icplib.icp(table, "y", "environment", alpha=0.4)
        named, rejected = set(result.intersection), result.verdict == "rejected"
        covered = named <= parents
        short, beyond = (
            covered and not rejected and not named >= possible,
            covered and not named <= possible,
        )
        rows.append([covered, named == parents, rejected, short, beyond])
    row = logistic.count(["default"], number, 300, runs, 0.4, 0)[1]
    assert [row[c] for c in ("covered", "equal", "rejected", "short", "beyond")] == list(
        np.sum(rows, axis=0)
    )


@pytest.mark.parametrize("number", range(1, 9))
def test_the_gaussian_methods_match_icp_statsmodels_and_scikit_learn(number):
    data, setting = gaussian.sample(number, 0), gaussian.setting(number)
    table = logistic.as_table(data)
    x, y = table.iloc[:, :-2], table["y"]
    for tests in comparison.TESTS.values():
        for method, named in comparison.invariant(tests, data, setting, 0.05).items():
            result = icplib.icp(table, "y", "environment", test=tests[method])
            assert tuple(x.columns[named]) == result.intersection
    level = 0.05 / x.shape[1]
    expected = {
        "regression": sm.OLS(y, sm.add_constant(x)).fit().pvalues.iloc[1:] < level,
        "Lasso": np.abs(LassoLarsIC("bic").fit(stats.zscore(x), y).coef_) > 1e-12,
        "correlation": [stats.pearsonr(x[name], y).pvalue < level for name in x],
    }
    for method, named in comparison.pooled(data, setting, 0.05).items():
        assert list(named) == list(expected[method]), method


def test_the_graph_methods_count_only_edges_that_they_can_direct():
    chain = icplib.SEM.linear({"a": {}, "c": {"y": 1.0}, "y": {"a": 1.0}})
    collider = icplib.SEM.linear({"a": {}, "b": {}, "y": {"a": 1.0, "b": 1.0}})
    data = np.array(
        [sem.sample_array(2000, e) for e, sem in enumerate([chain, chain.scale_noise(a=3)])]
    )
    assert baselines.ges(collider.sample_array(2000, 0)[None]).tolist() == [True, True]
    assert baselines.ges(data).tolist() == [False, False]
    assert baselines.gies(data, [[], [0]]).tolist() == [True, False]


def test_held_out_deletions_are_scored_and_never_seen(monkeypatch):
    seen, discover = [], icplib.discover

    def watched(table, *arguments, **options):
        seen.append(table.shape)
        return discover(table, *arguments, **options)

    monkeypatch.setattr(icplib, "discover", watched, raising=False)
    counts = run(held_out.parts(genes=60, deletions=45)).set_index(["measured", "method"])
    assert seen == [(160 + 30, 60)] * 2 + [(160 + 30, 30)] * 2
    chow, every = counts.loc[True, "Method I"], counts.loc[True, "every pair"]
    assert chow["found_edges"] == chow["found"] > 0
    assert every["claims"] == 15 * 59
    assert every["edges"] < every["hits"] < 0.15 * every["claims"]


def test_the_committed_counts_are_of_the_full_studies():
    counts = committed("logistic")
    cells = counts.set_index(["scenario", "n", "environments", "test"]).index
    every = pd.MultiIndex.from_product([range(1, 26), logistic.SIZES, range(2, 6), logistic.TESTS])
    assert sorted(cells) == sorted(every)
    assert (counts["runs"] == 100).all()
    counts = committed("gaussian")
    runs = counts.pivot(index="setting", columns="method", values="runs")
    assert runs.shape == (100, 8)
    assert (runs.drop(columns=["GES", "GIES"]) == 1000).all(axis=None)
    assert committed("knockout")["claims"].max() == 1479 // 3 * 6169


def assert_committed(study, fresh, keys):
    stored = fresh[keys].merge(committed(study), how="left")
    assert_frame_equal(stored[fresh.columns], fresh, obj=STALE)


@pytest.mark.parametrize(("number", "n"), [(9, 300)])
def test_logistic_cells_come_out_again_from_their_seeds(number, n):
    fresh = run(logistic.parts([number], [n]))
    assert_committed("logistic", fresh, ["scenario", "n", "environments", "test"])


@pytest.mark.parametrize("family", range(4), ids=["graphs", "pooled", *comparison.TESTS])
def test_gaussian_cells_come_out_again_from_their_seeds(family):
    assert_committed("gaussian", run([comparison.parts(settings=1)[family]]), ["setting", "method"])
