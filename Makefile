PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: setup pyradiomics dcmjs demo test coverage docs lint lock

setup: .venv/.installed

.venv/.installed: pyproject.toml requirements.lock
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed.")'
	$(PYTHON) -m venv .venv
	$(PIP) --constraint requirements.lock --editable '.[test,lint]'
	printf '%s\n' ecorad nomogram.lasso.path pathology.nuclei pathology.kernels | \
		xargs -P 3 -I MODULE $(BIN)/python -c 'import MODULE; MODULE.load_kernels()'
	touch $@

# Its build reads NumPy without declaring it, so it cannot be built in isolation.
# A cached build may be for another NumPy, and would then fail to load.
pyradiomics: setup
	$(PIP) setuptools wheel versioneer
	$(PIP) --constraint requirements.lock --no-build-isolation --no-cache-dir pyradiomics==3.0.1

# A viewer's own parser, which one test reads our report with.
dcmjs:
	npm ci --prefix tests/viewer --ignore-scripts --no-audit --no-fund --loglevel error

demo: setup
	$(BIN)/ecorad demo

# Three on two cores, since the tests of servers spend much of their time waiting.
test: setup
	$(BIN)/python -m pytest --numprocesses 3 --dist worksteal

# Compiled code cannot be traced, so small tests run Numba's kernels again as plain Python.
coverage: setup
	$(BIN)/coverage erase
	$(BIN)/coverage run -m pytest --numprocesses 3 --dist worksteal
	NUMBA_DISABLE_JIT=1 $(BIN)/coverage run -m pytest -k 'interpreted or (test_nuclei.py and not glass)'
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report
	$(BIN)/coverage json --quiet -o - | $(BIN)/python -m tests.branches

docs: setup
	$(BIN)/mkdocs build --strict

lint: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: setup
	$(PIP) uv
	$(BIN)/uv pip compile --quiet pyproject.toml --extra test --extra lint --universal \
		--python-version 3.11 --no-annotate --no-header --output-file requirements.lock
