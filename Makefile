PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint notebooks bench findings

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
	$(BIN)/python -m benchmarks.speedups heads --model HuggingFaceTB/SmolLM2-135M-Instruct
	$(BIN)/python -m benchmarks.features
	$(BIN)/python -m benchmarks.large_model runs/random-3b --brief

findings: .venv/installed
	for script in audit_models toy_against_real theorem_map real_embeddings chicken_and_egg \
		transfer_ingredients; do $(BIN)/python analyses/$$script.py || exit; done
	for toy in softmax depth categorical; do \
		$(BIN)/python analyses/toy_claims.py configs/$${toy}_claims.yaml || exit; done

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@
