# Each target does its own set-up. It needs Python 3.15 or later: `make PYTHON=python3.15 test` picks one.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs installs

demo: .venv/installed
	$(BIN)/streameval demo

test: .venv/installed-dev
	$(BIN)/python -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(PYTEST_ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/python -m streameval.export.metric_docs > docs/metrics.md
	$(BIN)/python -m streameval.export.dashboards.grafana deploy/grafana/dashboards

# Installs from a wheel and from git, and runs each.
installs: .venv/installed-dev
	$(BIN)/python -m tests.installs $(PYTHON)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("needs Python 3.15 or later; try: make PYTHON=python3.15")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ .venv/installed
