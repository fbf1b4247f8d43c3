PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: run test lint bench openapi generators

run: .venv/installed
	$(BIN)/bayesd serve

test: lint
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev benchmarks/.venv/installed
	$(BIN)/python -m benchmarks

openapi: .venv/installed
	$(BIN)/bayesd openapi > openapi/openapi.json

# For the tests of generated clients. Apart from .venv, because the generators pin other versions.
generators:
	$(PYTHON) -m venv tests/clients/.venv
	tests/clients/.venv/bin/pip install --quiet --requirement tests/clients/requirements.txt
	npm ci --prefix tests/clients --no-audit --no-fund

# The samplers that bayesd is raced against.
benchmarks/.venv/installed: benchmarks/peers.txt
	$(PYTHON) -m venv --clear benchmarks/.venv
	benchmarks/.venv/bin/pip install --quiet --requirement $<
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch .venv/installed $@
