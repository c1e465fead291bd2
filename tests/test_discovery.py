"""`discover` against a plain loop over `icp`, and Chow's test on environments of one row."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import icplib
from icpbook.extensions import curved
from icpbook.knockouts import knockout_screen
from icplib.data.validation import check_data
from icplib.invariance.chow import Chow
from icplib.models.linear import LinearModel

pytestmark = pytest.mark.filterwarnings("error")
ACTED_ON = {"wet": "rain", "glut": ["crop"]}


@pytest.fixture
def farm():
    sem = icplib.SEM.linear({"rain": {}, "crop": {"rain": 2.0}, "price": {"crop": -1.0}})
    worlds = {"usual": sem, "wet": sem.do(rain=2.0), "glut": sem.do(crop=5.0)}
    return icplib.sample_environments(worlds, 200, rng=0).sample(frac=1, random_state=0)


def edges(found):
    return set(found.graph.edges)


@pytest.mark.parametrize("screen", [None, "invariant-lasso", "lasso-intersection"])
def test_equals_a_loop_over_icp(screen):
    study = knockout_screen(12 if screen is None else 30, 100, 10, seed=1)
    expected = set()
    for gene in study.data:
        rows = study.deleted != gene
        options = {"test": "chow", "screen": screen, "alpha": 0.05 / study.data.shape[1]}
        result = icplib.icp(study.data[rows], gene, study.environment[rows], **options)
        expected |= {(cause, gene) for cause in result.causes}
    found = icplib.discover(
        study.data, study.environment, intervened=study.deleted, test="chow", screen=screen
    )
    assert len(expected) >= 3 and edges(found) == expected


@pytest.mark.parametrize("screen", [None, "invariant-lasso"])
def test_rows_left_out_do_not_place_the_knots(screen):
    data = curved(np.square, 0, rows=100)
    extreme = data.iloc[:60].assign(bent=np.linspace(20, 90, 60), environment=9)
    options = {"basis": "spline", "screen": screen}
    expected = icplib.icp(data, "y", "environment", **options)
    both = pd.concat([data, extreme])
    found = icplib.discover(both, "environment", targets="y", intervened={9: "y"}, **options)
    assert expected.causes and tuple(found.edges["cause"]) == expected.causes
    pvalues = expected.effect_pvalues[list(expected.causes)]
    np.testing.assert_allclose(found.edges["effect_pvalue"], pvalues, rtol=1e-6)


def test_a_small_knockout_screen_in_parallel():
    study = knockout_screen(60, 160, 40)
    options = {"intervened": study.deleted, "test": "chow", "screen": "invariant-lasso"}
    found = icplib.discover(study.data, study.environment, **options)
    true, false = study.score(found.edges)
    assert true >= 15 and false <= 1
    again = icplib.discover(study.data, study.environment, workers=2, **options)
    pd.testing.assert_frame_equal(again.edges, found.edges)


def test_every_way_to_name_the_interventions(farm):
    names = farm["environment"].map({"wet": "rain", "glut": "crop"})
    lists = [[] if pd.isna(name) else [name] for name in names]
    marked = farm.assign(acted=names)
    calls = [(farm, ACTED_ON), (farm, names), (farm, list(names)), (farm, lists)]
    for data, intervened in [*calls, (marked, "acted"), (marked, marked["acted"])]:
        found = icplib.discover(data, "environment", intervened=intervened)
        assert edges(found) == {("rain", "crop"), ("crop", "price")}
    assert icplib.discover(farm, "environment").verdicts["crop"] == "rejected"


def test_named_targets_and_dropped_rows(farm):
    farm.iloc[::7, 0] = np.nan
    found = icplib.discover(
        farm, "environment", targets="crop", intervened=ACTED_ON, missing="drop"
    )
    assert edges(found) == {("rain", "crop")} and list(found.verdicts.index) == ["crop"]
    assert set(found.graph) == {"rain", "crop", "price"}
    assert "Rows dropped for missing values: 86" in " ".join(repr(found).split())


def test_a_target_with_nothing_left_to_compare(farm):
    found = icplib.discover(
        farm.assign(k=1.0), "environment", intervened={"wet": "rain", "glut": "rain"}
    )
    assert found.verdicts["rain"] == found.verdicts["k"] == "untestable"


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"intervened": {"wett": "rain"}}, "Did you mean 'wet'"),
        ({}, {"intervened": {"wet": "rian"}}, "Did you mean 'rain'"),
        ({}, {"intervened": ["rain"]}, "600 rows"),
        ({}, {"targets": "environment"}, "candidate"),
        ({}, {"targets": []}, "needs a target"),
        ({}, {"offset": "rain"}, "no option 'offset'"),
        ({}, {"workers": 0}, "workers"),
        ({}, {"screen": "lasso"}, "no screen"),
        ({}, {"family": "poisson"}, "'rain'"),
        ({"soil": np.resize(list("abc"), 600)}, {"family": "gaussian"}, "'soil' has 3 values"),
        ({"mm": lambda data: 3 - 25.4 * data["rain"]}, {}, "'rain' and 'mm' are copies"),
    ],
)
def test_bad_input(farm, change, options, message):
    with pytest.raises(icplib.DataError, match=message):
        icplib.discover(farm.assign(**change), "environment", **options)


@pytest.mark.parametrize("seed", range(12))
def test_suspects_give_the_same_pvalues_as_a_fit_for_every_row(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.permutation([1] * 40 + [[2], [30], [3, 20, 9]][seed % 3])
    environment = np.repeat(np.arange(len(sizes)), sizes)
    x = rng.standard_t(2, (len(environment), 5))
    if seed % 2:  # a copy, and a column that varies in one row only
        x[:, 3], x[:, 4] = x[:, 0], environment == np.argmin(sizes)
    y = x[:, 0] + rng.standard_t(8, len(x))
    model = LinearModel(check_data(x, y, environment, always=[1] * (seed > 5)))
    p = len(model.data.variables)
    sets = (np.arange(2**p)[:, None] >> np.arange(p) & 1).astype(bool)
    pooled, others = model.fit(sets, "pooled"), model.fit(sets, "others")
    df = model.data.sizes[:, None] - (pooled.rank - others.rank)
    rest = len(y) - model.data.sizes[:, None] - others.rank
    ratio = (pooled.deviance / others.deviance - 1) * rest / np.maximum(df, 1)
    tails = np.where(df > 0, stats.f.sf(ratio, np.maximum(df, 1), rest), 1)
    expected = np.minimum(1, len(sizes) * tails.min(axis=0))
    np.testing.assert_allclose(Chow(model).pvalues(sets), expected, rtol=1e-6)
    one_by_one = [Chow(model).pvalues(members[None]).item() for members in sets]
    np.testing.assert_allclose(one_by_one, expected, rtol=1e-6)
    assert ((Chow(model).pvalues(sets, 0.05) > 0.05) == (expected > 0.05)).all()
    test = Chow(model)
    for required in sets[:: len(sets) // 8]:
        allowed = required | (rng.random(p) < 0.5)
        inside = (sets >= required).all(axis=1) & (sets <= allowed).all(axis=1)
        assert test.bounds(required[None], allowed[None]) >= expected[inside].max() * (1 - 1e-9)
        test.pvalues(required[None])


def test_more_genes_than_rows_are_refused_without_a_screen():
    study = knockout_screen(2000, 100, 1000)
    with pytest.raises(icplib.DataError, match="screen="):
        icplib.discover(study.data, study.environment, intervened=study.deleted, test="chow")
