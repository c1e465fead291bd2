"""Grade what has come back, and write everyone's feedback and marks.csv afresh."""

import warnings
from pathlib import Path

from nbgrader.api import Gradebook
from nbgrader.converters import Autograde, GenerateFeedback, NbGraderException
from nbgrader.plugins import CsvExportPlugin

from tools import require_known
from tools.assignments.collect import collect, texts
from tools.assignments.folder import command_line, notebook_in, read, releases, settings


def grade(course: Path, names: list[str], students: list[str], again: bool = False) -> list[str]:
    """Return the problems. No submission's problem keeps another from being graded."""
    if not (released := releases(course)):
        raise SystemExit(f"No assignment has been released in {course}: run `make assignments`.")
    database = settings(course)["coursedir"].db_url
    with Gradebook(database) as gradebook:
        enrolled = {student.id for student in gradebook.students}
    require_known("released assignment", names, set(released))
    require_known("student", students, enrolled)

    problems = []
    for folder in sorted(course.glob("submitted/[!.]*")):
        student = folder.name
        if students and student not in students:
            continue
        if student not in enrolled:
            problems.append(f"{folder} is not a folder named after an enrolled student's ID.")
            continue
        collected = collect(folder, released)
        problems += collected.problems
        for name, work in collected.work.items():
            if names and name not in names:
                continue
            graded = course / "autograded" / student / name
            fresh = again or not notebook_in(graded).exists() or not work <= texts(read(graded))
            options = settings(course, assignment_id=name, student_id=student)
            options["config"].Autograde.pop("pre_convert_hook", None)  # it would collect again
            try:
                if fresh:
                    Autograde(force=True, **options).start()
                GenerateFeedback(force=True, **options).start()
            except NbGraderException:
                problems.append(f"nbgrader failed on {folder / name}: see its message above.")
                continue
            with Gradebook(database) as gradebook:
                marks = gradebook.find_submission(name, student)
                note = "" if fresh else " (graded before)"
                grades = marks.notebooks[0].grades
                if fresh and any(grade.manual_score is not None for grade in grades):
                    note = " (with the marks set by hand before: check that they still apply)"
                print(f"{student}, {name}: {marks.score:g} of {marks.max_score:g}{note}")

    with Gradebook(database) as gradebook:
        CsvExportPlugin(to=str(course / "marks.csv")).export(gradebook)
    return problems


if __name__ == "__main__":
    parser = command_line(__doc__, students="only these")
    parser.add_argument("--again", action="store_true", help="grade unchanged work too")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Object of type .* not in session")  # nbgrader's own
    problems = grade(options.course, options.assignments, options.students, options.again)
    if problems:
        raise SystemExit(
            "\n".join(["\nThe rest is graded, but these need your attention:", *problems])
        )
