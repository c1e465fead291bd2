"""A course's folder: its settings for nbgrader, and the assignments released in it."""

import argparse
import logging
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbgrader.coursedir import CourseDirectory
from traitlets.config.loader import PyFileConfigLoader

# Named as text, so that grading stops if one cannot be imported. An import that failed in the
# configuration file would only be logged, and everyone would be graded on the wrong data.
CONFIG = """\
c = get_config()
c.Autograde.create_student = False  # a misspelt folder would be graded on other data
c.Autograde.pre_convert_hook = "tools.assignments.find_submission"
c.Autograde.sanitize_preprocessors = [
    "nbgrader.preprocessors.ClearOutput",
    "nbgrader.preprocessors.DeduplicateIds",
    "tools.assignments.RestoreCells",
    "nbgrader.preprocessors.OverwriteKernelspec",
    "nbgrader.preprocessors.OverwriteCells",
    "tools.assignments.SetStudent",
    "nbgrader.preprocessors.CheckCellMetadata",
]
c.GenerateFeedback.force = True  # or a page would keep the marks that it was first written with
c.Execute.timeout = 120  # seconds for one cell
"""
# nbgrader warns of every hidden check that it puts back, which would bury our own messages.
LOG = logging.getLogger(__name__)
LOG.setLevel(logging.ERROR)


def command_line(description: str, students: str) -> argparse.ArgumentParser:
    """What the commands for a course share. `students` says what becomes of those named."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("assignments", nargs="*", help="all, if none is named")
    parser.add_argument("--course", type=Path, default=Path("course"), help="the course's folder")
    parser.add_argument("--students", nargs="*", default=[], metavar="ID", help=students)
    return parser


def settings(course: Path, **selection: str) -> dict[str, Any]:
    """The arguments for an nbgrader converter, which `assignment_id` and `student_id` narrow."""
    config = PyFileConfigLoader(str(course / "nbgrader_config.py")).load_config()
    folders = CourseDirectory(config=config, root=str(course.resolve()), **selection)
    return {"coursedir": folders, "config": config, "log": LOG}


def notebook_in(folder: Path) -> Path:
    """An assignment has one notebook, which is named after its folder."""
    return folder / f"{folder.name}.ipynb"


def read(folder: Path) -> NotebookNode:
    return nbformat.read(notebook_in(folder), as_version=4)


def releases(course: Path) -> dict[str, NotebookNode]:
    folders = sorted(course.glob("release/*"))
    return {folder.name: read(folder) for folder in folders if notebook_in(folder).exists()}
