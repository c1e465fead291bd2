"""A diagnosis in words and a table."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from icplib.diagnosis import Diagnosis
from icplib.diagnosis.comparison import KINDS
from icplib.display.report import Markup, Report, braces, listing, pvalue_text, scale_of, shape_of
from icplib.display.summary import barely_passes, competing_sets
from icplib.invariance import TOLERANT

EXACT = 1e-6  # of the target's standard deviation: no measurement is so good
SMALL = 0.1  # of the empty set's misfit; a set that leaves less has explained nearly all of it


def explain(diagnosis: Diagnosis) -> Report:
    """Which set was examined, what differs, the table with its notes, and what to try next."""
    words = [*_opening(diagnosis)], [*_findings(diagnosis)]
    return Report(*words, *_table(diagnosis), ["What to try next.", *_advice(diagnosis)])


def _opening(diagnosis: Diagnosis) -> Iterator[str]:
    result, members = diagnosis.result, braces(diagnosis.predictors)
    which = f"The set {members}" if diagnosis.chosen else f"The best-fitting set found, {members},"
    outcome = "accepted" if diagnosis.pvalue > result.alpha else "rejected"
    yield f"{which} is {outcome} (p-value {pvalue_text(diagnosis.pvalue)})."
    yield from barely_passes(diagnosis.pvalue, result.alpha)
    if result.verdict == "ambiguous":
        yield from competing_sets(result)
    if len(diagnosis.data.y) + len(diagnosis.gross) < len(result.data.y):
        yield f"The comparisons use a random sample of {len(diagnosis.data.y):,} rows."


def _findings(diagnosis: Diagnosis) -> Iterator[str]:
    index, found, bent = diagnosis.table.index, diagnosis.comparison, diagnosis.given.bends
    if diagnosis.gross:
        yield f"Most of the noise lies in {len(diagnosis.gross):,} of the rows, set aside here."
    if diagnosis.bends:
        has = "has only in part" if bent else "lacks"
        yield f"The mean shows {shape_of(diagnosis.bends)}, which the model {has}."
    elif bent and not diagnosis.data.splines:
        yield f"The model has {shape_of(bent.values())}, and the mean shows nothing further."
    elif diagnosis.data.is_numeric.any() and found.noise.any():
        yield f"The mean shows no {'further' if bent else 'clear'} curve or interaction."
    for kind, differs in zip(KINDS, found.differs, strict=True):
        if differs.any():
            which = "environments" if differs.sum() > 1 else "environment"
            yield f"The {kind} differs in {which} {listing(index[differs])}."
    if not found.differs.any():
        yield "No single environment clearly disagrees with the rest."
    elif found.reference.sum() == 1:
        yield f"There is no majority to trust, so {index[found.reference][0]} is the baseline."
    if diagnosis.noise:
        yield f"Within environments, the noise shows {diagnosis.noise}."


def _table(diagnosis: Diagnosis) -> tuple[pd.DataFrame, list[str]]:
    table = diagnosis.table.iloc[diagnosis.shown].rename(index=str).rename_axis(None)
    shown, tried = table[["rows"]].copy(), table["answer_without"] != ""
    for kind, layout in zip(KINDS, ("{:+.3g}", "{}", "×{:.2f}"), strict=True):
        starred = table["differs"].str.contains(kind)
        # The column whose slope differs most means nothing unless it does differ.
        if (known := starred if kind == "slope" else table[kind].notna()).any():
            cells = table[kind].map(layout.format) + starred.map({True: "*", False: " "})
            shown[kind] = cells.where(known, "")
    notes = [f"A star marks a difference at alpha {diagnosis.result.alpha:g}, given the set."]
    if not (target := diagnosis.comparison.model.data.target).family.linear:
        which = ", the category that differs most" * bool(target.compared)
        notes.append(f"Levels and slopes are those of {scale_of(target)}{which}.")
    if len(table) < len(diagnosis.table):
        notes.append(f"These are the {len(table)} most suspect environments.")
    if tried.any():
        shown["answer without it"] = table["answer_without"]
        notes.append("The last column is exploratory: a choice made from it has no guarantee.")
    if len(table) > 2 and not tried.all():
        notes.append(Markup("To leave out more environments, raise the `budget` of diagnose()."))
    return shown, notes


def _advice(diagnosis: Diagnosis) -> Iterator[str]:
    result, options, data = diagnosis.result, diagnosis.result.options, diagnosis.data
    accepted, differs = diagnosis.pvalue > result.alpha, diagnosis.comparison.differs.any()
    joint = any(len(sources) > 1 for sources in diagnosis.bends)
    if diagnosis.gross:
        yield Markup(f"Look for misprints, starting with `data.iloc[{diagnosis.gross[:10]}]`.")
    steps = [*result.test.advice(diagnosis.noise, accepted and differs)]
    if diagnosis.bends and not options.adaptive:
        additive = options.test != "auto" and not joint  # splines serve any test, but only add up
        choice = 'basis="spline"' if additive else 'test="auto", basis="auto"'
        steps.append(Markup(f"Let the effects bend, with `{choice}`."))
    yield from steps
    positive = data.target.family.linear and data.y.min() > 0
    if joint and positive and not (result.causes or result.data.bends):
        yield Markup("If the effects multiply, take `np.log` of the target and its factors.")
    if diagnosis.chosen and result.verdict != "rejected":
        yield "Other sets may fit better: call diagnose() with no arguments to see the best."
    elif np.abs(diagnosis.comparison.scores.errors).max() < EXACT and data.target.family.linear:
        yield "The fit is exact. Leave out any predictor that is a part or a copy of the target."
    elif result.verdict == "undecided":
        yield Markup(f"{options.narrower()}; or raise `budget`.")
    elif not accepted or any(barely_passes(diagnosis.pvalue, result.alpha)):
        yield from _remedies(diagnosis) if differs or not steps else ()
    else:
        yield "To name more causes, add rows, or environments that move the candidates differently."


def _remedies(diagnosis: Diagnosis) -> Iterator[str]:
    """For a model that fails: a tolerance, or else knowledge of the subject."""
    found, result, data = diagnosis.comparison, diagnosis.result, diagnosis.data
    target, differing = data.target.name, diagnosis.table.index[found.differs.any(axis=0)]
    sets = np.array([data.everything, ~data.everything])
    pooled, own = (found.model.fit(sets, part).deviance.sum(axis=0) for part in ("pooled", "own"))
    left, whole = pooled - own
    open_to_it = result.options.test in TOLERANT and not result.options.tolerance
    if result.verdict == "rejected" and open_to_it and left < SMALL * whole:
        yield f"This set explains {1 - left / whole:.1%} of how the environments differ."
        yield Markup('To allow for the rest by a rule fixed in advance, use `tolerance="auto"`.')
    elif 0 < 2 * len(differing) <= found.reference.sum():
        yield f"Find out whether something acted on {target} directly in {listing(differing)}."
        yield "If so, leave those rows out, or add it as a predictor."
    else:
        yield f"Look for a missing cause of {target} that differs between environments."
        tilted = found.differs[1].any()  # as a confounder's bias would leave it
        if tilted and data.target.family.linear and result.options.test != "hidden":
            yield Markup('If it may drive the other causes too, try `test="hidden"`.')
