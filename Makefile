PYTHON ?= python3
BIN := .venv/bin
ifeq ($(OS),Windows_NT)
BIN := .venv/Scripts
endif
READY := .venv/.installed
PLAYER := volucap_gs/web/static/page.js.gz
NPM := PATH="$(CURDIR)/$(BIN):$$PATH" npm --prefix player

# What gpu-check needs that a machine with CUDA torch and the usual scientific packages lacks; see docs/install.md.
KIT := gpu-kit
KIT_PACKAGES := annotated-types filelock gsplat jaxtyping natsort ninja plyfile pydantic pydantic_core simplejpeg \
	tenacity typing_extensions typing-inspection wadler_lindig xxhash zlib-ng zstandard
KIT_PYTHON ?= 3.12
KIT_PLATFORMS ?= manylinux_2_28_x86_64 manylinux_2_17_x86_64 manylinux2014_x86_64
# A machine that was given the kit cannot set up .venv, so it uses its own Python.
GPU_PYTHON ?= $(if $(wildcard $(READY)),$(BIN)/python,$(if $(wildcard $(KIT)/*.whl),$(PYTHON),$(BIN)/python))

.PHONY: setup demo test lint reference acceptance benchmark gpu-kit gpu-check

setup: $(PLAYER)

$(READY): pyproject.toml constraints.txt setup.py player/package-lock.json
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@

$(PLAYER): $(READY) player/build.mjs $(wildcard player/src/*.* player/src/*/*.*)
	$(NPM) run --silent pages

demo: $(PLAYER)
	$(BIN)/volucap-gs demo

# The two workers fill both cores, so threads that spin would only take time from the other.
test: export OMP_WAIT_POLICY := PASSIVE
test: export OPENBLAS_NUM_THREADS := 1
# Without bytecode files, each process that a test starts would compile the package again.
test: export PYTHONDONTWRITEBYTECODE :=
test: $(PLAYER)
	$(BIN)/python -m tests.support.find_browser
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(NPM) run --silent check

reference: $(PLAYER)
	$(BIN)/python -m pytest -q -n 2 --dist loadfile -m reference

acceptance: $(PLAYER)
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[sam]"
	$(BIN)/python -m pytest -v -s -m "reference or acceptance"

benchmark: $(PLAYER)
	$(BIN)/python -m benchmarks.step
	$(BIN)/python -m benchmarks.frame
	$(BIN)/python -m benchmarks.tracking
	$(BIN)/python -m benchmarks.decode
	$(BIN)/python -m benchmarks.player
	$(BIN)/python -m benchmarks.wardrobe
	$(BIN)/python -m benchmarks.skeleton
	$(BIN)/python -m benchmarks.avatar
	$(BIN)/python -m benchmarks.input
	$(BIN)/python -m benchmarks.video_input
	$(BIN)/python -m benchmarks.resume
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.full_size
	$(BIN)/python -m benchmarks.time_to_quality
	$(BIN)/python -m benchmarks.long_take
	$(BIN)/python -m benchmarks.studio_group
	$(BIN)/python -m benchmarks.against_release

gpu-kit:
	rm -rf $(KIT)
	$(PYTHON) -m pip download --quiet --no-deps --only-binary :all: -c constraints.txt --dest $(KIT) \
		--python-version $(KIT_PYTHON) $(addprefix --platform ,$(KIT_PLATFORMS)) $(KIT_PACKAGES)

gpu-check: $(if $(filter $(BIN)/python,$(GPU_PYTHON)),$(READY))
	$(GPU_PYTHON) -m benchmarks.gpu_check $(GPU_CHECK_FLAGS)
