PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN = $(VENV)/bin
PYTEST = $(BIN)/pytest -q --durations=10 --numprocesses=auto --maxprocesses=4 --dist=worksteal

.PHONY: demo test test-all lint docs

demo: $(VENV)/.ready
	$(BIN)/lockstep train --agent=ppo --env=CartPole-v1 --logdir=run
	$(BIN)/lockstep evaluate --logdir=run
	$(BIN)/lockstep export --logdir=run --output=policy

test: $(VENV)/.ready
	$(PYTEST) -m "not slow"

test-all: $(VENV)/.ready
	$(PYTEST)

docs: $(VENV)/.ready
	$(BIN)/python -m mkdocs build --strict

lint: $(VENV)/.ready docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python

$(VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[dev,tf-agents]"
	$(BIN)/pip install --quiet --no-deps tf-agents==0.19.0 gym==0.23.0
	touch $@
