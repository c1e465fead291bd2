"""A predictor as columns of numbers, unless it is only a label for rows or environments."""

import re
from collections.abc import Hashable
from operator import eq

import numpy as np
import pandas as pd
from pandas.api import types

from icplib.data.columns import as_numbers, first, is_numeric
from icplib.errors import DataError

MAX_LEVELS = 200  # two such categoricals nearly fill the widest set that a test can fit
MANY = 10  # whole numbers with fewer values are more likely doses or ratings than serial numbers
NEARLY_ALL = 0.9  # a label gives the environment away even if a few of its units moved
UNITS = "If it marks repeated units or dates, pass it as `cluster` or `time`."
ID_NAME = re.compile(r"(?i:(^|[\W_])id)$|[a-z]I[Dd]$")  # such as "plot_id" or "plotID"
NUMBER_AS_TEXT = re.compile(r"[\s<>+\-−$€£]*[.,]?\d[\d.,'\s]*([eE][+-]?\d+)?[\s%€]*")


def refuse_label(column: pd.Series, environment: pd.Series, named: bool) -> None:
    """Refuse a candidate that numbers the rows, or whose values each lie in one environment.

    Given such a label, any target is invariant. A dose, or a treatment with two values, may
    follow the environments too, but can be a cause; so can numbers that the user has `named`.
    """
    numeric = is_numeric(column)
    values = column.to_numpy(float, na_value=np.nan) if numeric else column
    if numeric and (named or any((np.floor(v) < v).any() for v in (values[:100], values))):
        return
    codes, levels = pd.factorize(values)
    groups, labels = environment.array.factorize()
    known = (codes >= 0) & (groups >= 0)
    codes, groups, count = codes[known], groups[known], len(levels)
    serial = numeric and count >= MANY and np.mean(np.diff(np.sort(levels)) == 1) > 0.5
    unique = serial and count >= len(codes)
    if numeric and count >= 2 * MANY and (unique or ID_NAME.search(str(column.name))):
        fault = "looks like an ID: whole numbers that label the rows"
    elif 1 < count == len(labels) and all(map(eq, map(str, column), map(str, environment))):
        fault = "is a copy of the environment"
    elif (serial and count > len(labels) or not numeric) and 2 < count <= len(codes) / 2:
        home = np.empty(count, int)
        home[codes] = groups
        nested = np.bincount(codes, groups != home[codes]) == 0
        if len(labels) < 2 or min(nested.mean(), nested[codes].mean()) < NEARLY_ALL:
            return
        fault = (
            f"looks like an ID or label: {nested.sum()} of its {count} values occur in one "
            "environment only, so it would stand in for the environments and hide the causes"
        )
    else:
        return
    keep = "name it in `predictors`" if numeric else "give it as numbers"
    advice = f"Drop it or, if it is a real amount, {keep}."
    raise DataError(f"Column {column.name!r} {fault}. {advice} {UNITS * ('ID' in fault)}".strip())


def encode(column: pd.Series) -> dict[Hashable, np.ndarray]:
    """A predictor's columns by name: itself, or a dummy for each level but the first."""
    name = column.name
    if is_numeric(column):
        return {name: as_numbers(column)}
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    if not declared and types.infer_dtype(column) not in {"string", "mixed", "mixed-integer"}:
        raise DataError(
            f"Column {name!r} holds values such as {first(column)!r}, which are neither real "
            "numbers nor categories. Convert it to numbers (for dates, days since the first), "
            f"or leave it out of `predictors`. {UNITS}"
        )
    codes, levels = pd.factorize(column if declared else column.astype(str), sort=True)
    if not declared:
        refuse_numbers_as_text(name, levels[:1000].tolist())
    most = min(MAX_LEVELS, max(len(column) // 2, 2))
    most = most if declared else min(most, max(len(column) // 10, 20))
    if len(levels) > most:
        raise DataError(
            f"Column {name!r} has {len(levels)} different values in {len(column)} rows, so it "
            f"looks like an ID or free text. Drop it, or merge its levels into {most} or fewer. "
            + UNITS
        )
    if len(levels) == 1:
        return {name: codes}
    return {f"{name}[{levels[code]}]": codes == code for code in range(1, len(levels))}


def refuse_numbers_as_text(name: Hashable, levels: list[str]) -> None:
    """Text that is mostly numbers would silently become a categorical."""
    odd = [text for text in levels if not NUMBER_AS_TEXT.fullmatch(text)]
    # A few labels such as "5 mg" or "18-24" are categories; many are measurements or dates.
    led = [text for text in levels if NUMBER_AS_TEXT.match(text)]
    if len(odd) <= len(levels) / 2 or len(led) > max(12, len(levels) / 2):
        example = next((text for text in levels if text not in odd), "") or led[0]
        culprit = f", and {odd[0]!r}, which is not a number" if odd and example not in odd else ""
        dates = " (for dates, days since the first)" * (example in odd)
        other = f". {UNITS}" if dates else ' or, if these are labels, use .astype("category").'
        raise DataError(
            f"Column {name!r} holds numbers{dates and ' or dates'} stored as text, such as "
            f"{example!r}{culprit}. Drop it, convert it to plain numbers{dates}{other}"
        )
