"""The target: which model it follows, and whether its values fit that model."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from icplib.arrays import BoolArray, FloatArray
from icplib.data.columns import as_numbers, first, is_numeric
from icplib.data.dataset import Target
from icplib.data.families import COUNTS, Family, family_of
from icplib.data.predictors import refuse_numbers_as_text
from icplib.errors import DataError

MOST_CATEGORIES = 25  # a rating from 0 to 20 fits; a multinomial fit's time grows as their square
TYPICAL_ROWS = 5  # in the average category of text; with fewer, it is more likely a name or a note
EVENTS = {"yes", "y", "true", "event", "dead", "died", "death", "deceased", "failed"}


def check_target(
    values: pd.Series,
    family: Any = "auto",
    trials: FloatArray | None = None,
    offset: FloatArray | None = None,
    event: pd.Series | None = None,
) -> Target:
    """Choose the family, and turn the target into numbers within its range.

    Examples
    --------
    >>> target = check_target(pd.Series(["no", "yes", "no"], name="cured"))
    >>> target.family.name, target.success, target.values
    ('binomial', 'yes', array([0., 1., 0.]))
    """
    pair = _two_values(values)
    if isinstance(family, str) and family == "auto":
        family = "binomial" if pair or trials is not None else _family_for(values)
        family = family if event is None else "cox"
    model = family_of(family)
    kind = model.name
    if trials is not None and kind != "binomial":
        raise DataError(f"trials= is for the binomial family, not {kind}. For rates, use offset=.")
    if event is not None and kind != "cox":
        raise DataError(f'event= is for the family "cox", not {kind}. Leave out one of them.')
    if offset is not None and not model.glm:
        raise DataError(f"The {kind} family takes no offset=. Name that column in `always`.")
    if kind == "cox" and values.dtype.kind == "m":  # durations, of which only the order matters
        values = values / pd.Timedelta(days=1)

    success, categories, words = None, (), "" if event is None else check_event(event)[1]
    if kind == "binomial" and trials is None and pair:
        success, words = pair[1], f"{values.name} = {pair[1]!r}".removesuffix(".0")
        y = (values == success).to_numpy(float)
    elif kind in ("ordinal", "multinomial"):
        y, categories = _categories(values, kind)
    elif is_numeric(values):
        y = as_numbers(values)
        _check_range(values, y, model, trials)
    else:
        raise DataError(f"The target {values.name!r} {_why_not_numbers(values)}")
    if trials is not None:
        y = y / trials
    if model.linear and offset is not None:
        y = y - offset
    if y.min() == y.max():
        raise DataError(f"The target {values.name!r} is constant, so there is nothing to explain.")
    commonest = int(np.bincount(y.astype(int)).argmax()) if kind == "multinomial" else 0
    return Target(values.name, y, model, success, categories, commonest, words)


def check_event(values: pd.Series) -> tuple[FloatArray, str]:
    """1 for each event and 0 for each censored time; and which value is the event, in words."""
    pair = _two_values(values)
    plain = is_numeric(values) or _ordered(values) or not _not_numbers(values).any()
    named = [value for value in pair if not plain and str(value).casefold() in EVENTS]
    if not pair and not (is_numeric(values) and (values == 1).all()):
        raise DataError(
            f"The event {values.name!r} must have two values, such as 1 for an event and 0 for a "
            f"censored time, but has {values.nunique()}. Give a vector of True and False."
        )
    # Tables differ on whether a 1 in a column called "censor" is an event or a censored time.
    if pair and ("censor" in str(values.name).casefold() if plain else len(named) != 1):
        raise DataError(
            f"Is {pair[0]!r} or {pair[1]!r} the event in {values.name!r}? Give an array that is "
            "True for an event, such as (column == value).to_numpy(), and drop that column."
        )
    value = (named or pair or [1])[-1]
    return (values == value).to_numpy(float), f"{values.name} = {value!r}".removesuffix(".0")


def _ordered(values: pd.Series) -> bool:
    return bool(getattr(values.dtype, "ordered", False))


def _family_for(values: pd.Series) -> str:
    """For a target of more than two values. Text that is mostly numbers is refused later."""
    if values.dtype == "category":
        return "ordinal" if _ordered(values) else "multinomial"
    if pd.api.types.infer_dtype(values) != "string" or _not_numbers(values).mean() < 0.5:
        return "gaussian"
    refuse_numbers_as_text(values.name, values.unique()[:1000].tolist())
    return "multinomial"


def _categories(values: pd.Series, kind: str) -> tuple[FloatArray, tuple]:
    """Each row's number among the categories that occur, and their names."""
    numeric, name = is_numeric(values), values.name
    if kind == "ordinal" and not (numeric or _ordered(values)):
        raise DataError(
            f"The target {name!r} has no order, which the ordinal family needs. Give numbers, or "
            "pandas.Categorical(values, [lowest, ..., highest], ordered=True)."
        )
    declared = numeric or values.dtype == "category"
    codes, names = pd.factorize(values if declared else values.astype(str), sort=True)
    most = min(MOST_CATEGORIES, max(3, len(values) // (2 if declared else TYPICAL_ROWS)))
    if len(names) > most:
        raise DataError(
            f"The target {name!r} has {len(names):,} different values in {len(values):,} rows, so "
            f"it looks like an ID, free text or a measurement. The {kind} family takes at most "
            f"{most} categories here: merge the rare ones, or give numbers and another family."
        )
    return codes.astype(float), tuple(names.tolist())


def _not_numbers(values: pd.Series) -> BoolArray:
    return pd.to_numeric(values.astype(str), errors="coerce").isna().to_numpy()


def _two_values(values: pd.Series) -> list[Hashable]:
    """The two values of a two-valued target, the event last; otherwise nothing."""
    if len(set(values.array[:20].tolist())) > 2 or len(pair := values.drop_duplicates()) != 2:
        return []
    if is_numeric(pair) or _ordered(pair):
        return pair.sort_values().tolist()
    return sorted(pair.tolist(), key=lambda value: (str(value).casefold(), str(value)))


def _why_not_numbers(values: pd.Series) -> str:
    """The end of the message about a target of text or categories."""
    if (count := values.nunique()) == 1:
        return "is constant, so there is nothing to explain."
    if values.dtype.kind in "mM":
        return "holds dates or durations. Give a number, such as (end - start).dt.days."
    if (text := _not_numbers(values)).mean() < 0.5:
        example = f" ({_example(values[text])} is not a number)" if text.any() else ""
        return (
            f"holds numbers stored as text or categories{example}. "
            "Correct those values, or store the column as numbers."
        )
    return (
        f"has {count} values that are not numbers, such as {_example(values[text])}. "
        'Give numbers or, if these are categories, use family="multinomial" or "ordinal".'
    )


def _check_range(
    values: pd.Series, y: FloatArray, family: Family, trials: FloatArray | None
) -> None:
    """Refuse values that the family cannot produce."""
    kind = family.name
    power = getattr(family.source, "var_power", 0)  # of a Tweedie family

    def refuse(bad: BoolArray, needs: str, shown: pd.Series = values) -> None:
        if bad.any():
            raise DataError(
                f"For the target {values.name!r}, the {kind} family needs {needs}, but found "
                f"{_example(shown[bad])} ({bad.sum()} such rows). Correct them, or change family."
            )

    if trials is not None:
        shown = pd.Series(trials, values.index)
        refuse((trials < 1) | (trials % 1 != 0), "whole numbers of trials, 1 or more", shown)
        refuse((y < 0) | (y > trials) | (y % 1 != 0), "counts of successes from 0 to trials")
    elif kind == "binomial" and y.min() < y.max():
        refuse((y != 0) & (y != 1), "two values (or counts of successes, with trials=)")
    elif kind in COUNTS:
        refuse((y < 0) | (y % 1 != 0), "counts 0, 1, 2, ... (for rates, with offset=)")
    elif kind in ("gamma", "inverse_gaussian") or power >= 2:
        refuse(y <= 0, "positive values")
    elif power or kind == "cox":
        refuse(y < 0, f"{'values' if power else 'times'} of 0 or more")


def _example(values: pd.Series) -> str:
    return f"{first(values)!r} in row {first(values.index)!r}"
