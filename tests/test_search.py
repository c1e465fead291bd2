"""The pruned search against the exhaustive one, and its budget."""

import time
import tracemalloc

import numpy as np
import pytest
from problems import KINDS, all_sets, problem

import icplib
from icpbook.workload import standard_workload
from icplib.data.validation import check_data
from icplib.invariance import choose_test
from icplib.search.questions import Search

CLASSICAL = ["chow", "residual", "deviance", "deviance-loo"]


def bound_test(test, *args, **options):
    return choose_test(test, check_data(problem(*args, **options), "y", "environment"))


def as_set(sets):
    return set(map(bytes, sets))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("test", [*CLASSICAL, "auto"])
def test_bounds_cover_their_blocks(test, kind):
    sets = all_sets(5)
    within = (sets[:, None] <= sets).all(axis=2)  # [a, b]: set a lies within set b
    required, allowed = np.nonzero(within)
    for seed in range(6):
        bound = bound_test(test, seed, 5, kind, rows=[(12, 20), (25, 90), (200, 400)][seed % 3])
        pvalues = bound.pvalues(sets)
        largest = (within[required] * within.T[allowed] * pvalues).max(axis=1)
        assert (bound.bounds(sets[required], sets[allowed]) >= largest * (1 - 1e-7)).all()


def compare(bound, p, max_size=None, everything=True):
    sets = all_sets(p)
    sets = sets[sets.sum(axis=1) <= (max_size or p)]
    pvalues = bound.pvalues(sets)
    accepted = sets[pvalues > 0.05]
    search = Search(bound, p, 0.05, max_size)
    proven = search.intersection()
    assert not search.open.any() and (search.smallest is None) == (not len(accepted))
    assert (proven == (accepted.all(axis=0) & bool(len(accepted)))).all()
    if not everything:
        return
    largest = (~sets.T * pvalues).max(axis=1)
    np.testing.assert_allclose(search.variable_pvalues(np.ones(p, bool)), largest, rtol=1e-6)
    assert search.largest_pvalue() == pytest.approx(pvalues.max())
    assert as_set(search.accepted_sets()) == as_set(accepted)
    if len(accepted):
        sizes = accepted.sum(axis=1)
        assert as_set(search.smallest_sets()) == as_set(accepted[sizes == sizes.min()])
    if len(accepted) < 2000:
        minimal = (accepted[:, None] >= accepted).all(axis=2).sum(axis=1) == 1
        assert as_set(search.minimal_sets()) == as_set(accepted[minimal])


def costly(test, seed):
    """With sets that look dear, even small problems are split, bounded and explored."""
    test.cost, test.bound_cost = [(2e-5, 2e-5), (3e-4, 2e-4), (1e-3, 5e-5)][seed % 3]
    return test


@pytest.mark.parametrize("test", CLASSICAL)
def test_pruned_equals_exhaustive(test):
    for seed in range(30):
        p = 8 + seed % 4
        bound = bound_test(test, seed, p, KINDS[seed % 5], rows=(60, 400))
        compare(
            costly(bound, seed), p, max_size=3 if seed % 7 == 0 else None, everything=seed % 4 == 0
        )


@pytest.mark.parametrize("test", CLASSICAL)
@pytest.mark.parametrize("p", [14, 16])
def test_pruned_equals_exhaustive_with_more_predictors(test, p):
    data = standard_workload(p, seed=p, rows=300).data
    compare(choose_test(test, check_data(data, "y", "environment")), p)


def test_pruned_equals_exhaustive_for_the_default():
    for seed in range(20):
        p = 10 if seed < 5 else 6
        compare(bound_test("auto", seed, p, KINDS[seed % 5]), p)


def test_small_sets_of_many_predictors():
    data, parents = standard_workload(150, seed=1, rows=300)
    result = icplib.icp(data, "y", "environment", test="deviance", max_size=len(parents))
    assert len(parents) <= 2 and parents in set(result.accepted_sets["set"])
    alone = icplib.invariance_test(data, "y", "environment", parents, test="deviance")
    assert result.accepted_sets.set_index("set")["pvalue"][parents] == pytest.approx(alone.pvalue)


def test_a_slow_function_is_stopped_by_the_budget():
    calls = []

    def slow(x, y, environment):
        calls.append(time.sleep(0.02))
        return 0.0

    data = standard_workload(6, seed=5, rows=20).data
    assert icplib.icp(data, "y", "environment", test=slow, budget=0.2).verdict == "undecided"
    assert len(calls) <= 20  # of 64 sets


def test_a_small_budget_is_undecided_and_proves_nothing_false():
    data = standard_workload(30, seed=5).data
    final = icplib.icp(data, "y", "environment", test="deviance")
    verdicts = set()
    for seconds in 1e-4, 0.03, 0.06, 0.1:
        result = icplib.icp(data, "y", "environment", test="deviance", budget=seconds)
        verdicts.add(result.verdict)
        assert set(result.intersection) <= set(final.intersection)
        assert set(final.intersection) <= {*result.intersection, *result.undecided}
        assert ("raise `budget`" in result.summary().replace("\n", " ")) == bool(result.undecided)
    assert "undecided" in verdicts and final.verdict == "found"


def test_hopeless_work_is_refused_with_an_estimate():
    result = icplib.icp(standard_workload(40, seed=1).data, "y", "environment", test="chow")
    for question in lambda: result.accepted_sets, result.confint:
        with pytest.raises(icplib.DataError, match=r"about [\d.,]+ (hours|days|years)"):
            question()
    assert "≥" in result.summary() or "Uninformative" in result.summary()


def test_memory_does_not_grow_with_the_sets_visited():
    data = standard_workload(19, seed=0, rows=100).data.assign(
        y=np.random.default_rng(0).random(500)
    )
    result = icplib.icp(data, "y", "environment", test="deviance", alpha=1e-6, progress=False)
    tracemalloc.start()
    result.confint()  # all 524,288 sets are accepted
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


def test_long_work_shows_progress_and_can_be_interrupted(capsys):
    calls = []

    def interrupted(x, y, environment):
        calls.append(x)
        time.sleep(3.1 * (len(calls) == 1))  # the bar waits for three seconds
        if len(calls) == 9:
            raise KeyboardInterrupt
        return 0.0

    with pytest.raises(KeyboardInterrupt):
        icplib.icp(problem(0), "y", "environment", test=interrupted)
    assert "of the budget" in capsys.readouterr().err
    icplib.icp(problem(0), "y", "environment", progress=False)
    assert not capsys.readouterr().err
