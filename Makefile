PYTHON ?= python3
BIN := .venv/bin
ifeq ($(OS),Windows_NT)
BIN := .venv/Scripts
endif
READY := .venv/.installed
# To use an environment that already has CUDA torch: make gpu-check GPU_PYTHON=python
GPU_PYTHON ?= $(BIN)/python

.PHONY: setup demo test lint reference acceptance benchmark gpu-check

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/volucap-gs demo

test: $(READY)
	$(BIN)/python -m tests.support.find_browser
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: $(READY)
	$(BIN)/python -m pytest -q -n 2 --dist loadfile -m reference

acceptance: $(READY)
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[sam]"
	$(BIN)/python -m pytest -v -s -m "reference or acceptance"

benchmark: $(READY)
	$(BIN)/python -m benchmarks.step
	$(BIN)/python -m benchmarks.frame
	$(BIN)/python -m benchmarks.tracking
	$(BIN)/python -m benchmarks.decode
	$(BIN)/python -m benchmarks.wardrobe
	$(BIN)/python -m benchmarks.input
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.full_size
	$(BIN)/python -m benchmarks.time_to_quality
	$(BIN)/python -m benchmarks.long_take

gpu-check: $(if $(filter $(BIN)/python,$(GPU_PYTHON)),$(READY))
	$(GPU_PYTHON) -m pytest -q -m cuda tests/render/test_on_gpu.py
	$(GPU_PYTHON) -m benchmarks.gpu_take
