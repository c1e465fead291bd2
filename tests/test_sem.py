"""Models, interventions, exact moments, random models and drawings."""

import pickle

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

from icplib import DataError
from icplib.sem import (
    GLM,
    SEM,
    Additive,
    Function,
    Linear,
    Normal,
    random_dag,
    random_sem,
    sample_environments,
)

NEWER = []  # SciPy's second kind of distribution, from 1.15 on
if hasattr(stats, "Normal"):
    NEWER = [stats.Normal(mu=1, sigma=2), stats.Mixture([stats.Normal(mu=-2), stats.Normal(mu=3)])]
CHAIN = SEM.linear({"a": {}, "y": {"a": 2.0}, "c": {"y": 1.0}})


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n", [1_000, 100_000])
def test_sample_moments_are_within_sampling_error_of_the_exact_ones(seed, n):
    sem = (
        random_sem(6, 3, seed)
        .replace(x0=Linear(intercept=2, noise=stats.expon()))
        .do(x1=stats.Uniform(a=0, b=3) if NEWER else stats.uniform(0, 3))
        .shift_noise(x2=stats.uniform(0.5, 1), x3=Normal(1, 2))
        .scale_noise(x0=stats.uniform(1, 2), x2=-1.5, x3=2, x4=Normal(1, 0.5))
    )
    errors = (sem.sample(n, seed) - sem.mean()).to_numpy()
    products = errors[:, :, None] * errors[:, None] - sem.covariance().to_numpy()
    for terms in errors, products:
        assert np.abs(terms.mean(axis=0) / terms.std(axis=0)).max() < 4.5 / np.sqrt(n)


@pytest.mark.parametrize("seed", range(5))
def test_exact_moments_match_sempler(seed):
    sempler = pytest.importorskip("sempler")
    sem = random_sem(7, 3, seed)
    variances = np.array([m.noise.variance for m in sem.mechanisms.values()])
    peer = sempler.LGANM(nx.to_numpy_array(sem.graph), np.zeros(7), variances)
    theirs = peer.sample(
        population=True, do_interventions={1: (2, 0), 2: (1, 4)}, shift_interventions={3: (-1, 9)}
    )
    ours = sem.do(x1=2, x2=stats.norm(1, 2)).shift_noise(x3=Normal(-1, 3))
    np.testing.assert_allclose(ours.mean(), theirs.mean, atol=1e-12)
    np.testing.assert_allclose(ours.covariance(), theirs.covariance, atol=1e-12)


def test_a_seed_gives_the_sample_that_it_gave_in_the_first_release():
    sem = random_sem(4, 2, 0).shift_noise(x2=stats.t(5)).replace(x3=GLM({"x1": 1}, 0, "gamma"))
    drawn = sample_environments([sem, sem.do(x1=Normal(1, 2))], 1, 0).iloc[:, :4]
    first = [[-0.019949, 1.207407, 0.502476, 2.526333], [0.450408, 0.562417, -2.208591, 1.4898]]
    np.testing.assert_allclose(drawn, first, atol=1e-6)


def test_a_total_effect_is_a_sum_over_paths_and_the_response_to_do():
    sem = random_sem(6, 4, 1)
    for (cause, effect), total in sem.total_effects().stack().items():
        paths = nx.all_simple_edge_paths(sem.graph, cause, effect)
        products = [np.prod([sem.graph.edges[e]["weight"] for e in path]) for path in paths]
        assert total == pytest.approx(sum(products))
        assert total == pytest.approx(sem.do({cause: 1}).mean()[effect])


@pytest.mark.parametrize(
    "family, fitted, dispersion",
    [
        ("binomial", sm.families.Binomial(), 1),
        (sm.families.Binomial(sm.families.links.Probit()),) * 2 + (1,),
        ("poisson", sm.families.Poisson(), 1),
        ("gamma", sm.families.Gamma(sm.families.links.Log()), 0.3),
        ("inverse_gaussian", sm.families.InverseGaussian(sm.families.links.Log()), 0.2),
        (sm.families.InverseGaussian(sm.families.links.Log()),) * 2 + (0.2,),
        ("inversegaussian", sm.families.InverseGaussian(sm.families.links.Log()), 0.2),
        ("gaussian", sm.families.Gaussian(), 2.5),
    ],
)
def test_statsmodels_recovers_a_glm_mechanism(family, fitted, dispersion):
    data = SEM({"a": {}, "y": GLM({"a": 0.5}, -0.3, family, dispersion)}).sample(20_000, 0)
    fit = sm.GLM(data.y, sm.add_constant(data.a), fitted).fit()
    assert (np.abs(fit.params - [-0.3, 0.5]) < 4 * fit.bse).all()
    assert fit.pearson_chi2 / fit.df_resid == pytest.approx(dispersion, rel=0.07)


def test_additive_and_arbitrary_mechanisms_get_their_parents_in_order():
    data = SEM(
        {
            "ratio": Function(["b", "a"], lambda b, a, noise: b / a + noise, stats.t(3)),
            "sum": Additive({"b": np.sin, "a": np.square}, noise=0),
            "a": {},
            "b": {},
        }
    ).sample(5000, 0)
    assert list(data) == ["ratio", "sum", "a", "b"]
    np.testing.assert_allclose(data["sum"], np.sin(data.b) + data.a**2)
    assert stats.kstest(data.ratio - data.b / data.a, stats.t(3).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    "law",
    [
        stats.norm,
        stats.poisson(3),
        stats.rv_discrete(values=([-1, 2], [0.3, 0.7])),
        stats.rv_histogram(([1, 3], [0, 1, 2])),
        *NEWER,
        np.int64(3),
    ],
)
def test_any_scipy_law_can_be_drawn_from(law):
    sem = CHAIN.do(a=law)
    drawn = sem.sample(20_000, 0).a
    assert drawn.mean() == pytest.approx(sem.mean()["a"], abs=0.06)
    assert drawn.var() == pytest.approx(sem.covariance().loc["a", "a"], rel=0.05)


def test_interventions_make_new_models_and_change_only_what_they_name():
    new = CHAIN.do(y=1).replace(c=Linear({"a": 3}, 0.5, noise=0))
    assert list(new.graph.edges) == [("a", "c")] and new.intervened == {"y", "c"}
    data = new.sample(10, 0)
    np.testing.assert_allclose(data[["y", "c"]].T, [np.ones(10), 0.5 + 3 * data.a])
    assert list(CHAIN.graph.edges) == [("a", "y"), ("y", "c")] and not CHAIN.intervened


@pytest.mark.parametrize("seed", range(5))
def test_a_model_reached_by_interventions_acts_like_the_same_model_written_out(seed):
    sem = SEM(random_sem(9, 4, seed).mechanisms, ["x2", "x5"])
    assert sem.graph and sem.order  # nothing worked out for this model may linger in the next
    reached = sem.do(x1=1, x6=Normal()).shift_noise(x3=2).scale_noise(x2=3)
    written = SEM(reached.mechanisms, reached.hidden)
    assert nx.utils.graphs_equal(reached.graph, written.graph)
    pd.testing.assert_frame_equal(reached.sample(5, 0), written.sample(5, 0))
    shown = list(reached.observed)
    inverse = np.linalg.inv(np.eye(9) - nx.to_numpy_array(written.graph))
    total = pd.DataFrame(inverse, list(sem.mechanisms), list(sem.mechanisms))
    variances = [m.noise.variance for m in written.mechanisms.values()]
    pd.testing.assert_frame_equal(reached.total_effects(), total.loc[shown, shown])
    pd.testing.assert_frame_equal(reached.covariance(), total[shown].T * variances @ total[shown])


def test_a_model_cannot_be_changed_from_outside():
    weights = {"a": {}, "y": {"a": 2.0}}
    sem = SEM.linear(weights)
    weights["y"]["a"] = 5.0
    sem.sample(1).columns.name = "renamed"
    assert sem.total_effects().loc["a", "y"] == 2 and sem.sample(1).columns.name is None
    with pytest.raises(TypeError):
        sem.mechanisms["y"].weights["a"] = 1
    with pytest.raises(AttributeError):
        sem.hidden = {"a"}
    with pytest.raises(nx.NetworkXError):
        sem.graph.add_edge("y", "a")


def test_a_seed_fixes_the_sample_in_another_process_too():
    sem = CHAIN.shift_noise(a=stats.t(4)).replace(y=GLM({"a": 1}))
    copy = pickle.loads(pickle.dumps(sem))
    assert copy == sem
    pd.testing.assert_frame_equal(copy.sample(20, 1), sem.sample(20, 1))
    assert not sem.sample(20, 1).equals(sem.sample(20, 2))


def test_hidden_nodes_act_but_are_not_seen():
    sem = SEM.linear({"h": {}, "a": {"h": 1}, "y": {"h": 3}}, hidden=["h"])
    assert sem.covariance().to_numpy().tolist() == [[2, 3], [3, 10]]
    assert sem.total_effects().loc["a", "y"] == 0
    pd.testing.assert_frame_equal(sem.sample(5, 0), sem.reveal().sample(5, 0)[["a", "y"]])


def test_environments_are_matched_by_name_and_drawn_independently():
    shuffled = SEM({node: CHAIN.mechanisms[node] for node in "cya"}).do(a=7)
    data = sample_environments({"p": CHAIN, "q": CHAIN, "r": shuffled}, [3, 3, 2], 0, column="e")
    assert list(data) == ["a", "y", "c", "e"] and "".join(data.e) == "pppqqqrr"
    assert data.a[:6].nunique() == 6 and (data.a[6:] == 7).all()


def test_names_need_not_be_strings():
    sem = SEM({0: {}, (1, 2): {0: 1.0}, "self": {(1, 2): 1.0}}).do({0: 2}).shift_noise(self=1)
    assert sem.mean().tolist() == [2, 2, 3]
    assert sample_environments([sem, sem], 2, 0).shape == (4, 4)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: CHAIN.replace(a={"c": 1}), "cycle, 'a' -> 'y' -> 'c' -> 'a'"),
        (lambda: SEM({"a": {"a": 1}}), "cycle, 'a' -> 'a'"),
        (lambda: SEM({"rain": {}, "y": {"rian": 1}}), "no node 'rian'. Did you mean 'rain'"),
        (lambda: CHAIN.do(z=1), "no node 'z'"),
        (lambda: CHAIN.shift_noise(z=1), "no node 'z'"),
        (lambda: SEM.linear({"a": {}}, noise={"z": 1}), "no node 'z'"),
        (lambda: SEM.linear({"a": {}}, noise=2), "`noise` and `intercepts`"),
        (lambda: SEM({"a": {}}, hidden=["z"]), "no node 'z'"),
        (lambda: SEM({"a": {}, "y": ["a"]}), "Node 'y' needs"),
        (lambda: SEM({"a": {}, "y": {"a": np.nan}}), "weight of 'a'"),
        (lambda: CHAIN.do(a="high"), "'high'"),
        (lambda: CHAIN.do(a=np.inf), "finite"),
        (lambda: CHAIN.do(a=stats.t), "needs its parameters"),
        (lambda: Linear(noise=-1), "negative"),
        (lambda: GLM(family="binomal"), "Did you mean 'binomial'"),
        (lambda: GLM(family="poisson", dispersion=2), "has dispersion 1"),
        (lambda: SEM({"y": GLM()}).scale_noise(y=2), "'y' is a GLM"),
        (lambda: SEM({"y": GLM()}).mean(), "'y' is not linear"),
        (lambda: CHAIN.do(y=stats.t(2)).covariance(), "'y' has no finite variance"),
        (lambda: CHAIN.replace(y=Function(["a"], lambda a: a)).sample(3), "'y' failed"),
        (lambda: CHAIN.replace(y=Function(["a"], lambda a, e: None)).sample(3), "'y' failed"),
        (lambda: CHAIN.sample(2.5), "whole number"),
        (lambda: sample_environments(CHAIN, 5), "list or a dict"),
        (lambda: sample_environments([CHAIN] * 2, [5]), "2 models but 1 sizes"),
        (lambda: sample_environments([CHAIN, SEM({"a": {}})], 5), "lack 'c', 'y'"),
        (lambda: sample_environments([CHAIN], 5, column="a"), "called 'a'"),
        (lambda: random_dag(4.5), "whole number of nodes"),
        (lambda: random_dag(3, 5), "from 0 to 2"),
        (lambda: random_sem(["a", "a"], 1), "distinct"),
        (lambda: random_sem(61, 1).draw(), "60 nodes"),
        (lambda: CHAIN.draw("z"), "no node 'z'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(DataError, match=message):
        call()


def test_random_dags_treat_all_ordered_pairs_alike():
    rng = np.random.default_rng(0)
    graphs = [random_dag(range(5), 2, rng) for _ in range(2000)]
    assert all(list(g).index(u) < list(g).index(v) for g in graphs for u, v in g.edges)
    rates = np.mean([nx.to_numpy_array(g, range(5)) for g in graphs], axis=0)
    np.testing.assert_allclose(rates, (1 - np.eye(5)) / 4, atol=0.04)


def test_random_weights_and_variances_fill_their_ranges():
    sem = random_sem(300, 4, 0, weights=(1, 3), variances=(4, 9))
    weights = np.array([w for *_, w in sem.graph.edges(data="weight")])
    variances = [m.noise.variance for m in sem.mechanisms.values()]
    assert stats.kstest(np.abs(weights), stats.uniform(1, 2).cdf).pvalue > 0.01
    assert stats.kstest(variances, stats.uniform(4, 5).cdf).pvalue > 0.01
    assert np.mean(weights > 0) == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("seed", range(12))
def test_each_drawn_edge_joins_its_ends_and_touches_no_node(seed):
    sem = random_sem(["x" * (1 + j * seed % 9) + str(j) for j in range(4 + seed)], 3, seed)
    ax = sem.draw(weights=seed % 2 == 1)
    plt.close()
    rings, arrows = dict(zip(sem.graph, ax.patches, strict=False)), ax.patches[len(sem.graph) :]
    for (tail, head), arrow in zip(sem.graph.edges, arrows, strict=True):
        path = arrow.get_path()
        shaft = np.split(path.vertices, np.flatnonzero(path.codes == path.MOVETO))[1]
        radius = {
            node: np.hypot(*ring.get_patch_transform().inverted().transform(shaft).T)
            for node, ring in rings.items()
        }
        assert min(r.min() for r in radius.values()) > 1
        assert radius[tail][0] < 1.3 and radius[head][-1] < 1.7
        assert rings[tail].center[0] < rings[head].center[0]


def test_a_drawing_marks_the_roles_and_keeps_names_as_text():
    sem = SEM({"h": {}, r"$\cost$ in $": {"h": 1}, "y": {"h": 1}, "c": {"y": 1}}, ["h"]).do(c=0)
    figure, ax = plt.subplots(figsize=(1.5, 1))
    hidden, plain, target, intervened = sem.draw("y", ax=ax).patches[:4]
    figure.draw_without_rendering()
    assert hidden.get_linestyle() != plain.get_linestyle()
    assert target.get_facecolor() != plain.get_facecolor()
    assert intervened.get_edgecolor() != plain.get_edgecolor()
    assert ax.texts[1].get_window_extent().width < plain.get_window_extent().width
    plt.close()
