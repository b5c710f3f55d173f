# Each target does its own set-up, inside this folder.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -q -n auto --maxprocesses 8

.PHONY: demo quick test lint docs bench

demo: $(VENV)/.base
	@$(BIN)/guard402 demo

quick: $(VENV)/.dev
	$(PYTEST) --quick $(ARGS)

test: $(VENV)/.dev
	@$(BIN)/python -m tests.rig.programs
	$(PYTEST) $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/python docs/tools/cli_page.py > docs/reference/cli.md
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build
	@echo "Open site/index.html, or run $(BIN)/mkdocs serve to search it too."

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks.overhead
	$(BIN)/python -m benchmarks.gateway
	$(BIN)/python -m benchmarks.fleet
	$(BIN)/python -m benchmarks.export
	$(BIN)/python -m benchmarks.spend
	$(BIN)/python -m benchmarks.scan
	$(BIN)/python -m benchmarks.reconcile

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || \
		{ echo "guard402 needs Python 3.11 or newer. Install it, or name it: make PYTHON=python3.12"; exit 1; }
	@$(PYTHON) -m tests.rig.programs venv
	@$(PYTHON) -m venv $(VENV) || \
		{ echo "Python's venv module is missing. On Debian or Ubuntu: apt-get install python3-venv"; exit 1; }

$(VENV)/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	@touch $@

$(VENV)/.dev: pyproject.toml requirements-dev.txt | $(BIN)/pip
	$(BIN)/pip install -q -r requirements-dev.txt
	@touch $@ $(VENV)/.base
