"""The user's table becomes checked data here, and nothing is checked again."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable, is_list_like

from icplib.arrays import BoolArray, IntArray
from icplib.data.columns import as_numbers, check_column, count_rows, first, is_numeric, tidy
from icplib.data.dataset import ALWAYS, Dataset, Target, standardise
from icplib.data.predictors import MAX_LEVELS, encode, refuse_label
from icplib.data.rows import Rows
from icplib.data.target import check_event, check_target
from icplib.errors import DataError, checks_spelling, unknown
from icplib.limits import MOST_ENVIRONMENTS, check_cells

Table: TypeAlias = pd.DataFrame | np.ndarray
Column = Any  # a column's name, or a vector with one value for each row
Names = Hashable | Iterable[Hashable]
EACH = object()  # in place of a target: each variable will be one in turn
SHARED = ("cluster", "time")  # roles whose column may also be named in another
MUCH = 0.2  # of the rows; a greater loss may well change whom the table describes


@checks_spelling()
def check_data(
    data: Table,
    target: Column,
    environment: Column,
    *,
    predictors: Names | None = None,
    always: Names = (),
    family: Any = "auto",
    trials: Column = None,
    offset: Column = None,
    event: Column = None,
    cluster: Column = None,
    time: Column = None,
    independent: bool = False,
    missing: str = "raise",
) -> Dataset:
    """Check the arguments of `icp` that describe the data, and sort the rows by environment."""
    if missing not in ("raise", "drop"):
        raise unknown("choice for `missing` called", missing, ("raise", "drop"))
    frame = as_frame(data)
    given = {"target": target, "environment": environment, "trials": trials, "offset": offset}
    if independent and (cluster is not None or time is not None):
        raise DataError("independent=True contradicts `cluster` and `time`. Leave one out.")
    given |= {"event": event, "cluster": cluster, "time": time}
    if target is EACH:
        del given["target"]
    indexes = [value.index for value in given.values() if isinstance(value, pd.Series)]
    if isinstance(data, np.ndarray) and indexes and len(indexes[0]) == len(frame):
        frame.index = indexes[0]  # an array's rows have no labels of their own
    roles, taken = _find_roles(frame, given)
    sole = {name: role for name, role in taken.items() if role.removeprefix("the ") not in SHARED}
    fixed = select(frame, () if always is None else always, sole)
    sole |= dict.fromkeys(fixed, "a covariate in `always`")
    rest = [name for name in frame.columns if name not in taken and name not in sole]
    candidates = rest if predictors is None else select(frame, predictors, sole)
    names = fixed + candidates

    faults: list[str] = []  # all are reported at once
    used, cells = list(roles.values()), 0
    for column in used:
        with _noting(faults):
            check_column(column)
    for name in names:
        with _noting(faults):
            check_column(column := tidy(frame[name]))
            if name not in fixed:
                refuse_label(column, roles["environment"], named=predictors is not None)
            used.append(column)
            if not is_numeric(column) and (levels := column.nunique()) <= MAX_LEVELS:
                cells += (levels - 1) * len(column)
        what = f"The dummies of the categoricals up to {name!r}"
        check_cells(cells, what, "Merge levels, or name fewer `predictors`.")
    gaps, loss = _missing_rows(used, roles["environment"], missing, faults)
    used = [column[~gaps] for column in used] if gaps.any() else used
    roles, encoded = dict(zip(roles, used, strict=False)), []
    with _noting(faults):
        order, codes, labels = _group(roles["environment"])
    with _noting(faults):
        extras: dict = {r: as_numbers(roles[r]) for r in ("trials", "offset") if r in roles}
        checked = Target(None, np.zeros(len(used[0])))
        if target is not EACH:
            checked = check_target(roles["target"], family, **extras, event=roles.get("event"))
        if event is not None:
            extras["event"] = check_event(roles["event"])[0]
    with _noting(faults):
        ranks = {role: _ranks(roles[role], role) for role in SHARED if role in roles}
    for column in used[len(roles) :]:
        with _noting(faults):
            encoded.append(encode(column))
            if np.array_equal(encoded[-1].get(column.name, ()), roles.get("target", [None])):
                raise DataError(f"Column {column.name!r} is a copy of the target. Leave it out.")
    columns, widths = [name for part in encoded for name in part], list(map(len, encoded))
    if repeated := [name for name, count in Counter(columns).items() if count > 1]:
        faults.append(f"{repeated[0]!r} names both a column and a category's level. Rename one.")
    if faults:
        raise DataError("\n".join([_some(faults, 12, "\n"), loss]).strip())

    x = np.empty((len(columns), len(order)))
    for j, values in enumerate(values for part in encoded for values in part.values()):
        np.asarray(values, float).take(order, out=x[j], mode="clip")  # this mode needs no buffer
    if checked.family.linear:
        extras.pop("offset", None)  # it has been taken off the target
    vectors: dict = {role: values[order] for role, values in [*extras.items(), *ranks.items()]}
    center, scale = standardise(x)
    return Dataset(
        x=x.T,
        target=replace(checked, values=checked.values[order]),
        rows=Rows(np.flatnonzero(~gaps)[order], codes[order], **vectors),
        environments=labels,
        variables=tuple(candidates),
        owner=np.maximum(np.arange(len(names)) - len(fixed), ALWAYS).repeat(widths),
        columns=tuple(columns),
        center=center,
        scale=scale,
        dropped=int(np.count_nonzero(gaps)),
        loss=loss,
        independent=bool(independent),
    )


def as_frame(data: Table) -> pd.DataFrame:
    """The table as a DataFrame whose columns can be told apart."""
    if hasattr(data, "to_pandas"):  # polars and Arrow
        data = data.to_pandas()
    if not isinstance(data, pd.DataFrame):
        if not (isinstance(data, np.ndarray) and data.ndim == 2):
            raise DataError(
                f"`data` must be a DataFrame or a 2-D array, not this {type(data).__name__}. "
                "Convert it with pandas.DataFrame, or read a file with icplib.read_table."
            )
        data = pd.DataFrame(data, copy=False)
    if isinstance(data.columns, pd.MultiIndex):  # each column is then named by its whole tuple
        data = data.set_axis(data.columns.to_flat_index(), axis=1)
    if not data.columns.is_unique:
        repeated = data.columns[data.columns.duplicated()][0]
        raise DataError(f"The column name {repeated!r} is repeated. Give each column its own name.")
    if not len(data):
        raise DataError("The table has no rows.")
    return data


def _find_roles(
    frame: pd.DataFrame, given: dict[str, Column]
) -> tuple[dict[str, pd.Series], dict[Hashable, str]]:
    """Each role's values, and the columns of the table that the roles use up."""
    roles: dict[str, pd.Series] = {}
    taken: dict[Hashable, str] = {}
    for role, value in given.items():
        if value is None and role not in ("target", "environment"):
            continue
        if _is_name(frame, value):
            barred = {n: r for n, r in taken.items() if role not in SHARED or r == "the target"}
            column = frame[select(frame, [value], barred)[0]]
            taken.setdefault(column.name, f"the {role}")
        else:
            column = vector(frame, value, role)
            # The column that a target such as np.log(data.y) came from would explain it away.
            named = hasattr(value, "to_numpy") and column.name in frame.columns
            if named and _follows(tidy(column), tidy(frame[column.name]), role):
                taken[column.name] = f"the {role}"
        roles[role] = tidy(column)
    return roles, taken


def _follows(column: pd.Series, source: pd.Series, role: str) -> bool:
    """Whether a vector only relabels its namesake or, as a target, is a monotone function of it."""
    if column.equals(source) or role == "event":  # such as status == "dead"
        return True
    if role == "target" and is_numeric(column) and is_numeric(source):
        ordered = column.iloc[np.argsort(source.to_numpy(float, na_value=np.nan))].dropna()
        return ordered.is_monotonic_increasing or ordered.is_monotonic_decreasing
    return np.array_equal(column.factorize()[0], source.factorize()[0])


def _is_name(frame: pd.DataFrame, value: Any) -> bool:
    return not is_list_like(value) or (isinstance(value, tuple) and value in list(frame.columns))


def vector(frame: pd.DataFrame, value: Column, role: str) -> pd.Series:
    """One value for each row, given in the table's order."""
    if hasattr(value, "to_pandas"):  # polars and Arrow, whose rows have no labels
        value = pd.Index(value.to_pandas().squeeze())
    if isinstance(value, pd.DataFrame | np.ndarray) and value.shape[1:] == (1,):
        value = value.squeeze(1)
    ordered = isinstance(value, Sequence) or len(getattr(value, "shape", ())) == 1
    if not ordered or len(value) != len(frame):
        size = f"has {len(value)} values" if ordered else f"is this {type(value).__name__}"
        raise DataError(
            f"The {role} {size}, but the table has {len(frame)} rows. Give the name of one column, "
            "or a vector with one value for each row."
        )
    labelled = isinstance(value, pd.Series) and not value.index.equals(frame.index)
    if labelled and frame.index.to_flat_index().isin(value.index.to_flat_index()).any():
        raise DataError(
            f"The {role}'s index differs from the table's, so its rows could be matched in two "
            "ways. Use .reindex(data.index) to match by label, or .to_numpy() by position."
        )
    name = role
    if isinstance(value, pd.Series | pd.Index):
        name = role if value.name is None else value.name
        value = (value.to_flat_index() if isinstance(value, pd.MultiIndex) else value).array
    return pd.Series(value, frame.index, name=name, copy=False)


def select(frame: pd.DataFrame, names: Names, taken: dict[Hashable, str]) -> list[Hashable]:
    """The named columns, in the table's order."""
    listed: list = [names] if _is_name(frame, names) else list(names)  # type: ignore[arg-type]
    for name in listed:
        if not is_hashable(name) or name not in frame.columns:
            if name is not None and name in frame.index.names:
                raise DataError(f"{name!r} is in the index. Make it a column with .reset_index().")
            raise unknown("column", name, frame.columns)
    counts = Counter(listed)
    for name, count in counts.items():
        if name in taken:
            raise DataError(
                f"Column {name!r} is already {taken[name]}, and can have one role only."
            )
        if count > 1:
            raise DataError(f"Column {name!r} is listed {count} times. List it once.")
    return [name for name in frame.columns.tolist() if name in counts]


def members_of(data: Dataset, names: Names) -> BoolArray:
    """The set of the named candidates."""
    candidates = pd.Index(data.variables, tupleize_cols=False)
    chosen = set(select(pd.DataFrame(columns=candidates), names, {}))
    return np.array([name in chosen for name in data.variables], bool)


def _missing_rows(
    columns: list[pd.Series], environment: pd.Series, missing: str, faults: list[str]
) -> tuple[BoolArray, str]:
    """The rows to drop, and a sentence if that is a great loss."""
    absent = np.array([column.array.isna() for column in columns], bool)
    if not (gaps := np.logical_or.reduce(absent)).any():
        return gaps, ""
    counts = absent.sum(axis=1)
    worst = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    costs = [f"{columns[j].name!r} ({counts[j]:,})" for j in worst]
    texts = any(columns[j].dtype.kind == "O" for j in worst)  # North America, or Namibia
    hint = ' If "NA" is a label, read the file with keep_default_na=False.' * texts
    if gaps.all():
        faults.append(f"Every row has a gap. Leave out the columns with most: {_some(costs)}.")
        raise DataError(_some(faults, 12, "\n"))
    if missing == "raise":
        where = count_rows(columns[worst[0]], absent[worst[0]], "missing")
        more = f" There are more in {_some(costs[1:])}." * (len(costs) > 1)
        faults.append(f'{where}{more} Fill them, or pass missing="drop".{hint}')
    left = environment[~gaps].astype(object).value_counts()
    lost = [repr(label) for label in environment.dropna().unique().tolist() if label not in left]
    if not lost and gaps.mean() < MUCH and environment.isna().sum() < left.median() / 2:
        return gaps, ""
    whole = f", and all of {environment.name!r} = {_some(lost)}" if lost else ""
    loss = f"Dropping rows with missing values loses {gaps.sum():,} of {len(gaps):,} rows{whole}."
    return gaps, f"{loss} The gaps are in {_some(costs)}.{hint}" if missing == "drop" else loss


def _some(items: list[str], most: int = 5, between: str = ", ") -> str:
    return between.join(items[:most] + [f"and {len(items) - most:,} more"] * (len(items) > most))


@contextmanager
def _noting(faults: list[str]) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        faults.append(str(error))


def _ranks(values: pd.Series, role: str) -> IntArray:
    """Number the clusters, or the times in their order."""
    if role == "cluster":
        values = values.astype(str)
    elif not (
        is_numeric(values) or values.dtype.kind == "m" or getattr(values.dtype, "ordered", 0)
    ):
        dates = pd.to_datetime(values.astype(str), errors="coerce", format="ISO8601", utc=True)
        if dates.isna().any() and not isinstance(values.dtype, pd.PeriodDtype):
            raise DataError(
                f"The time {values.name!r} must hold numbers or dates such as 2024-12-31, not "
                f"{first(values[dates.isna()])!r}. Convert it with pandas.to_datetime."
            )
        values = values if dates.isna().any() else dates
    return pd.factorize(values, sort=True)[0]


def _group(values: pd.Series) -> tuple[IntArray, IntArray, tuple[Hashable, ...]]:
    """The order that sorts the rows by environment, their numbers, and the labels."""
    try:
        codes, labels = pd.factorize(values, sort=True)
    except TypeError:  # labels of several kinds have no order
        codes, labels = pd.factorize(values)
    if values.dtype.kind == "f":
        as_numbers(values)
    if len(labels) == 1:
        raise DataError(
            f"There is only one environment: {values.name!r} is always {first(labels)!r}. "
            "Invariance needs at least two environments to compare."
        )
    if len(labels) == len(codes):
        raise DataError(
            f"There are as many environments as rows: {values.name!r} never repeats. Name a "
            "column that groups the rows, or cut this one into a few ranges."
        )
    if len(labels) > MOST_ENVIRONMENTS:
        raise DataError(
            f"{values.name!r} marks {len(labels):,} environments; the limit is "
            f"{MOST_ENVIRONMENTS:,}. Merge them into fewer: the guarantee still holds."
        )
    return codes.astype(np.int16).argsort(kind="stable"), codes, tuple(labels.tolist())
