PYTHON ?= python3
RUN ?= demo
BIN := .venv/bin

.PHONY: install install-light train test test-kubernetes lint lock

install: .venv/installed

# Without TensorFlow: for playing, matches and volunteering.
install-light: | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --constraint requirements.lock --requirement requirements-light.txt
	$(BIN)/pip install --quiet --no-deps --editable .

# Flags go in ARGS: make train RUN=quick ARGS="--minutes 3"
train: .venv/installed
	$(BIN)/tdleaf train $(RUN) $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest -n 4 --dist loadfile --no-loadscope-reorder $(ARGS)

# This needs etcd, kube-apiserver, kube-scheduler, kube-controller-manager and kubectl. conda-forge has them.
test-kubernetes: .venv/installed-dev
	$(BIN)/pytest tests/deploy/control_plane.py $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# After a change to the dependencies in pyproject.toml, this chooses the version of every package anew.
lock: .venv/installed-dev
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		--output-file requirements.lock pyproject.toml

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/python
	$(BIN)/pip install --quiet --constraint requirements.lock --editable .
	touch $@

.venv/installed-dev: pyproject.toml requirements.lock | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --constraint requirements.lock --editable '.[dev]'
	touch $@ .venv/installed
