PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint reference bench

run: .venv/.product
	$(BIN)/python manage.py serve --demo

# Most tests wait on real servers, so more processes than cores pay off.
test: .venv/.dev
	$(BIN)/pytest --numprocesses 4 --dist worksteal $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python manage.py makemigrations --check --dry-run

reference: .venv/.dev
	$(BIN)/python docs/generate_actions.py > docs/actions.md

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.product
