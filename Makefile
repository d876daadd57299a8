PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The tests start hundreds of interpreters, each of which would compile adept anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: lab quick test test-colab lint bundle bench pictures

lab: $(VENV)/.has-notebooks  ## Open the first notebook
	$(BIN)/jupyter lab --notebook-dir=. $(LAB_OPTIONS) notebooks/01-chain-rule.ipynb

# These start browsers, kernels or processes, or use large inputs.
SLOW := browser data variables/test_shared_memory.py test_docs.py test_gpt2.py test_interrupts.py \
	test_notebooks.py test_package.py capturing/test_bounded.py checkpoints/test_files.py \
	devices/test_availability.py devices/test_dry_run.py devices/test_memory.py live/test_watch.py \
	devices/test_kernels.py devices/test_workloads.py live/test_findings.py cli/test_check.py \
	tensors/views/test_linear_work.py tensors/views/test_random_programs.py viz/test_folding.py \
	viz/test_large_shapes.py diagnosis/test_healthy.py diagnosis/test_corpus.py \
	onnx/test_dynamic_axes.py precision/test_autocast.py \
	capturing/test_summaries.py nn/test_overrides.py viz/test_devices.py ops/test_formulas.py \
	records/test_saving.py records/test_damage.py capturing/test_edited.py viz/test_forward_mode.py \
	viz/test_canvas.py viz/test_places.py viz/test_lesson_slides.py viz/test_loops.py \
	pytorch comparison/test_planted.py comparison/test_pytorch.py \
	devices/test_draws.py devices/test_foreach.py \
	autograd/test_forward_mode.py viz/test_table.py viz/test_touch.py live/test_lulls.py

quick: $(VENV)/.has-lint $(VENV)/.has-test  ## A few cases of each quick test
	$(BIN)/ruff check .
	$(MAKE) test TEST_OPTIONS="--quiet --cases 3 $(SLOW:%=--ignore=tests/%)"

test: $(VENV)/.has-test  ## Those that need PyTorch, Chromium or CuPy skip without them
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal $(TEST_OPTIONS)

# The magics, the diagnoses, a real widget and CuPy, with Colab's versions. Give it Python 3.13.
test-colab: .venv-colab/.has-pins
	OPENBLAS_NUM_THREADS=1 .venv-colab/bin/pytest -q -n 2 --dist worksteal -m "" \
		tests/browser/test_other_hosts.py::test_notebook_6_with_ipywidgets_7 \
		tests/devices/test_dry_run.py tests/devices/test_exchange.py tests/viz/test_errors.py \
		tests/viz/test_extension.py tests/diagnosis --ignore tests/diagnosis/test_healthy.py

lint: $(VENV)/.has-lint $(VENV)/.has-test extension/node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd extension && npm run --silent types && npm run --silent lint && npm run --silent fresh

bundle: extension/node_modules  ## Rebuild the front end into adept/viz/static
	cd extension && npm run --silent build

bench: $(VENV)/.has-bench $(VENV)/.has-test  ## Needs PyTorch and Chromium
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks

pictures: $(VENV)/.has-test  ## Retake the screenshots, and rerun the notebooks
	$(BIN)/python -m docs.make_pictures
	$(BIN)/python -m notebooks.run

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

.venv-colab/.has-pins: pyproject.toml .ci/colab.txt
	$(PYTHON) -m venv .venv-colab
	.venv-colab/bin/python -m pip install --quiet --no-compile --requirement .ci/colab.txt \
		--editable . pytest pytest-xdist playwright
	touch $@

extension/node_modules: extension/package-lock.json
	cd extension && npm ci --silent
	touch $@
