PYTHON ?= python3
BIN := .venv/bin

# uv unpacks in parallel, which matters for torch's 5 GB.
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt
# Every worker process would compile its imports anew where Python may not write bytecode. Libraries' own tests,
# which nothing imports, are left out. CI, where it may, sets COMPILE=true.
COMPILE ?= $(BIN)/python -W ignore -m compileall -qq -j 0 -x '/(tests?|rllib|triton)/' .venv/lib raypad || true

.PHONY: install develop demo test quick lint constraints

install: .venv/installed

develop: .venv/developing

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	$(COMPILE)
	touch $@

.venv/developing: .venv/installed
	$(INSTALL) --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/raypad demo

test: develop
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

quick: develop
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -m 'not slow'

lint: develop
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins what is installed. torch pins its own CUDA libraries, which differ by platform.
constraints:
	$(BIN)/pip list --format freeze --exclude-editable --exclude pip --exclude setuptools \
		| grep -v -E '^(nvidia-|cuda-|triton=)' > constraints.txt
