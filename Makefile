PYTHON ?= python3
OLDER_PYTHON ?= python3.13
BIN := .venv/bin

.PHONY: demo test lint benchmark

demo: .venv/base
	$(BIN)/gridpeak run data/sample out --truth truth --overwrite

test: .venv/test
	$(BIN)/pytest -n 2

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/peers .venv/older/ready
	$(BIN)/python benchmarks/race.py

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/test .venv/lint .venv/peers: .venv/base
	$(BIN)/pip install --quiet -e '.[$(@F)]'
	touch $@

# For .ci/real. Each has an environment of its own, as it would where it is deployed.
.venv/airflow/ready: PACKAGES = 'apache-airflow>=3,<4'
.venv/spark/ready: PACKAGES = 'pyspark>=4,<5' numpy
# Two peers of the benchmarks have no build for gridpeak's Python.
.venv/older/ready: PACKAGES = genieclust pyarrow superkmeans
.venv/older/ready: PYTHON = $(OLDER_PYTHON)
.venv/airflow/ready .venv/spark/ready .venv/older/ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet $(PACKAGES)
	touch $@
