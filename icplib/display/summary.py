"""The answer in words and a table. It does only the work that takes a moment."""

from collections.abc import Hashable, Iterator
from functools import partial
from itertools import combinations, compress
from math import ceil, comb, floor

import numpy as np
import pandas as pd

from icplib.arrays import BoolArray, FloatArray, Sets
from icplib.data.dataset import ALWAYS
from icplib.display.ranges import alpha_range, assumption, leads, tolerance_range
from icplib.display.report import (
    Markup,
    Report,
    braces,
    if_quick,
    listing,
    pvalue_text,
    rounded,
    shape_of,
)
from icplib.models.tails import SMALLEST
from icplib.results.confidence import union_of_intervals
from icplib.results.guards import share_within
from icplib.results.result import Result

MOST_LINES = 40  # of a table or a plot: about one page
MOST_NAMED = 4  # sets in one sentence: more would run to several lines
MOST_TRIED = 2_000_000  # groups times sets: a few milliseconds, which a summary can spare
BARELY = 3  # times alpha; the true causes' p-value is so close in only one sample in ten


def summarise(result: Result) -> Report:
    """What the verdict means, where it holds, each variable's row, and what was run."""
    loss = [result.source.loss] if result.source.loss else []
    if result.smallest is None or result.verdict == "uninformative":  # a table would add nothing
        hints = leads(result) if result.verdict == "rejected" else ()
        setting = [*tolerance_range(result), *_setting(result)]
        return Report(*loss, [*_meaning(result)], *hints, setting)
    # Each variable's p-value if that is quick, and otherwise the largest seen.
    search, exact = result.search, result.search.settled.copy()
    unseen = min(SMALLEST / 2, result.alpha)  # all p-values below it print alike
    if result.verdict != "undecided":
        for wanted, share in (search.proven, 1), (~search.nothing, 1 / 3):  # few read the rest
            question = partial(search.variable_pvalues, wanted, least=unseen)
            exact |= wanted & (if_quick(question, share) is not None)
    pvalues = search.best_without
    meaning = [*_meaning(result), *_suspects(result), *_fit(result, exact.all())]
    ranges = [*alpha_range(result, pvalues, exact), *tolerance_range(result)]
    return Report(*loss, meaning, *_table(result, pvalues, exact), [*ranges, *_setting(result)])


def barely_passes(pvalue: float, alpha: float) -> Iterator[str]:
    """A warning, if the best set is accepted but only just."""
    if alpha < pvalue < BARELY * alpha < 1:
        yield "That is close to rejecting the model, and sets that barely pass can mislead."


def competing_sets(result: Result) -> Iterator[str]:
    """Why an answer is ambiguous: the minimal accepted sets, and what they show together."""
    minimal = if_quick(result.search.minimal_sets)
    if minimal is None:
        yield Markup("The competing sets take more than a moment to list: see `minimal_sets`.")
        return
    pvalues = result.search.pvalues_of(minimal)
    sets = listing(
        f"{braces(result.data.names(minimal[i]))} (p-value {pvalue_text(pvalues[i])})"
        for i in np.argsort(-pvalues, kind="stable")[:MOST_NAMED]
    )
    which = "The" if len(minimal) <= MOST_NAMED else f"The best of the {len(minimal):,}"
    which += " competing minimal sets are" if len(minimal) > 1 else " one minimal accepted set is"
    yield f"{which} {sets}."
    if not (result.intersection or result.screened_out) and len(groups := smallest_groups(minimal)):
        which = listing(braces(result.data.names(group)) for group in groups[:MOST_NAMED])
        which = which if len(groups) == 1 else f"each of {which}"
        yield f"With the same confidence, there is at least one cause in {which}."


def smallest_groups(minimal: Sets) -> Sets:
    """The groups of least size that meet every one of the sets; none, if that is slow to find."""
    used = np.flatnonzero(minimal.any(axis=0))
    for size in range(1, len(used) + 1):
        if comb(len(used), size) * (len(minimal) + 10) > MOST_TRIED:
            break
        groups = np.array(list(combinations(used, size)))
        groups = groups[minimal[:, groups].any(axis=2).all(axis=0)]
        if len(groups):
            return (groups[..., None] == np.arange(minimal.shape[1])).any(axis=1)
    return minimal[:0]


def _meaning(result: Result) -> Iterator[str]:
    target = result.data.target.name
    match result.verdict:
        case "found":
            yield f"Found: {_claim(result)}"
            yield "Other variables may be causes too; these data cannot tell."
        case "uninformative":
            highest = rounded(result.search.pvalues_of(result.search.nothing[None]).item(), floor)
            yield f"Uninformative: the empty set is accepted, at every alpha up to {highest}."
            if result.data.rows.guessed:
                yield f"Neighbouring rows are so alike that any difference in {target} between"
                yield "the environments could be chance."
            else:
                much = "by more than the tolerance" if result.tolerance else "detectably"
                yield f"{target} does not differ {much} between the environments, so they cannot"
                yield "show what causes it."
        case "ambiguous":
            why = "none that they all share passes the checks for a cause"
            why = why if result.intersection else "no variable is in all of them"
            yield f"Ambiguous: some sets are accepted, but {why}."
            yield from competing_sets(result)
        case "rejected":
            best = if_quick(result.search.largest_pvalue)
            holds = "" if best is None else f"Even the best set has a p-value below {SMALLEST}. "
            if best is not None and best >= SMALLEST:
                holds = f"This holds for every alpha from {rounded(best, ceil)} up. "
            yield (
                f"Rejected: no set makes {target} invariant, so the model does not fit and no "
                f"cause can be named. {holds}The environments may act on {target} directly, a "
                "cause may be missing, or the model too plain: diagnose() shows what differs."
            )
        case "undecided":
            yield "Undecided: the work budget ran out."
            if result.smallest is None:
                yield "No set has been accepted yet, so nothing is proven."
            elif result.causes:
                yield f"Proven so far: {_claim(result)}"
            else:
                yield "No cause is proven so far."
            yield f"Still open: {listing(result.undecided)}."
            yield Markup(f"{result.options.narrower()}; or raise `budget`.")


def _claim(result: Result) -> str:
    verb = "is a direct cause" if len(result.causes) == 1 else "are direct causes"
    target, confidence = result.data.target.name, f"{100 - 100 * result.alpha:g}% confidence"
    conditions = ["the model is right", f"no environment acts on {target} directly"]
    conditions = [assumption(result)] if result.relaxed else conditions
    conditions += ["the screen lost no cause"] * bool(result.screened_out)
    claim = f"{listing(result.causes)} {verb} of {target}"
    return f"{claim}, with {confidence}, provided that {listing(conditions)}."


def _failed(result: Result) -> tuple[list[Hashable], list[Hashable]]:
    """Who failed the effect step, and who passed that but failed the reverse check."""
    idle = list(compress(result.intersection, result.effect_pvalues > result.alpha))
    return idle, [name for name in result.intersection if name not in (*idle, *result.causes)]


def _suspects(result: Result) -> Iterator[str]:
    data, model = result.data, result.test.model
    if names := [
        name for name in result.causes if not share_within(model, data.variables.index(name))
    ]:
        yield (
            f"The environment fixes {listing(names)}, so the data would look the same if the "
            "real cause were something else that the environment fixes."
        )
    if names := _failed(result)[1]:
        verb, each = ("is", "it") if len(names) == 1 else ("are", "each")
        target = data.target.name
        yield (
            f"{listing(names)} {verb} needed in every accepted set, but {each} may be an effect "
            f"of {target}: given {target}, its law does not differ detectably by environment."
        )


def _fit(result: Result, exact: np.bool_) -> Iterator[str]:
    if result.verdict in ("found", "ambiguous") and not result.relaxed:
        largest = if_quick(result.search.largest_pvalue) if exact else None
        value = (
            pvalue_text(largest) if largest else f"at least {rounded(result.search.best, floor)}"
        )
        yield f"The best set has a p-value of {value}."
        yield from barely_passes(result.search.best, result.alpha)


def _rows(
    result: Result, pvalues: FloatArray, exact: BoolArray, intervals: pd.DataFrame | None
) -> dict[Hashable, list[str]]:
    """By label, the table's three cells: a mark, a p-value and an interval."""
    data, rows = result.data, {}
    marks = dict.fromkeys(result.intersection, "no effect shown")
    marks |= dict.fromkeys(_failed(result)[1], "may be an effect")
    marks |= dict.fromkeys(result.causes, "cause") | dict.fromkeys(result.undecided, "open")
    for j, name in enumerate(data.variables):
        if name in result.undecided:
            pvalue = ""
        elif exact[j]:
            pvalue = pvalue_text(pvalues[j])
        elif result.search.proven[j]:
            pvalue = f"≤ {result.alpha:g}"
        else:
            pvalue = f"≥ {rounded(pvalues[j], floor)}"
        limits = {}
        # A spline's coefficients mean little one by one, so they get no rows.
        if intervals is not None and j not in data.owner[data.is_bend & data.reported]:
            for k in np.flatnonzero(data.owner[data.effects] == j):
                limit = "[{:.3g}, {:.3g}]".format(*intervals.iloc[k])
                limits[intervals.index[k]] = limit.replace("[0, 0]", "in no accepted set")
        if len(alike := set(limits.values())) == 1 < len(limits):
            limits = {name: alike.pop()}
        # A category of two levels needs one row, named for the level that has the effect.
        label, limit = limits.popitem() if len(limits) == 1 else (name, "")
        rows[label] = [marks.get(name, ""), pvalue, limit]
        rows |= {level: ["", "", limit] for level, limit in limits.items()}
    return rows


def _table(result: Result, pvalues: FloatArray, exact: BoolArray) -> list[str | pd.DataFrame]:
    intervals = if_quick(partial(union_of_intervals, result, "rectangle"))
    rows, level = _rows(result, pvalues, exact, intervals), f"{100 * result.coverage:g}% interval"
    table = pd.DataFrame(rows.values(), map(str, rows), ["", "p-value", level])

    notes = []
    if len(table) > MOST_LINES:
        shown = (table[""] != "") | (np.arange(len(table)) < MOST_LINES / 2)
        notes.append(f"{(~shown).sum()} more rows are not shown.")
        table = table[shown]
    if intervals is None:
        table = table.drop(columns=level)
        notes.append("The intervals would take more than a moment: call confint().")
    else:
        notes += result.test.region_remarks(intervals.to_numpy())
        if direction := (target := result.data.target).family.kind.direction:
            first, *_, last = target.categories or (None, None)
            notes.append(
                f"Effects are {direction}.".format(name=target.name, first=first, last=last)
            )
    if result.smallest is not None and len(result.test.curves(result.smallest)):
        slopes = "An interval is for an effect's average slope; " * (not result.data.splines)
        notes.append(f"{slopes}plot() shows the fitted curves.")
    table = table.loc[:, (table != "").any() | (table.columns != level)]
    if removed := _failed(result)[0]:
        notes.append(
            f"In every accepted set but not named: {listing(removed)}. With an intercept for each "
            "environment no effect is left, so such a variable may only absorb differences "
            "between them."
        )
    return [table, *notes] if len(table) else []  # a screen may have kept nothing


def _setting(result: Result) -> Iterator[str]:
    data, search = result.data, result.search
    yield f'Test "{result.test.name}" at alpha {result.alpha:g}, on a {data.describe()}.'
    yield f"The data are {len(data.y):,} rows in {len(data.sizes):,} environments."
    if data.dropped:
        yield f"Rows dropped for missing values: {data.dropped:,}."
    if covariates := list(compress(data.columns, (data.owner == ALWAYS) & ~data.is_bend)):
        yield f"In every set: {listing(covariates)}."
    if data.splines:
        yield "Numeric predictors enter as cubic splines."
    elif data.bends:
        yield f"Straight lines did not fit, so the model has {shape_of(data.bends.values())}."
    yield from result.test.remarks(result.verdict == "rejected")
    if data.adapted:
        yield "The data chose this model, and at another alpha or tolerance they may not."
    if result.screened_out:
        yield (
            f'The screen "{result.options.screen}" left {len(data.variables)} of '
            f"{len(result.source.variables):,} variables to search, and the rest were tried "
            "only in local moves. The guarantee needs it to have kept every cause."
        )
    if search.max_size < len(data.variables):
        yield (
            f"Only sets of at most {search.max_size} were tested, so the guarantee needs "
            f"{data.target.name} to have no more causes than that."
        )
