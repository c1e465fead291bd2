"""Over which levels and tolerances the answer stays the same, and what lies just beyond."""

from collections.abc import Iterator
from functools import partial
from math import ceil, floor

import numpy as np
import pandas as pd

from icplib.arrays import BoolArray, FloatArray
from icplib.display.report import Markup, if_quick, listing, rounded
from icplib.invariance import TOLERANT
from icplib.results.pipeline import by_rule
from icplib.results.result import Result
from icplib.results.tolerances import DECADES, HALVINGS, MULTIPLE, tolerance_ranges

NARROW = 2  # a range of tolerances whose ends are closer than this factor may be sampling noise


def alpha_range(result: Result, pvalues: FloatArray, exact: BoolArray) -> Iterator[str]:
    """The levels at which the intersection, the smallest set and the guards all stay put."""
    smallest, search, alpha = result.smallest, result.search, result.alpha
    if result.verdict == "undecided" or smallest is None or result.relaxed:
        return
    lows = list(np.where(exact, pvalues, alpha)[search.proven])
    highs = list(pvalues[~search.proven])
    if result.intersection:
        highs.append(search.pvalues_of(smallest[None]).item())
    if (smallest != search.proven).any():
        size = int(smallest.sum()) - 1 if result.intersection else 0
        smaller = if_quick(lambda limit: search.largest_pvalue(limit, size))
        lows.append(alpha if smaller is None else smaller)
    for effect in pd.concat([result.effect_pvalues, result.reverse_pvalues]).dropna():
        (lows if effect <= alpha else highs).append(effect)
    # Within a tenth of alpha, rounding to two figures could carry an end past it.
    low = rounded(max(lows), ceil) if max(lows) < alpha / 1.1 else f"{alpha:g}"
    high = rounded(min(highs), floor) if min(highs) > alpha * 1.1 else f"{alpha:g}"
    if low != high:
        yield f"The answer is the same for every alpha from {low} to {high}."
    elif exact.all():
        yield "The answer changes if alpha moves a little either way."


def tolerance_range(result: Result) -> Iterator[str]:
    """What the guarantee assumes of the tolerance, and the tolerances that give the same answer."""
    if result.relaxed and result.tolerance:
        size = f"{result.tolerance:.2g}: {MULTIPLE} times the least that accepts one"
        yield f"No set is exactly invariant, so the tolerance is {size}."
    elif result.relaxed:
        yield "No set is exactly invariant, so only the means are compared."
    elif result.options.tolerance == "auto":
        yield "No tolerance was needed."
    elif result.tolerance and result.verdict != "undecided":
        yield f"The guarantee needs the causes to be within the tolerance, {result.tolerance:g}."
        if (ranges := _ranges(result)) is None:
            yield "plot_tolerance() shows the answer at other tolerances."
        elif result.verdict == "rejected":
            yield f"No set is accepted until the tolerance is {rounded(ranges.lower.max(), ceil)}."
        else:
            yield from _same_intersection(result, ranges)


def _same_intersection(result: Result, ranges: pd.DataFrame) -> Iterator[str]:
    leaves, proven = ranges["upper"].to_numpy(), result.search.proven
    low, high = leaves[~proven].max(initial=ranges["lower"].max()), leaves[proven].min(initial=1)
    high /= 10 ** (DECADES / 2**HALVINGS)  # the bisection stops up to one step late
    first = min(float(rounded(low, ceil)) if low else 0, result.tolerance)
    last = max(float(rounded(high, floor)), result.tolerance)
    yield f"The intersection is the same for every tolerance from {first:g} to {last:g}."
    if result.causes and high < NARROW * low:
        yield "That range is narrow, and a tolerance at which sets barely pass can invent causes."


def leads(rejected: Result) -> Iterator[Markup | list[str]]:
    """What ``tolerance="auto"`` would name, and how much the misfit grows without each."""
    if rejected.options.tolerance or rejected.options.test not in TOLERANT:
        return
    if (near := if_quick(partial(by_rule, rejected))) is None or near.undecided:
        yield Markup('For leads, run again with `tolerance="auto"`.')
    elif not near.causes:
        yield Markup('There are no leads: `tolerance="auto"` would name nothing either.')
    else:
        yield [
            f"Leads, not findings: {listing(near.causes)}.",
            Markup('`tolerance="auto"` would name the same, on the assumption that'),
            f"{assumption(near)}.",
            *_growth(near, _ranges(rejected)),
        ]


def assumption(result: Result) -> str:
    """What the guarantee needs, once ``tolerance="auto"`` has had to allow for misfit."""
    if result.tolerance:
        return f"the true causes' misfit is at most {MULTIPLE} times the best set's"
    return f"the regression of {result.data.target.name} on its causes is the same everywhere"


def _growth(near: Result, ranges: pd.DataFrame | None) -> Iterator[str]:
    if ranges is not None:
        names, total = near.causes, "variance" if near.data.target.family.linear else "deviance"
        least, without = ranges["lower"].max(), ranges["upper"].to_dict()
        sizes = [f"{100 * without[name]:.2g}% without {name}" for name in names]
        if least:
            ratios = (float(f"{without[name] / least:.2g}") for name in names)
            sizes = [f"{s} ({r:,g} times as much)" for s, r in zip(sizes, ratios, strict=True)]
        best = f"is {100 * least:.2g}% of the {total}" if least else "is too small to detect"
        yield f"The least misfit of any set {best}. It rises to {listing(sizes)}."


def _ranges(result: Result) -> pd.DataFrame | None:
    return if_quick(partial(tolerance_ranges, result.tolerance_search, result.data.variables))
