"""Pictures of a result."""

from collections.abc import Collection, Hashable
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import ndtri

from icplib.arrays import BoolArray, IntArray
from icplib.data.dataset import Dataset
from icplib.data.splines import bends
from icplib.display.report import if_quick
from icplib.display.summary import MOST_LINES
from icplib.errors import DataError
from icplib.models.factors import orthonormal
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


def scale_of(data: Dataset) -> str:
    return "" if data.target.family.linear else " (link scale)"


def _plot_intervals(result: Result, smallest: BoolArray, ax: Axes | None) -> Axes:
    data, intervals = result.data, if_quick(partial(union_of_intervals, result, "rectangle"))
    title = f"{100 * result.coverage:g}% intervals over all accepted sets"
    if intervals is None:
        limits = result.test.intervals(smallest[None], result.alpha, "rectangle")
        intervals = in_user_units(result, *limits)
        title = "intervals of the smallest accepted set only"
    named = np.array([data.variables[j] in result.causes for j in data.owner[data.effects]])
    # Per standard deviation, effects in different units can share one axis.
    intervals = intervals.mul(data.scale[data.effects], axis=0).assign(named=named)
    intervals = intervals[~data.is_bend[data.effects]]
    if len(intervals) > MOST_LINES:
        width = (intervals["upper"] - intervals["lower"]).mask(intervals["named"], np.inf)
        intervals = intervals[width.rank(method="first", ascending=False) <= MOST_LINES]
        title += f" ({MOST_LINES} of {len(named)} shown)"

    ax = ax or plt.subplots(figsize=(6.4, 1.5 + 0.3 * len(intervals)), layout="constrained")[1]
    _draw_intervals(ax, intervals)
    ax.set_xlabel(
        f"effect on {as_typed(data.target.name)}{scale_of(data)} of one standard deviation"
    )
    ax.set_title(f"{result.verdict.capitalize()}: {title}")
    return ax


def _draw_intervals(ax: Axes, intervals: pd.DataFrame) -> None:
    limits = intervals[["lower", "upper"]].to_numpy()
    finite = np.append(limits[np.isfinite(limits)], 0)
    pad = 0.1 * np.ptp(finite) or 1
    ends = np.clip(limits, finite.min() - pad, finite.max() + pad)
    lines = {}
    for row, named in enumerate(intervals["named"]):
        colour, label = (BLUE, "cause") if named else (GREY, "not named")
        (lines[label],) = ax.plot(ends[row], [row, row], color=colour, lw=4 if named else 2, ls="-")
        for end, limit, arrow in zip(ends[row], limits[row], "<>", strict=True):
            marker = arrow if np.isinf(limit) else "|" if np.ptp(ends[row]) else "o"
            ax.plot(end, row, marker, color=colour, markersize=6 if marker == "o" else 9)
    ax.axvline(0, color="black", linewidth=0.8)
    label_rows(ax, intervals.index)
    if "cause" in lines:
        ax.legend(lines.values(), lines, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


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

    scores = model.scores(members)
    (root,), (middle,) = scores.root, scores.covariance(True, result.test.dispersion)
    coef, covariance, (residuals,) = scores.coef[0], root @ middle @ root.T, scores.errors
    used = np.flatnonzero(data.columns_of(members))
    errors, step = -ndtri(result.alpha / 2), len(data.y) // MOST_POINTS + 1
    for panel, j in zip(panels, variables, strict=True):
        name, first = data.variables[j], int(np.argmax(data.owner == j))
        own = ~np.append(True, data.columns_of(members & (np.arange(len(members)) != j))[used])
        rows = np.argsort(data.x[:, first])[np.append(np.arange(0, len(data.y), step), -1)]
        # A spline in this variable alone averages its joint terms over the other variables.
        smooth = orthonormal(np.vstack([data.y**0, data.x[:, first], bends(data.x[:, first])]))
        basis = smooth.T[rows] @ (smooth @ data.x[:, used[own[1:]]]) * model.unit
        x, curve = data.original(first)[rows], basis @ coef[own]
        band = errors * np.sqrt(np.vecdot(basis @ covariance[own][:, own], basis).clip(0))
        colour = BLUE if name in result.causes else GREY
        if data.target.family.linear:
            partial_residuals = curve + model.unit * residuals[rows]
            panel.scatter(x, partial_residuals, s=3, color=GREY, alpha=0.3, linewidths=0)
        panel.plot(x, curve, color=colour, linestyle="-")
        # The band flares where rows are few, and must not set the scale.
        reach = np.ptp(curve) / 2 + 3 * np.median(band)
        ends = np.clip([curve - band, curve + band], curve.min() - reach, curve.max() + reach)
        panel.fill_between(x, *ends, color=colour, alpha=0.25, linewidth=0)
        panel.set(xlabel=as_typed(name), title="cause" if name in result.causes else "not named")
    ax.set_ylabel(f"effect on {as_typed(data.target.name)}{scale_of(data)}")
    return ax
