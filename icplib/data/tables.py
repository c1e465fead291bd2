"""A CSV or Excel file as a table, or else a message that says why it would be misread."""

import csv
import inspect
import io
import warnings
from collections.abc import Callable
from copy import copy
from functools import cache
from pathlib import Path
from typing import IO, Any

import pandas as pd

from icplib.data.columns import SUMMARY
from icplib.errors import DataError, unknown

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# pandas would add "None", which is a common label for a control group.
MISSING = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"]
FINDING_THE_HEADER = {"skiprows", "comment", "encoding", "encoding_errors", "compression"}
COMMAS = r"-?[\d.\s]*\d,\d+(\.\d+)?"
LAYOUT = "Skip a title or empty rows above it with `skiprows`, or give `sep` or `sheet_name`."


def read_table(path: str | Path | IO, **options: Any) -> pd.DataFrame:
    r"""Read a CSV file (with commas, semicolons or tabs) or the first sheet of a workbook.

    The first row must name the columns. Empty rows are skipped, and a first column of row
    labels with no name becomes the index.

    Parameters
    ----------
    path : str, Path or open file
        A workbook is known by its ending, such as ``.xlsx``.
    **options
        For `pandas.read_csv` or `pandas.read_excel`, such as ``skiprows=2``, ``decimal=","``,
        ``encoding="cp1252"`` or ``sheet_name="Trial"``. `na_values` adds to the usual marks of
        a gap, such as NA. With ``keep_default_na=False``, only those and blanks are gaps.

    Examples
    --------
    >>> import pathlib, tempfile, icplib
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "farms.csv")
    ...     _ = path.write_text("farm;crop\nnorth;1.5\nsouth;2.5\n")
    ...     icplib.read_table(path)
        farm  crop
    0  north   1.5
    1  south   2.5
    """
    name = Path(path if isinstance(path, str | Path) else str(getattr(path, "name", "the file")))
    workbook = name.suffix.lower() in WORKBOOKS
    try:
        source: Any = name.expanduser() if isinstance(path, str | Path) else path.read()
        if not isinstance(source, Path):
            source = io.StringIO(source) if isinstance(source, str) else io.BytesIO(source)
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Length of header", pd.errors.ParserWarning)
            table = _as_written(_reader(source, workbook, options), options)
        if not (reason := _fault(table := _trim(table), options)):
            return table
    except FileNotFoundError:
        reason = f"there is no such file in {name.expanduser().resolve().parent}."
    except UnicodeError:
        reason = 'it is not UTF-8 text. Save it as "CSV UTF-8", or give encoding="cp1252" or such.'
    except pd.errors.ParserWarning:
        reason = f"its rows have more cells than its header. {LAYOUT}"
    except (pd.errors.ParserError, csv.Error) as error:
        reason = f"its rows do not line up with its header ({str(error).strip()}). {LAYOUT}"
    except Exception as error:  # each format, compression and encoding has errors of its own
        reason = str(error)
    raise DataError(f"Cannot read {name.name}: {reason}")


def _reader(source: Any, workbook: bool, given: dict[str, Any]) -> Callable[..., pd.DataFrame]:
    """The call of pandas that reads the file afresh, with the options that the user has given."""
    read = pd.read_excel if workbook else pd.read_csv
    for option in given.keys() - (known := inspect.signature(read).parameters):
        raise unknown(f"{'workbook' if workbook else 'CSV'} option", option, known)
    options: dict[str, Any] = {"engine": "calamine"}
    if not workbook:  # read in chunks, a label could be both 1 and "1"
        slow = len(given.get("sep") or "") > 1 or given.keys() & {"engine", "skipfooter"}
        options = {"engine": "python"} if slow else {"low_memory": False}
        options |= {"skipinitialspace": True, "index_col": False}
    options |= given | {"keep_default_na": False}
    if not (workbook or given.get("sep") or given.get("delimiter")):
        finding = {"compression": "infer"} | {k: given[k] for k in FINDING_THE_HEADER if k in given}
        top = pd.read_fwf(copy(source), colspecs=[(0, None)], header=None, nrows=50, **finding)
        header, *rows = map(str, top[0][given.get("header") or 0 :])
        sniffer, marks = csv.Sniffer(), set("\t;,|") & set("".join(rows) or header)
        sniffer.preferred = ["\t", ";", ","]  # names often hold a comma, and seldom the others
        options["sep"] = sniffer.sniff(header, "".join(marks)).delimiter
    usual, own = MISSING if given.get("keep_default_na", True) else [""], given.get("na_values", [])
    options["na_values"] = [*usual, *pd.Series(list(own) if isinstance(own, set) else own)]
    if isinstance(own, dict):
        names = read(copy(source), **options | {"na_values": None})
        options["na_values"] = {name: [*usual, *pd.Series(own.get(name, []))] for name in names}
    return lambda **more: read(copy(source), **options | more)


def _as_written(read: Callable[..., pd.DataFrame], given: dict[str, Any]) -> pd.DataFrame:
    """The table, with a second look where pandas may have changed a name or merged two labels."""
    table, as_text, row = read(), cache(lambda: read(dtype=str)), given.get("header") or 0
    if not isinstance(table, pd.DataFrame):
        raise DataError("these options give several tables. Give one `sheet_name`.")
    for name, cells in table.items():
        # pandas calls a second "x" "x.1", but it leaves the upper row of a double header alone.
        if str(name).endswith(".1") and name[:-2] in map(str, table) and "names" not in given:
            double = read(
                header=[row, row + 1], nrows=1, skipfooter=0, usecols=None, index_col=None
            )
            if name not in double.columns.get_level_values(0).astype(str):
                raise DataError(f"it repeats the column name {name[:-2]!r}. Rename one.")
        if cells.dtype.kind == "f" and cells[:1000].nunique() < len(cells[:1000]) / 5:
            spelt = set(as_text()[name].dropna())
            # Sites 1.1 and 1.10 differ. Where 1.5 is also 1.50, the zeros are only padding.
            if {text[-2:] for text in spelt if f"{text}0" in spelt} in ({".1"}, {".1", ".2"}):
                table[name] = as_text()[name]
    return table


def _trim(table: pd.DataFrame) -> pd.DataFrame:
    """The table without empty margins, empty rows and padded names, and with its row labels."""
    unnamed = table.columns.astype(str).str.startswith("Unnamed: ")
    table = table.loc[:, ~unnamed | table.notna().any()].dropna(how="all")
    labels = table.get("Unnamed: 0")  # as R and pandas write them
    if labels is not None and labels.is_unique and labels.convert_dtypes().dtype.kind != "f":
        table = table.set_index("Unnamed: 0").rename_axis(None)
    return table.rename(columns=lambda name: name.strip() if isinstance(name, str) else name)


def _fault(table: pd.DataFrame, given: dict[str, Any]) -> str | None:
    """The sign, if there is one, that this is not the table that its author sees."""
    if table.empty:
        return "it has no rows of data."
    if table.notna().any().sum() < 2 or any(str(name).startswith("Unnamed: ") for name in table):
        return f"its header does not name every column, or only one holds values. {LAYOUT}"
    names = pd.to_numeric(table.select_dtypes("number").columns, errors="coerce")
    if len(names) and names.notna().all() and not given.keys() & {"header", "names"}:
        return "it starts with numbers. Add a header row or, if these are names, give header=0."
    for name, cells in table.select_dtypes(exclude=["number", "category"]).items():
        texts = pd.Series(cells.dropna().unique()).astype(str)
        if "decimal" not in given and (commas := texts[:100].str.fullmatch(COMMAS)).mean() > 0.25:
            return (
                f"it has numbers with commas under {name!r}, such as {texts[commas.idxmax()]!r}. "
                'Say what they mean with decimal="," or thousands=",".'
            )
        cuts = texts[texts.str.contains("\n")].str.count("[\t;,|]")
        if (cuts >= table.shape[1] - 1).any() and "engine" not in given:
            return f'a stray quote under {name!r} may have swallowed rows. Try engine="python".'
        if SUMMARY.fullmatch(str(last := cells.iloc[-1])) and (cells == last).sum() == 1:
            return f"it ends in a summary row ({last!r} under {name!r}). Delete all such rows."
    return None
