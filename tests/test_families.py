"""Ordered, many-valued and censored targets: against statsmodels, by simulation, on odd input."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import icplib
from benchmarks import calibration_families as study
from icplib import DataError
from icplib.data.validation import check_data
from icplib.models import model_of
from icplib.sem import Function

FAMILIES = ["ordinal", "multinomial", "cox"]


def world(target, rows=160, /, **changes):
    return study.world(target, np.random.default_rng(1), rows) | changes


def pvalue(arguments, predictors=("a", "b"), **options):
    arguments = {key: value for key, value in arguments.items() if key != "progress"}
    return icplib.invariance_test(**arguments, predictors=list(predictors), **options).pvalue


def peer(arguments, columns, rows=slice(None)):
    """statsmodels' log likelihood, slopes and their errors, in the order of `confint`."""
    x, y = arguments["data"][columns].to_numpy()[rows], np.asarray(arguments["target"])[rows]
    if "event" in arguments:
        fit = sm.PHReg(y, x, arguments["event"][rows], ties="efron").fit()
        return fit.llf, fit.params, fit.bse
    y = pd.factorize(y, sort=True)[0]
    if arguments["family"] == "ordinal":
        fit = OrderedModel(y, x, distr="logit").fit(method="newton", disp=False)
        return fit.llf, fit.params[: len(columns)], fit.bse[: len(columns)]
    fit = sm.MNLogit(y, sm.add_constant(x)).fit(disp=False)
    return fit.llf, fit.params[1:].ravel(), fit.bse[1:].ravel()


@pytest.mark.parametrize("target", [*FAMILIES, "cox, ten visits"])
def test_likelihoods_coefficients_and_errors_agree_with_statsmodels(target):
    arguments = world(target, 80)
    given = {key: value for key, value in arguments.items() if key != "progress"}
    sets = np.array([[1, 0, 0, 0], [1, 1, 0, 1], [0, 1, 1, 1]], bool)
    (deviances,) = model_of(check_data(**given)).fit(sets, "pooled").deviance
    expected = [peer(arguments, arguments["data"].columns[members])[0] for members in sets]
    assert -deviances / 2 == pytest.approx(expected, abs=1e-5)

    result = icplib.icp(**arguments, predictors=["a", "b"], test="deviance", alpha=0.01)
    assert result.accepted_sets["set"].tolist() == [("a", "b")]
    _, slopes, errors = peer(arguments, ["a", "b"])
    reach = errors * stats.norm.isf(0.01 / 2 / len(slopes))
    limits = np.column_stack([slopes - reach, slopes + reach])
    assert result.confint().to_numpy() == pytest.approx(limits, abs=1e-5)


@pytest.mark.parametrize("target", ["ordinal", "multinomial"])
def test_the_deviance_test_compares_separate_fits_even_if_one_lacks_a_category(target):
    arguments = world(target, 60)
    environment, y = arguments["environment"], arguments["target"]
    if target == "ordinal":  # the lowest in one environment, and a middle one in another
        y[(environment == 1) & (y == 0)], y[(environment == 4) & (y == 1)] = 1, 2
    else:
        y[(environment == 2) & (y == "A")] = "B"
    own = sum(peer(arguments, ["a", "b"], environment == e)[0] for e in range(5))
    expected = stats.chi2.sf(2 * (own - peer(arguments, ["a", "b"])[0]), 4 * 6)
    assert pvalue(arguments, test="deviance") == pytest.approx(expected, rel=1e-5)


def test_the_cox_deviance_and_residual_tests_rest_on_the_pooled_baseline():
    arguments = world("cox, 70% censored, uneven follow-up", 80)
    time, event, environment = (arguments[key] for key in ("target", "event", "environment"))
    x = arguments["data"][["a", "b"]].to_numpy()
    risk = np.exp(x @ peer(arguments, ["a", "b"])[1])
    at_risk = time >= time[event, None]
    hazard, gain = risk * (1 / (at_risk @ risk) @ at_risk), 0
    for e in range(5):
        own = (environment == e) & (hazard > 0)
        y, poisson = 1.0 * event[own], sm.families.Poisson()
        fit = sm.GLM(y, sm.add_constant(x[own]), poisson, exposure=hazard[own]).fit()
        gain += poisson.deviance(y, hazard[own]) - fit.deviance
    assert pvalue(arguments, test="deviance") == pytest.approx(stats.chi2.sf(gain, 12), rel=1e-5)

    residuals = event - hazard
    groups = [(residuals[environment == e], residuals[environment != e]) for e in range(5)]
    welch = min(1, 5 * min(stats.ttest_ind(*pair, equal_var=False).pvalue for pair in groups))
    assert pvalue(arguments, test="residual") == pytest.approx(welch, rel=1e-5)
    assert pvalue(arguments | {"target": time * 1e12}, test="residual") == pytest.approx(welch)


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_two_categories_are_a_logistic_regression(family):
    arguments = world("ordinal", 60)
    arguments["target"] = np.asarray(arguments["target"]) > 2
    for test in "deviance", "residual":
        expected = pvalue(arguments | {"family": "binomial"}, test=test)
        assert pvalue(arguments | {"family": family}, test=test) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(
    "target",
    [
        "ordinal, rare categories",
        "multinomial, rare categories",
        "cox, 70% censored, uneven follow-up",
    ],
)
def test_a_slice_of_the_size_grid(target):
    assert 0 < study.size(target, "3 x 60", runs=120) <= 0.07


@pytest.mark.parametrize("test", ["auto", "residual"])
def test_coarse_times_do_not_pass_for_a_difference_between_environments(test):
    assert pvalue(world("cox, four visits", 4000), basis="linear", test=test) > 0.05


def test_the_stored_study_keeps_its_level_and_has_power():
    sizes = pd.read_csv(study.RESULTS / "calibration_families.csv")
    assert len(sizes) == len(study.TARGETS) * len(study.DESIGNS)
    assert sizes["size"].max() <= 0.07
    table = pd.read_csv(study.RESULTS / "power_families.csv", index_col=0)
    assert table.loc[FAMILIES, "both_named"].min() >= 0.8
    assert table["wrong"].max() <= 0.05
    assert table["covered"].min() >= 0.9


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("ordinal", "towards 4"),
        ("multinomial", "after the arrow over 'A'"),
        ("cox", "brings the event sooner"),
    ],
)
def test_the_default_call_names_the_causes_and_says_which_way_they_point(target, words):
    result = icplib.icp(**world(target, family="auto"))
    assert result.causes == ("a", "b")
    assert words in " ".join(str(result).split())
    assert (result.confint().iloc[0] > 0).all()
    assert len(result.plot().get_yticks()) == len(result.confint())
    plt.close("all")


@pytest.mark.parametrize("target", FAMILIES)
@pytest.mark.parametrize(
    "options",
    [{"tolerance": 0.002}, {"cluster": np.arange(800) // 4}, {"basis": "spline"}, {"always": "d"}],
    ids=lambda options: next(iter(options)),
)
def test_the_options_of_other_families_work(target, options):
    result = icplib.icp(**world(target), **options, predictors=["a", "b"])
    assert result.causes == ("a", "b")
    assert "basis" in options or (result.confint().iloc[0] > 0).all()


@pytest.mark.parametrize("target", FAMILIES)
def test_a_curved_cause_is_found_and_drawn(target):
    rng, environment = np.random.default_rng(1), np.repeat(np.arange(5), 300)
    x = rng.normal(study.SHIFTS[environment])
    outcome = study.TARGETS[target](rng, x + [0.5, 0] * (x**2 - 1), environment)
    assert icplib.icp(x, environment=environment, basis="linear", **outcome).verdict == "rejected"
    result = icplib.icp(x, environment=environment, **outcome)
    assert result.causes == (0, 1)
    assert len(result.plot().lines) == (2 if target == "multinomial" else 1)
    plt.close("all")


@pytest.mark.parametrize("target", [*FAMILIES, "cox, four visits"])
def test_an_environment_that_acts_on_the_target_is_diagnosed_and_no_effect_is_named(target):
    rng, environment = np.random.default_rng(0), np.repeat(np.arange(5), 200)
    x = rng.normal(study.SHIFTS[environment])
    outcome = study.TARGETS[target](rng, x + 0.6 * (environment == 3)[:, None], environment)
    result = icplib.icp(x, environment=environment, **outcome)
    assert result.verdict == "rejected"
    diagnosis = result.diagnose()
    assert diagnosis.table["differs"].tolist() == ["", "", "", "level", ""]
    assert diagnosis.table["answer_without"][3] == "found: 0 and 1"
    assert diagnosis.noise is None
    assert "<img" in diagnosis._repr_html_()

    y = outcome["target"]
    y = np.log(y) if "event" in outcome else pd.factorize(y, sort=True)[0]
    with_effect = np.column_stack([x, rng.normal(y, 0.3)])
    assert 2 not in icplib.icp(with_effect, environment=environment, **outcome).causes


@pytest.mark.parametrize("test", ["auto", "deviance", "deviance-loo", "residual"])
def test_an_environment_without_events_is_no_evidence_if_its_follow_up_was_short(test):
    arguments = world("cox", 60)
    short = arguments["environment"] == 0
    arguments["target"][short], arguments["event"][short] = arguments["target"].min() * 1.5, False
    assert pvalue(arguments, test=test) > 0.05
    arguments["target"][short] = arguments["target"].max()
    assert pvalue(arguments, test=test) < 1e-6


@pytest.mark.parametrize("target", FAMILIES)
@pytest.mark.parametrize("test", ["auto", "deviance", "residual"])
def test_a_predictor_that_separates_the_target_is_invariant(target, test):
    arguments = world(target, 30)
    rank = pd.factorize(arguments["target"], sort=True)[0]
    arguments["data"]["c"] = rank + np.random.default_rng(0).uniform(0, 0.5, len(rank))
    assert pvalue(arguments, "ac", test=test) > 0.05


@pytest.mark.parametrize("target", FAMILIES)
def test_the_order_of_rows_and_the_names_of_categories_do_not_matter(target):
    arguments = world(target, 60)
    order = np.argsort(np.asarray(arguments["target"]), kind="stable")
    moved = {key: value.take(order) for key, value in arguments.items() if np.ndim(value)}
    if target == "multinomial":
        moved["target"] = np.where(moved["target"] == "A", "Z", moved["target"])
    assert pvalue(arguments | moved) == pytest.approx(pvalue(arguments), rel=1e-5)


@pytest.mark.parametrize("labels", [(0, 1), (1, 2), ("no", "yes"), ("Living", "Dead")])
def test_the_event_may_be_written_in_any_usual_way(labels):
    arguments = world("cox", 40)
    named = {"data": arguments["data"].assign(end=np.take(labels, arguments["event"] * 1))}
    assert pvalue(arguments | named | {"event": "end"}) == pvalue(arguments)


@pytest.mark.parametrize(
    ("target", "changes", "message"),
    [
        ("cox", {"target": np.arange(200.0) - 1}, "times of 0 or more, but found -1"),
        ("cox", {"event": np.arange(200) % 3}, "must have two values.*has 3"),
        ("cox", {"event": np.zeros(200)}, "must have two values.*has 1"),
        ("cox", {"event": ["relapse", "well"] * 100}, "Is 'relapse' or 'well' the event"),
        ("cox", {"family": "poisson"}, 'event= is for the family "cox"'),
        ("cox", {"offset": np.ones(200)}, "takes no offset"),
        ("cox", {"test": "gcm"}, "no censored or unordered target"),
        ("cox", {"test": icplib.Deviance(form="F")}, "no F form"),
        ("multinomial", {"family": "ordinal"}, "has no order"),
        ("multinomial", {"screen": "invariant-lasso"}, "no multinomial target"),
        ("ordinal", {"target": np.arange(200) % 26}, "at most 25 categories"),
        ("ordinal", {"family": "auto", "target": [f"P{i}" for i in range(200)]}, "like an ID"),
        ("ordinal", {"family": "auto", "target": ["1", "2", "3", "?"] * 50}, "stored as text"),
        (
            "ordinal",
            {"family": "auto", "target": ["1,5", "2,5", "$3", "4%"] * 50},
            "stored as text",
        ),
    ],
)
def test_bad_input_gets_a_clear_error(target, changes, message):
    with pytest.raises(DataError, match=message):
        icplib.icp(**world(target, 40, **changes))


def test_a_time_may_be_a_duration():
    arguments = world("cox", 40)
    durations = pd.to_timedelta(arguments["target"], "D")
    assert pvalue(arguments | {"target": durations}) == pytest.approx(pvalue(arguments))


def test_a_custom_test_and_the_selector_get_the_event():
    arguments, seen = world("cox"), []
    pvalue(arguments, test=lambda x, y, environment: seen.append(y) or 1.0)
    assert np.array_equal(seen[0].T, [arguments["target"], arguments["event"]])
    x = arguments["data"].assign(died=arguments["event"])
    selector = icplib.InvariantSelector(event="died")
    selector.fit(x, arguments["target"], arguments["environment"])
    assert selector.get_feature_names_out().tolist() == ["a", "b"]


def test_discover_takes_such_columns_as_targets():
    clinic = icplib.SEM(
        {
            "dose": {},
            "age": {},
            "pain": Function("dose", lambda x, u: np.digitize(x + u, [-1, 1]), stats.logistic()),
            "ward": Function("age", lambda x, u: u > 1 / (1 + np.exp(x)), stats.uniform()),
            "days": Function("age", lambda x, u: u * np.exp(-x), stats.expon()),
        }
    )
    worlds = [clinic, clinic.shift_noise(dose=1.5), clinic.shift_noise(age=1.5)]
    data = icplib.sample_environments(worlds, 300, rng=0)
    wings = np.random.default_rng(0).choice(["east", "west"], len(data))
    data = data.assign(
        pain=pd.Categorical(data["pain"], ordered=True),
        ward=np.where(data["ward"], wings, "home"),
        died=data["days"] < 1,
        days=data["days"].clip(upper=1),
    )
    found = icplib.discover(data, "environment", event={"days": "died"})
    assert set(found.graph.edges) == {("dose", "pain"), ("age", "ward"), ("age", "days")}
    assert "died" not in found.variables
    with pytest.raises(DataError, match="dict from times to events"):
        icplib.discover(data, "environment", event="died")
