"""Two checks that a member of the intersection must pass to be named.

When a model is slightly wrong, the true causes are rejected. Other sets may still pass, because
some variable in them soaks up the misfit, and that variable lands in the intersection. The guards
only remove names, so the intersection's guarantee carries over.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from icplib.arrays import BoolArray, FloatArray
from icplib.data.dataset import ALWAYS, Dataset, Target, standardise
from icplib.data.families import family_of
from icplib.invariance import LINEAR_ONLY
from icplib.invariance.base import ModelTest
from icplib.models import model_of
from icplib.models.base import Model
from icplib.models.curvature import LIBERAL, STRICT
from icplib.models.factors import ROUNDING
from icplib.models.tails import SMALLEST
from icplib.results.adaptation import adapted_pvalue
from icplib.results.options import Options

LITTLE_WITHIN = 0.25  # a share of variance within environments below which intercepts would hide it
BEYOND_DOUBT = 1e-6  # a p-value that picking the best of many bends cannot produce
PLENTY = 50_000  # rows; what these put beyond all doubt, the rest need not confirm
SPLITS = (0.25, 0.5, 0.75)  # of a categorical's rows; more would cost power and add little


def guard(
    test: ModelTest, members: BoolArray, proven: BoolArray, options: Options
) -> tuple[FloatArray, FloatArray]:
    """The p-values of the effect step and of the reverse check, for the `proven` variables.

    Both look at the accepted set `members`. A variable passes if both are at most alpha.
    In a long table, p-values that are as good as 0 may come from a sample of the rows.
    """
    if test.reverse() is None:
        return np.full(proven.sum(), np.nan), np.full(proven.sum(), np.nan)
    model, tested = test.mean_model(members), np.flatnonzero(proven[members]).tolist()
    if len(model.data.y) > 3 * PLENTY:
        found = _guard(model_of(model.data.sample(PLENTY)), tested, test.reverse(), options)
        if np.max(found) <= min(options.alpha, 10 * SMALLEST):
            return found
    return _guard(model, tested, test.reverse(), options)


def _guard(
    model: Model, tested: list[int], test: str, options: Options
) -> tuple[FloatArray, FloatArray]:
    everything, alpha = model.data.everything, options.alpha
    effects = np.array([effect_pvalue(model, everything, j) for j in tested])
    # A second model gave an effect a second way in, and so did a tolerance that the data chose.
    ways = (1 + model.data.adapted) * (1 + (options.tolerance == "auto"))
    reverse = np.array([min(1, ways * reverse_pvalue(model, j, test)) for j in tested], float)
    # An effect would rise or fall with the target. The x in y = x² does neither, yet y all but
    # fixes its size, so it would pass the check.
    for i in np.flatnonzero((reverse > alpha) & (effects < BEYOND_DOUBT) & bool(model.data.bends)):
        if effect_pvalue(model_of(model.data.straight()), everything, tested[i]) > alpha:
            reverse[i] = effects[i]
    # Beside a child of the target, the child's other parent shows an effect too.
    if (suspects := reverse > alpha).any():
        rest = everything.copy()
        rest[np.compress(suspects, tested)] = False
        for i in np.flatnonzero(~suspects):
            effects[i] = max(effects[i], effect_pvalue(model, rest, tested[i]))
    return np.minimum(1, len(everything) * effects), reverse


def effect_pvalue(model: Model, members: BoolArray, j: int) -> float:
    """The p-value for "variable j has no effect", once each environment has its own intercept.

    A variable that only absorbs differences between environments has none left.
    """
    data, rest = model.data, members & (np.arange(len(members)) != j)
    terms = data.x.T[data.columns_of(members) & ~data.columns_of(rest)]
    within = share_within(model, j) >= LITTLE_WITHIN
    return float(model.simes(lambda view: view.scores(rest).test_terms(terms, within)))


def reverse_pvalue(model: Model, j: int, test: str) -> float:
    """The p-value for "variable j is invariant, given the target and the other variables".

    So it is if j is an effect of the target with a stable mechanism. It cannot be if j is needed
    for the target's invariance, since then the others would be invariant without it.
    """
    if share_within(model, j) <= ROUNDING:
        return 0.0  # the environment sets it, so the target does not
    pvalues = []
    for data in _turned_round(model.data, j):
        choice = "auto" if test in LINEAR_ONLY and not data.target.family.linear else test
        # An effect need not be a straight line in the target, nor have even noise.
        # But every bend helps a cause to pass for one, so a number's bends must be clear.
        level = STRICT if data.target.family.linear else LIBERAL
        pvalue, last = adapted_pvalue(choice, data, 0, SMALLEST, level)
        pvalues.append(pvalue)
        if last.data.uneven:  # that compared only the means
            (errors,) = last.model.scores(data.everything).errors
            sizes = replace(data, target=Target("size", np.abs(errors)), uneven=True)
            pvalues.append(adapted_pvalue(choice, sizes, floor=SMALLEST)[0])
    return min(1.0, len(pvalues) * min(pvalues))


def share_within(model: Model, j: int) -> float:
    """The share of a variable's variance that lies within environments."""
    linear, own = model.linear, np.flatnonzero(model.data.owner == j)
    return linear.own[:, own, own].sum() / max(linear.pooled[0, own, own].sum(), ROUNDING)


def _turned_round(data: Dataset, j: int) -> Iterator[Dataset]:
    """The data with variable j as the target, and the target as a covariate."""
    rest, rows = data.with_variables(np.arange(len(data.variables)) != j).straight(), data.rows
    given = data.outcomes()
    center, scale = standardise(given)
    turned = replace(
        rest,
        x=np.vstack([given, rest.x.T]).T,
        rows=replace(rows, trials=None, offset=None, event=None),
        owner=np.append(np.full(len(given), ALWAYS), rest.owner),
        columns=(*(object() for _ in given), *rest.columns),  # names that no column has
        center=np.append(center, rest.center),
        scale=np.append(scale, rest.scale),
    )
    own = np.flatnonzero((data.owner == j) & ~data.is_bend)
    if data.is_numeric[own[0]]:
        yield replace(turned, target=Target(data.variables[j], data.x[:, own[0]]))
        return
    # A categorical is cut in two, at a few places along the order of the target's mean.
    level = (data.x[:, own] > 0) @ np.arange(1, len(own) + 1)
    means = np.bincount(level, data.y) / np.maximum(np.bincount(level), 1)
    rank = means.argsort(kind="stable").argsort()[level]
    for cut in np.unique(np.quantile(rank, SPLITS, method="lower").clip(0, rank.max() - 1)):
        target = Target(data.variables[j], 1.0 * (rank > cut), family_of("binomial"), True)
        if np.ptp(target.values):
            yield replace(turned, target=target)
