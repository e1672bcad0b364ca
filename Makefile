# Needs only Python 3.11 or newer. Choose another with `make PYTHON=python3.12 ...`.
PYTHON ?= python3
NEWEST ?= python3.15
BIN := .venv/bin

# A few minutes of tests that touch every dependency.
QUICK := tests/compiled/test_cache.py tests/readers/test_forms.py tests/engine/test_sweep.py \
	tests/agent/test_store.py tests/report/test_result_views.py tests/serve/test_routes.py

.PHONY: demo serve test test-newest test-lowest lint docs bench wheel clean

demo: .venv/.installed
	$(BIN)/lowloss demo

serve: .venv/.installed
	$(BIN)/lowloss serve --demo

test: .venv/.installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

test-newest:
	$(NEWEST) -m venv --clear build/newest
	build/newest/bin/python -m pip install --quiet --no-compile --editable ".[test]"
	build/newest/bin/pytest $(QUICK)

# Each dependency that pyproject.toml names, at the lowest version that it allows.
test-lowest:
	$(PYTHON) -m venv --clear build/lowest
	build/lowest/bin/python -m pip install --quiet uv
	build/lowest/bin/uv pip install --quiet --python build/lowest --resolution lowest-direct --editable ".[test]"
	build/lowest/bin/pytest $(QUICK)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/.installed
	$(BIN)/python scripts/make_reference.py
	$(BIN)/python scripts/make_picture.py

bench: .venv/.installed-bench build/litellm/.installed
	$(BIN)/python benchmarks/run.py $(ONLY)

# A wheel for this Python and platform, with the compiled code of `lowloss warm` inside. It requires
# the releases of Numba and llvmlite that made the code, since others would not use it.
wheel: .venv/.installed
	rm -rf build/cache
	NUMBA_CACHE_DIR=build/cache $(BIN)/lowloss warm --all-cpus
	LOWLOSS_WHEEL_CACHE=build/cache/lowloss \
	LOWLOSS_WHEEL_PINS="$$($(BIN)/python -m pip list --format freeze | grep -E '^(numba|llvmlite)==')" \
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist .

clean:
	rm -rf .venv build dist src/lowloss/compiled/cached

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[serve]"
	touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) --editable ".[$*]"
	touch $@

# LiteLLM's proxy pins many packages, so it has an environment of its own. Ours come second, as
# docs/gateway.md advises.
build/litellm/.installed: pyproject.toml
	$(PYTHON) -m venv --clear build/litellm
	build/litellm/bin/python -m pip install --quiet uv
	build/litellm/bin/uv pip install --quiet --python build/litellm "litellm[proxy]==1.108.22"
	build/litellm/bin/uv pip install --quiet --python build/litellm -r pyproject.toml --extra serve pytest
	touch $@
