PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint notebooks bench

demo: .venv/installed
	$(BIN)/taskvec probe openai-community/gpt2 present-past

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

notebooks: .venv/installed
	PATH="$(abspath $(BIN)):$$PATH" python scripts/run_notebooks.py

bench: .venv/installed
	$(BIN)/python -m benchmarks.speedups
	$(BIN)/python -m benchmarks.features

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@
