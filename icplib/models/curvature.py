"""Curves and interactions that the data show within environments, where no shift can mimic them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from icplib.arrays import BoolArray, FloatArray
from icplib.data.dataset import Bend, Dataset
from icplib.models import model_of
from icplib.models.base import Model
from icplib.models.covariance import sandwich
from icplib.models.design import Design
from icplib.models.factors import COLLINEAR, ROUNDING, orthonormal
from icplib.models.scores import Scores

LIBERAL = 0.1  # the level where lines have failed: a missed curve then does the greater harm
STRICT = 0.005  # the level where lines pass: straight data should seldom be called curved
EXAMINED_ROWS = 50_000  # these show a curve that explains a two-thousandth of the noise
MOST_PAIRED = 12  # columns, the most influential, whose 66 products are tried
MOST_BENDS = 16  # in one set; each costs every environment a degree of freedom
MINOR = 0.25  # of the steepest slope; what a lesser one adds to a curve, products can supply
QUANTILES = np.linspace(0.02, 0.98, 9)  # where a curve may turn: enough for two or three waves


class Term(NamedTuple):
    """A possible bend: a function of some standardised columns (columns, rows)."""

    sources: list[int]
    function: Callable[[FloatArray], FloatArray]
    begun: bool  # whether it only refines a curve that the data have already shown


def bend(data: Dataset, members: BoolArray, level: float = LIBERAL) -> Dataset:
    """The data with the terms that one set's regression lacks; the same object, if none."""
    for _ in range(3):  # each fit gives the next better weights, and a better index
        some = data.with_variables(members)
        bends = find_bends(some, level, len(data.bends))
        if not bends and level == LIBERAL and data.target.family.name == "binomial":
            # Its link is only a convention, and yes or no says too little within one environment.
            together = replace(some.rows, environment=0 * some.rows.environment)
            bends = find_bends(replace(some, rows=together), level, len(data.bends), link=True)
        if not bends:
            break
        data = data.with_bends(bends)
    return data


def find_bends(data: Dataset, level: float, count: int = 0, link: bool = False) -> list[Bend]:
    """Further terms for the regression on all the data's columns, numbered from `count` on.

    Each environment gets its own line. Then the term that best explains the residuals joins
    them, for as long as one is significant. Noise of uneven size could fake that, so the
    evidence is the weaker of two: with one variance for all rows, and with each row's own.
    With `link`, only a curve in the fitted mean is tried.
    """
    views = model_of(data.sample(EXAMINED_ROWS)).views
    found = (_bends_of(view, data, level / len(views), count, link) for view in views)
    return next(filter(None, found), [])


def _bends_of(model: Model, data: Dataset, level: float, count: int, link: bool) -> list[Bend]:
    sample, scores, x = model.data, model.scores(data.everything), model.data.x.T
    if not (terms := list(_terms(sample, scores, link))):
        return []
    values = scores.weigh(np.array([term.function(x[term.sources]) for term in terms]))
    floors, old = COLLINEAR * np.vecdot(values, values), scores.weigh(x[data.is_bend])
    lines = np.append(True, ~data.is_bend)
    left, leverage = scores.own_fits(np.vstack([scores.residuals, values, old]), lines)
    left, taken = left[: 1 + len(terms)], orthonormal(left[1 + len(terms) :])
    df, inflation = (1 - leverage).sum(), 1 / np.maximum(1 - leverage, 0.1)
    # A new bend must beat all its rivals. A curve that has begun may go on cheaply.
    begun = np.array([term.begun for term in terms])
    levels = np.where(begun, LIBERAL / 2, level / max(1, (~begun).sum()))

    bends: list[Bend] = []
    while len(old) + len(bends) < min(MOST_BENDS, df / 10, data.sizes.max() / 2 - lines.sum()):
        left -= np.dot(left @ taken.T, taken)
        residuals, rest = left[0], left[1:]
        noise = max(residuals @ residuals / df, scores.dispersion or scores.floor**2 / ROUNDING)
        sizes, pulls = np.vecdot(rest, rest), (rest @ residuals) ** 2
        own = np.einsum("ij,ij,j->i", rest, rest, residuals**2 * inflation)
        variance = np.maximum(own, noise * sizes) + 1e-300
        clear = (chdtrc(1, pulls / variance) <= levels) & (sizes > floors)
        if not clear.any():
            break
        best = int(np.argmax(clear * pulls / (sizes + 1e-300)))
        # The same variance in full, which also allows for dependent rows.
        meat = sandwich(Design(left[None, 1 + best]), residuals[None], scores.rows).item()
        if chdtrc(1, pulls[best] / (meat + 1e-300)) > levels[best]:
            break
        bends.append(_straightened(data, terms[best], count + len(bends) + 1))
        taken = left[None, 1 + best] / np.sqrt(sizes[best])
    return bends


def _terms(data: Dataset, scores: Scores, link: bool) -> Iterator[Term]:
    """A curve in the fitted mean, as a wrong link gives; in each column; each pair's product."""
    straight, slopes = np.flatnonzero(data.varies & ~data.is_bend), scores.coef[0, 1:]
    errors = np.sqrt(np.vecdot(scores.root @ scores.covariance(False, None), scores.root))[0, 1:]
    # An idle column must stay out of that mean, or sets without it would lack the curve. So must
    # a minor one, which may have a slope only because it mimics the curve.
    least = np.maximum(3 * errors, MINOR * np.abs(slopes[straight]).max(initial=0))
    index = straight[(np.abs(slopes) > least)[straight]].tolist()
    if len(index) > (not link) and data.is_numeric[index].any():
        yield from _curves(data, index, slopes[index] / np.std(data.x[:, index] @ slopes[index]))
    if link:
        return
    for j in np.flatnonzero(data.is_numeric).tolist():
        yield from _curves(data, [j], np.ones(1))
    paired = straight[np.argsort(-np.abs(slopes[straight]), kind="stable")][:MOST_PAIRED]
    for pair in combinations(sorted(paired.tolist()), 2):
        yield Term([*pair], lambda x: x[0] * x[1], _bent(data, [*pair]))


def _bent(data: Dataset, sources: list[int]) -> bool:
    return tuple(data.columns[j] for j in sources) in data.bends.values()


def _curves(data: Dataset, sources: list[int], weights: FloatArray) -> Iterator[Term]:
    """An arch and an S; once either is needed, also a rounded corner at each of a few places."""
    shapes: list[Callable] = [np.square, np.tanh]
    begun = _bent(data, sources)
    knots = np.quantile(data.x[:, sources] @ weights, QUANTILES) if begun else np.empty(0)
    widths = np.gradient(knots) / 2 if begun else knots
    corners = zip(knots, widths, strict=True)
    shapes += [lambda t, k=k, w=w: np.sqrt((t - k) ** 2 + w**2) for k, w in corners]
    for shape in shapes:
        yield Term(sources, lambda x, shape=shape: shape(weights.dot(x)), begun)  # type: ignore[misc]


def _straightened(data: Dataset, term: Term, number: int) -> Bend:
    """The term less its best line, so that its sources' coefficients stay their average slopes."""
    x, sources = data.x.T[term.sources], tuple(data.columns[j] for j in term.sources)
    values, basis = term.function(x), orthonormal(x)
    name = f"{', '.join(map(str, sources))}[bend {number}]"
    return Bend(name, sources, values - values.mean() - basis @ values @ basis)
