"""The manual against the library."""

import pkgutil
import re

import causalicp
import numpy as np
import pytest
from scipy import stats

import icplib
import icplib.sem
from tools import ROOT

DOCUMENTED = re.findall(r"\.\. auto\w+:: ([\w.]+)", (ROOT / "book/manual/api.md").read_text())


def test_the_reference_has_every_public_name():
    names = {path.rpartition(".")[2] for path in DOCUMENTED}
    assert {*icplib.__all__, *icplib.sem.__all__} - {"sem"} <= names


@pytest.mark.parametrize("path", DOCUMENTED)
def test_every_entry_has_an_example(path):
    assert ">>> " in pkgutil.resolve_name(path).__doc__


@pytest.mark.parametrize("environments", [2, 3, 5])
def test_the_differences_from_causalicp_are_as_stated(environments):
    rng = np.random.default_rng(environments)
    samples = [rng.normal(size=(60, 4)) for _ in range(environments)]
    data, labels = np.vstack(samples), np.repeat(range(environments), 60)
    # The peer reports only the largest p-value among the sets that omit each column.
    peer = causalicp.fit(samples, 3, alpha=1e-4, sets=[set(), {0, 1}])
    ours = max(
        icplib.invariance_test(data, 3, labels, members, test="residual").pvalue
        for members in ([], [0, 1])
    )
    factor = 1 if environments == 2 else environments / (environments - 1)
    assert ours == pytest.approx(min(1, factor * peer.pvalues[2]))
    single = icplib.invariance_test(data, 3, labels, [], test="residual").pvalue
    assert single == pytest.approx(min(1, factor * peer.pvalues[0]))


@pytest.mark.parametrize("causes", [1, 2, 3])
def test_intervals_differ_from_causalicp_by_their_quantiles(causes):
    rng = np.random.default_rng(0)
    x = np.vstack([rng.normal(size=(100, causes)), rng.normal(3, 3, size=(100, causes))])
    data = np.column_stack([x, 3 * x.sum(axis=1) + rng.normal(size=200)])
    peer = causalicp.fit([data[:100], data[100:]], causes)
    assert peer.accepted_sets == [set(range(causes))]
    ours = icplib.icp(data, causes, np.repeat([0, 1], 100), test="residual").confint().to_numpy()
    theirs = peer.conf_intervals[:, :-1].T
    ratio = stats.t.isf(0.05 / (2 * causes), 200 - causes - 1) / stats.norm.isf(0.05 / 4)
    np.testing.assert_allclose(ours.mean(axis=1), theirs.mean(axis=1))
    np.testing.assert_allclose(np.diff(ours), ratio * np.diff(theirs))
