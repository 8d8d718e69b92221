PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest --dist=loadgroup

.PHONY: demo test test-long test-all lint bench site

demo: .venv/installed
	$(BIN)/python -m decisionsim.sweep -m task=gridworld env=terrestrial agent=planner \
		env.entropy=0.0,0.3,0.5,0.8 'env.map=range(8)' 'env.spawn=range(3)' \
		agent.simulations=10,100,1000 replicates=5 out=runs/demo
	$(BIN)/python -m decisionsim.aggregate runs/demo

test: .venv/installed-dev
	$(PYTEST) -n auto -m 'not long and not full'

# A third process, because the clusters' tests mostly wait.
test-long: .venv/installed-dev
	$(PYTEST) -n 3 -m 'long and not full'

test-all: .venv/installed-dev
	$(PYTEST) -n 3
	for kind in wheel git lowest; do .ci/try-install $$kind || exit; done
	.ci/try-install newest $(NEWEST)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/installed-bench
	$(BIN)/python benchmarks/run.py $(ONLY)

site: .venv/installed-site
	$(BIN)/python docs/site/build.py build/site

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@ .venv/installed
