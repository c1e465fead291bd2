"""Pictures of a result."""

from collections.abc import Collection, Hashable
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from icplib.arrays import BoolArray, IntArray
from icplib.data.dataset import Target
from icplib.data.splines import bends
from icplib.display.report import if_quick, scale_of
from icplib.display.summary import MOST_LINES
from icplib.errors import DataError
from icplib.models.factors import orthonormal
from icplib.models.scores import Scores
from icplib.results.confidence import in_user_units, union_of_intervals
from icplib.results.result import Result

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#777777"
ACROSS = 3  # panels of curves that fit across a page
MOST_POINTS = 1500  # in each panel; more would only blacken it


def as_typed(name: Hashable) -> str:
    """The user's text, protected from matplotlib's maths mode."""
    return str(name).replace("$", r"\$")


def label_rows(ax: Axes, names: Collection[Hashable]) -> None:
    """Name the heights 0, 1, ..., from the top down."""
    ax.set_yticks(range(len(names)), [as_typed(name) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)


def plot_effects(result: Result, ax: Axes | None) -> Axes | None:
    """The smallest accepted set's curves, or else the intervals; None if there are none."""
    if result.smallest is None or not result.data.variables:
        return None
    if len(curved := result.test.curves(result.smallest)):
        return _plot_curves(result, result.smallest, curved, ax)
    return _plot_intervals(result, result.smallest, ax)


def plot_tolerance(result: Result, ax: Axes | None) -> Axes:
    """A bar for each variable, over the tolerances at which it is in every accepted set."""
    ranges = result.tolerances()
    if ranges.empty:
        raise DataError("The screen kept no variable, so there is nothing to draw.")
    first = ranges["lower"].iloc[0]
    ranges = ranges[ranges["upper"].rank(method="first", ascending=False) <= MOST_LINES]
    marks = np.append(ranges["upper"], [first, result.tolerance])
    left = marks[marks > 0].min(initial=0.01) / 10
    ax = ax or plt.subplots(figsize=(6.4, 1.7 + 0.3 * len(ranges)), layout="constrained")[1]
    starts = max(first, left)
    widths = np.maximum(ranges["upper"] - starts, 0)
    ax.barh(range(len(ranges)), widths, 0.6, starts, color=BLUE, label="in every accepted set")
    if first:
        ax.axvspan(left, first, color=GREY, alpha=0.25, linewidth=0, label="no set accepted")
    if result.tolerance:
        ax.axvline(result.tolerance, color=ORANGE, linestyle="--", label="tolerance used")
    label_rows(ax, ranges.index)
    ax.set(xscale="log", xlim=(left, 1), xlabel="tolerance")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    return ax


def _effect_on(target: Target) -> str:
    scale = f"the log odds against {target.categories[0]}" if target.compared else scale_of(target)
    return f"effect on {as_typed(scale)}"


def _plot_intervals(result: Result, smallest: BoolArray, ax: Axes | None) -> Axes:
    data, intervals = result.data, if_quick(partial(union_of_intervals, result, "rectangle"))
    title = f"{100 * result.coverage:g}% intervals over all accepted sets"
    if intervals is None:
        found = result.test.intervals(smallest[None], result.alpha, "rectangle")
        intervals, title = in_user_units(result, *found), "intervals of the smallest accepted set"
    named = np.array([data.variables[j] in result.causes for j in data.owner[data.effects]])
    # Per standard deviation, effects in different units can share one axis.
    limits = intervals.to_numpy() * data.scale[data.effects, None]
    order = np.lexsort([-np.ptp(limits, axis=1), ~named])  # the causes, and then the widest
    if len(order := order[~data.is_bend[data.effects][order]]) > MOST_LINES:
        title += f" ({MOST_LINES} of {len(order)} shown)"
    limits, named = limits[shown := np.sort(order[:MOST_LINES])], named[shown]
    finite = np.append(limits[np.isfinite(limits)], 0)
    pad = 0.1 * np.ptp(finite) or 1
    ends = np.clip(limits, finite.min() - pad, finite.max() + pad)

    ax = ax or plt.subplots(figsize=(6.4, 1.5 + 0.3 * len(shown)), layout="constrained")[1]
    for kept, colour, width, label in (named, BLUE, 4, "cause"), (~named, GREY, 2, "not named"):
        if len(rows := np.flatnonzero(kept)):
            ax.hlines(rows, ends[rows, 0], ends[rows, 1], colour, linewidth=width, label=label)
    for (row, side), end in np.ndenumerate(ends):
        marker = "<>"[side] if np.isinf(limits[row, side]) else "|" if np.ptp(ends[row]) else "o"
        ax.plot(end, row, marker, color=BLUE if named[row] else GREY, markersize=7)
    ax.axvline(0, color="black", linewidth=0.8)
    label_rows(ax, intervals.index[shown])
    if named.any():
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    ax.set_xlabel(f"{_effect_on(data.target)}, per standard deviation")
    ax.set_title(f"{result.verdict.capitalize()}: {title}")
    return ax


def _plot_curves(result: Result, members: BoolArray, variables: IntArray, ax: Axes | None) -> Axes:
    """A panel for each of `variables`, as fitted in the set `members`. `ax` becomes the first."""
    data, model = result.data, result.test.model
    down, across = -(-len(variables) // ACROSS), min(len(variables), ACROSS)
    size = min(8, 2 + 2.6 * across), 0.6 + 2.6 * down
    ax = ax or plt.subplots(figsize=size, layout="constrained")[1]
    panels = [ax]
    if len(variables) > 1:
        if (place := ax.get_subplotspec()) is None:
            raise DataError("Several curves need an `ax` that can be divided: use plt.subplots().")
        grid = place.subgridspec(down, across)
        ax.set_subplotspec(grid[0])
        panels += [ax.figure.add_subplot(grid[k], sharey=ax) for k in range(1, len(variables))]

    for panel, j in zip(panels, variables, strict=True):
        named = data.variables[j] in result.causes
        panel.set(xlabel=as_typed(data.variables[j]), title="cause" if named else "not named")
        for k, view in enumerate(model.views[bool(data.target.compared) :]):
            colour = f"C{k}" if data.target.compared else BLUE if named else GREY
            _draw_curve(panel, result, view.scores(members), members, j, colour)
    if data.target.compared:
        ax.legend(ax.lines, map(as_typed, data.target.compared), fontsize="small")
    ax.set_ylabel(_effect_on(data.target))
    return ax


def _draw_curve(
    ax: Axes, result: Result, scores: Scores, members: BoolArray, j: int, colour: str
) -> None:
    data, unit, used = result.data, result.test.model.unit, scores.used[1:] - 1
    own = ~data.columns_of(members & (np.arange(len(members)) != j))[used]
    t = data.x[:, (first := int(np.argmax(data.owner == j)))]
    rows = np.argsort(t)[np.r_[: len(t) : len(t) // MOST_POINTS + 1, -1]]
    # A spline in this variable alone averages its joint terms over the other variables.
    smooth = orthonormal(np.vstack([t**0, t, bends(t)]))
    basis = smooth.T[rows] @ (smooth @ data.x[:, used[own]]) * unit
    x, curve = data.original(first)[rows], basis @ scores.coef[0, 1:][own]
    root, (middle,) = (
        basis @ scores.root[0, 1:][own],
        scores.covariance(True, result.test.dispersion),
    )
    band = -ndtri(result.alpha / 2) * np.sqrt(np.vecdot(root @ middle, root).clip(0))
    if data.target.family.linear:  # the partial residuals
        ax.scatter(x, curve + unit * scores.errors[0, rows], 3, GREY, alpha=0.3, linewidths=0)
    ax.plot(x, curve, color=colour, linestyle="-")
    # The band flares where rows are few, and must not set the scale.
    reach = np.ptp(curve) / 2 + 3 * np.median(band)
    ends = np.clip([curve - band, curve + band], curve.min() - reach, curve.max() + reach)
    ax.fill_between(x, *ends, color=colour, alpha=0.25, linewidth=0)
