"""Run scripts of benchmarks/, and rewrite their sections of the manual's benchmark page."""

import argparse
import ast
import fcntl
import importlib
import inspect
import os
import platform
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import packages_distributions, version
from pathlib import Path

from benchmarks.harness import Row
from tools import ROOT, require_known

SCRIPTS = ROOT / "benchmarks"
PAGE = ROOT / "book" / "manual" / "benchmarks.md"
THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
PACKAGES = "numpy scipy pandas statsmodels sklearn causalicp ivmodels ges gies"
INTRODUCTION = """\
(benchmarks)=
# Benchmarks

`make bench` writes this page from the scripts in `benchmarks/`, and `make bench BENCH=<script>`
renews one section. Each script runs in a new process with one BLAS thread. Times are CPU times
unless a section says otherwise, and the ratio is the peer's time divided by icplib's.

The *standard workload* (`icpbook.workload`) is a simulated linear Gaussian SEM on p predictors and
a target, with edge probability 2/p and weights ±U[0.5, 1.5]. It has five environments of 1,000
rows. In each but the first, a third of the predictors have their noise shifted and scaled.

"""


def script_names(folder: Path) -> list[str]:
    """The scripts that define `rows`."""
    return sorted(
        script.stem
        for script in folder.glob("*.py")
        for node in ast.parse(script.read_text()).body
        if isinstance(node, ast.FunctionDef) and node.name == "rows"
    )


def figure(value: float) -> str:
    """Three significant digits, with no exponent."""
    return f"{float(f'{value:.3g}'):,.10g}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    units = [("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)]
    unit, size = next((u for u in units if seconds >= u[1]), units[-1])
    return f"{figure(seconds / size)}\N{NO-BREAK SPACE}{unit}"


def table(rows: list[Row]) -> str:
    """A Markdown table, without the columns that no row fills."""
    columns = {
        "Task": [row.task for row in rows],
        "icplib": [duration(row.ours) for row in rows],
        "Peer": [row.peer for row in rows],
        "Its time": [duration(row.theirs) for row in rows],
        "Ratio": [figure(r.theirs / r.ours) if r.ours and r.theirs else "" for r in rows],
        "Note": [row.note for row in rows],
    }
    filled = [[name, "---", *cells] for name, cells in columns.items() if any(cells)]
    lines = zip(*filled, strict=True)
    return "\n".join(
        "| " + " | ".join(c.replace("|", r"\|") for c in line) + " |" for line in lines
    )


def machine() -> str:
    """The hardware, and the versions of the numerical packages that this process has loaded."""
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text() if cpuinfo.exists() else "")
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    distributions = packages_distributions()
    loaded = [distributions[name][0] for name in PACKAGES.split() if name in sys.modules]
    return (
        f"{model[1] if model else platform.processor()} ({platform.machine()}, {os.cpu_count()} "
        f"logical cores, {memory:.0f} GiB), {platform.system()}, Python "
        f"{platform.python_version()}, " + ", ".join(f"{name} {version(name)}" for name in loaded)
    )


def write_section(page: Path, name: str, section: str, names: list[str]) -> None:
    """Replace one section, and keep those of the other scripts in `names`."""
    with page.open("a+", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # another run may be finishing too
        file.seek(0)
        _, *parts = re.split(r"^\(bench-(\S+)\)=\n", file.read(), flags=re.MULTILINE)
        sections = dict(zip(parts[::2], parts[1::2], strict=True)) | {name: section}
        kept = [f"(bench-{n})=\n{sections[n].strip()}\n" for n in names if n in sections]
        file.truncate(0)
        file.write(INTRODUCTION + "\n".join(kept))


def measure(name: str, folder: Path, page: Path) -> None:
    sys.path.insert(0, str(folder))  # as when the script is run alone
    script = importlib.import_module(name)
    heading, _, method = (inspect.getdoc(script) or name).partition("\n")
    rows = script.rows()
    # In the PDF, the cells of a table with over 30 lines do not wrap.
    results = "\n\n".join(table(rows[start : start + 28]) for start in range(0, len(rows), 28))
    parts = [f"## {heading.rstrip('.')}", method.strip(), results]
    parts.append(f"Measured by `make bench BENCH={name}` on {machine()}.")
    write_section(page, name, "\n\n".join(filter(None, parts)), script_names(folder))
    print(heading, results, sep="\n", end="\n\n", flush=True)


def run(names: list[str], jobs: int = 1, folder: Path = SCRIPTS, page: Path = PAGE) -> None:
    """Measure each script in a new process. One that fails does not stop the others."""
    require_known("benchmark", names, set(script_names(folder)))
    with ProcessPoolExecutor(jobs, max_tasks_per_child=1) as pool:
        runs = [pool.submit(measure, name, folder, page) for name in names or script_names(folder)]
    for finished in runs:
        finished.result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="*", help="all, if none is named")
    parser.add_argument("--jobs", type=int, default=1, help="how many scripts run at once")
    options = parser.parse_args()
    os.environ.update(dict.fromkeys(THREADS, "1"))
    run(options.scripts, options.jobs)
