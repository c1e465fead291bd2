"""One column of the user's table, checked and turned into numbers."""

import re
from decimal import Decimal
from numbers import Real
from unicodedata import normalize

import numpy as np
import pandas as pd
from pandas.api import types

from icplib.errors import DataError

NUMBERS = {"floating", "integer", "mixed-integer-float", "decimal", "boolean"}
SUMMARY = re.compile(
    r"(?P<total>.*\b(sub)?total)s?:?|(sum|mean|average|avg|median|sd|std|stdev|min|max):?", re.I
)


def tidy(column: pd.Series) -> pd.Series:
    """The same values in a common storage. Padding is stripped, and blanks are missing."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return column if dtype.isnative else column.astype(dtype.newbyteorder())
    if dtype.kind == "f":  # nullable floats can hold a NaN that pandas does not count as missing
        return pd.Series(column.to_numpy(float, na_value=np.nan), column.index, name=column.name)
    if dtype.kind in "iubmM":
        return column
    try:
        values = [value for value in column.unique() if value is not pd.NA and value is not None]
    except (TypeError, NotImplementedError):
        raise DataError(
            f"Column {column.name!r} holds values such as {first(column)!r}. Give each row a "
            "single number or label."
        ) from None
    texts = [value for value in values if isinstance(value, str)]
    clean = {text: normalize("NFC", text.strip()) or None for text in texts}
    declared = str(dtype).startswith(("category", "dictionary"))  # the second is Arrow's
    if any(text != cleaned for text, cleaned in clean.items()):
        column = column.astype(object).map(lambda value: clean.get(value, value))
    if declared:
        return column if column.dtype == "category" else column.astype(object).astype("category")
    if all(isinstance(value, Real | Decimal | np.bool_) for value in values):
        column = column.astype(object).where(column.notna(), np.nan).infer_objects()
        return column.astype(float) if column.dtype == object else column
    return column


def check_column(column: pd.Series) -> None:
    """Refuse an empty column, and labels that would form false groups: "Clay", "clay", "Total"."""
    if column.array.isna().all():
        raise DataError(f"Column {column.name!r} is empty. Drop it.")
    if column.dtype.kind != "O" or column.dtype == "category":
        return
    counts = column.value_counts()
    seen: dict[str, object] = {}
    summaries = counts.size < len(column) / 2  # among one-row labels, "MAX" may well be a gene
    for label, count in counts.items():
        key = "".join(normalize("NFKC", str(label)).casefold().split()).rstrip(".\0")
        usual = seen.setdefault(key, label)
        word = SUMMARY.fullmatch(str(label)) if summaries else None
        if usual != label:
            advice = f"If that means {usual!r}, spell each label one way"
        elif word and count <= (counts.size if word["total"] else 1):  # a total for each group
            advice = "If such a row is a summary, delete it"
        else:
            continue
        where = count_rows(column, column.isin([label]).to_numpy(), repr(label))
        raise DataError(f'{where} {advice}; if not, use .astype("category").')


def first(values: pd.Series | pd.Index | np.ndarray) -> object:
    """The first value as Python would write it, for a message."""
    return values.take([0]).tolist()[0]


def is_numeric(column: pd.Series) -> bool:
    """Whether the values are real numbers or booleans, however they are stored."""
    return types.infer_dtype(column) in NUMBERS


def count_rows(column: pd.Series, faulty: np.ndarray, kind: str) -> str:
    """The start of a message about some of a column's values."""
    count = int(faulty.sum())
    values = "value" if count == 1 else "values"
    where = f"{'in' if count == 1 else 'first in'} row {first(column.index[faulty])}"
    return f"Column {column.name!r} has {count} {kind} {values} ({where})."


def as_numbers(column: pd.Series) -> np.ndarray:
    """A column that has to be numeric, as finite floats."""
    if not is_numeric(column):
        raise DataError(f"Column {column.name!r} must hold numbers, not {first(column)!r}.")
    values = column.to_numpy(float)
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(values.sum()):
            return values
    if np.isinf(values).any():
        raise DataError(f"{count_rows(column, np.isinf(values), 'infinite')} Correct or drop them.")
    raise DataError(f"Column {column.name!r} is too large to add up. Use a larger unit.")
