PYTHON ?= python3
BIN := .venv/bin
# Many tests wait on real servers, so more processes than cores pay off.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

# The tests start hundreds of processes, which would each compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow test-all test-vm lint reference bench clients

run: .venv/.product
	$(BIN)/python manage.py serve --demo

test: .venv/.dev
	$(PYTEST) -m 'not slow' $(ARGS)

test-slow: .venv/.dev
	$(PYTEST) -m slow $(ARGS)

test-all: .venv/.dev
	$(PYTEST) $(ARGS)

# In a virtual machine, outside CI. Needs qemu, and root and mmdebstrap to build its image.
test-vm: .venv/.dev
	STARDUST_TEST_REQUIRE_PROGRAMS=1 $(BIN)/pytest --timeout 1800 tests/vm $(ARGS)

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

# Other people's MCP clients. Needs Node 22 or later.
clients: .venv/.dev .ci/clients/node_modules/.package-lock.json
	$(BIN)/pytest --override-ini 'pythonpath=. .ci/clients' .ci/clients $(ARGS)

.ci/clients/node_modules/.package-lock.json: .ci/clients/package-lock.json
	cd .ci/clients && npm ci

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.product
