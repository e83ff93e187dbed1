PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The directory with data/, tasks/, curves/ and grids/, for the benchmarks and experiments (docs/data.md).
REFERENCE ?= ../shared
DATA ?= $(REFERENCE)/data

# Tests start many processes, and without bytecode each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-browser paper results tune bench bench-gpu lock

demo: $(VENV)/with-core
	$(BIN)/scaling run towns --out demo

test: $(VENV)/with-dev
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2 --dist loadfile

# Needs Chromium or Chrome: on the PATH, or named by SCALING_BROWSER.
test-browser: $(VENV)/with-browser
	$(BIN)/pytest -q tests/browser

paper: $(VENV)/with-paper
	$(BIN)/python -c "import typst; typst.compile('paper/paper.typ', 'paper/paper.pdf', root='.')"

results: $(VENV)/with-dev
	$(BIN)/python experiments/reproduce.py $(DATA)

tune: $(VENV)/with-dev
	$(BIN)/python -m tuning.tune $(REFERENCE)

bench: $(VENV)/with-dev $(VENV)/with-peers
	$(BIN)/python benchmarks/training_speed.py $(DATA)
	$(BIN)/python benchmarks/vmap_overhead.py $(DATA)
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/split_check.py
	$(BIN)/python benchmarks/training_command.py $(REFERENCE)/tasks/electricity.parquet
	$(BIN)/python benchmarks/roc_speed.py
	$(BIN)/python benchmarks/roc_coverage.py
	for part in auc codes curves; do $(BIN)/python benchmarks/models.py $(REFERENCE)/tasks $$part; done
	$(BIN)/python -m benchmarks.forecasts $(REFERENCE) results/towns results/covertype \
		| tee results/forecast-benchmark.md
	$(BIN)/python -m benchmarks.pilots --advice $(REFERENCE) | tee results/pilot-benchmark.md
	$(BIN)/python -m benchmarks.tails | tee results/tail-benchmark.md
	$(BIN)/python -m benchmarks.selection $(REFERENCE) | tee results/selection-benchmark.md
	$(BIN)/python -m benchmarks.selection_guarantees $(REFERENCE)

bench-gpu: $(VENV)/with-dev $(VENV)/with-cuda $(VENV)/with-peers
	$(BIN)/python benchmarks/gpu_speed.py $(DATA)

lock: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --extra browser --universal \
		--no-header --no-annotate --quiet --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv==0.14.1

$(VENV)/with-peers: benchmarks/requirements.txt | $(BIN)/uv
	$(BIN)/pip install --quiet --requirement $<
	touch $@

$(VENV)/with-%: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(VENV) --compile-bytecode --constraint constraints.txt \
		--editable ".$(if $(filter core,$*),,[$*])"
	touch $@
