PYTHON ?= python3
RUN ?= demo
BIN := .venv/bin

.PHONY: install train test lint

install: .venv/installed

# Flags go in ARGS: make train RUN=quick ARGS="--minutes 3"
train: .venv/installed
	$(BIN)/tdleaf train $(RUN) $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	touch $@ .venv/installed
