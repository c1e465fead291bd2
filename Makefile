# Every target sets up what it needs in .venv. To use an environment that you already have,
# name it, and nothing is installed: make book VENV=$CONDA_PREFIX
PYTHON ?= python3
VENV ?= .venv

BIN := $(abspath $(VENV))/bin
READY := $(if $(filter .venv,$(VENV)),.venv/ready)
export PATH := $(BIN):$(PATH)
# Notebooks run on this environment's kernel, even if the user has another named python3.
export JUPYTER_PREFER_ENV_PATH := 1
# The matrices here are small: more BLAS threads only get in each other's way.
export OMP_NUM_THREADS ?= 1

# Without --all, Sphinx would not repeat the warnings of pages that it had read before.
BUILD := "$(BIN)/jupyter-book" build . --all --warningiserror --keep-going
AT_ONCE := $(if $(JOBS),--jobs $(JOBS))
PYTEST := "$(BIN)/pytest" --numprocesses $(or $(JOBS),logical)

.PHONY: book pdf sync preview lab figures grid studies bench test test-browser test-install lint assignments grades

book: sync
	rm -rf _build/html
	$(BUILD)

pdf: sync
	rm -rf _build/latex
	LATEXMKOPTS="-silent -halt-on-error" $(BUILD) --builder pdflatex

# The site offers the notebooks for download, so they follow an edited text.
sync: $(READY)
	"$(BIN)/python" -m tools.chapters --stale $(AT_ONCE)

preview: $(READY)
	"$(BIN)/python" -m tools.preview $(PAGE)

lab: $(READY)
	"$(BIN)/jupyter" lab --LabApp.default_url=/lab/tree/notebooks/index.ipynb

figures: $(READY)
	"$(BIN)/python" -m tools.chapters $(CHAPTER) $(AT_ONCE) --parameters $(PARAMETERS)

grid: $(READY)
	"$(BIN)/python" -m tools.grid $(CHAPTER) $(AT_ONCE)

studies: $(READY)
	"$(BIN)/python" -m icpbook.full $(STUDY) $(if $(WORKERS),--workers $(WORKERS)) $(if $(CLUSTER),--cluster $(CLUSTER))

bench: $(READY)
	ICPBOOK_DATA="$(DATA)" "$(BIN)/python" -m tools.bench $(BENCH) $(AT_ONCE)

assignments: $(READY)
	"$(BIN)/python" -m tools.assignments.release $(ASSIGNMENT) $(if $(COURSE),--course "$(COURSE)") --students $(STUDENTS)

grades: $(READY)
	"$(BIN)/python" -m tools.assignments.grade $(ASSIGNMENT) $(if $(COURSE),--course "$(COURSE)") $(if $(AGAIN),--again) --students $(STUDENTS)

test: $(READY)
	$(PYTEST)
	"$(BIN)/python" -m tools.chapters --check $(AT_ONCE)
	$(PYTEST) --dist loadfile --nbval --nbval-current-env --nbval-sanitize-with tests/nbval.cfg notebooks/*.ipynb

# Needs chromium on the PATH, and the site that `make book` built.
test-browser: $(READY)
	$(PYTEST) tests/browser

test-install: $(READY)
	"$(BIN)/pytest" tests/install

lint: $(READY)
	"$(BIN)/ruff" check
	"$(BIN)/python" -m tools.lint $(CHAPTER)
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-cache

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
