"""The README's command turns a file into a report."""

import re
import shlex
import subprocess
import sys

import nbformat
import numpy as np
import pandas as pd
import pytest

import icplib
from icpbook.report import Fault, answer
from tools import ROOT
from tools.texts import read_text

pytestmark = pytest.mark.filterwarnings("ignore:The default load_merged_cells")

COMMAND = re.search(r"^papermill .*", (ROOT / "README.md").read_text(), re.MULTILINE)[0]
FARM = icplib.SEM.linear({"dose <$>": {}, "crop": {"dose <$>": 2}})
FARMS = {"a": FARM, "b": FARM.shift_noise({"dose <$>": 2}), "c": FARM.shift_noise(crop=2)}
DATA = icplib.sample_environments(FARMS, 100, rng=0, column="farm")


def report(folder, *more):
    """Run the command on a template that a reader has edited, and return the outputs too."""
    template = read_text("own-data")
    cell = next(cell for cell in template.cells if cell.cell_type == "code")
    cell.source += '\npredictors = ["sun"]'
    (folder / "notebooks").mkdir()
    nbformat.write(template, folder / "notebooks/own-data.ipynb")
    command = [sys.executable, "-m", *shlex.split(COMMAND), *more]
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    cells = nbformat.read(folder / "report.ipynb", as_version=4).cells
    return finished, [output for cell in cells for output in cell.get("outputs", [])]


def test_the_report_is_about_the_file(tmp_path):
    DATA.to_csv(tmp_path / "farms.csv", sep=";", index=False, encoding="utf-8-sig")
    finished, outputs = report(tmp_path, "-p", "max_size", "1")
    assert finished.returncode == 0, finished.stderr
    text = " ".join(" ".join(output.data["text/plain"] for output in outputs).split())
    assert text.startswith("The file is farms.csv, with 300 rows. Options: max_size=1.")
    for words in "causes of crop?", "Rejected", "differs in environment c", "found: dose <$>":
        assert words in text
    assert sum("image/png" in output.data for output in outputs) == 2


def test_a_fault_is_one_message(tmp_path):
    finished, [output] = report(tmp_path)
    message = f"No report: Cannot read farms.csv: there is no such file in {tmp_path}."
    assert output.traceback == [message]
    assert finished.returncode != 0 and finished.stderr.strip().endswith(message)


def test_a_misspelt_parameter_is_an_error():
    with pytest.raises(Fault, match=r"no parameter 'alpah'\. Did you mean 'alpha'"):
        answer(alpah=0.1)


@pytest.mark.parametrize(
    ("above", "reading", "row_names"),
    [
        ("", {}, False),
        ("", {}, True),
        ("\n\n", {}, False),
        ("Harvests\n\n", {"skiprows": 2}, False),
        ("Harvests\n\nKent\n", {"header": 2}, True),
    ],
)
def test_rows_are_numbered_as_in_the_spreadsheet(tmp_path, above, reading, row_names):
    lines = DATA.assign(crop=DATA.crop.mask(DATA.index == 17, -999)).to_csv(index=row_names)
    lines = (above + lines).splitlines()
    lines[9:9] = ["", ",,"]
    (tmp_path / "farms.csv").write_text("\n".join(lines))
    [row] = [number for number, line in enumerate(lines, start=1) if "-999" in line]
    with pytest.raises(Fault, match=rf"\(in row {row}\).*-p missing drop"):
        answer(tmp_path / "farms.csv", reading=reading | {"na_values": [-999]})


def test_rows_of_a_workbook(tmp_path):
    DATA.assign(crop=DATA.crop.mask(DATA.index == 17)).to_excel(tmp_path / "a.xlsx", startrow=3)
    with pytest.raises(Fault, match="in row 22"):
        answer(tmp_path / "a.xlsx", reading={"skiprows": 3})


@pytest.mark.parametrize("write", [pd.DataFrame.to_csv, pd.DataFrame.to_excel])
def test_names_and_labels_that_look_like_numbers(tmp_path, write):
    path = tmp_path / ("farms.csv" if write is pd.DataFrame.to_csv else "farms.xlsx")
    rain, sun = np.random.default_rng(0).normal(size=(2, 300))
    sites = np.repeat(["2.3", "2.30", "2.4"], 100)
    write(pd.DataFrame({1: rain, 2: sun, "crop": DATA.crop, "farm": sites}), path, index=False)
    data = answer(path, predictors=[1], always=2, max_size=1, alpha=0.1).data
    assert (data.columns, data.environments) == (("2", "1"), ("2.3", "2.30", "2.4"))
