PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test quick lint constraints

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(PIP_FLAGS) --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/raypad demo

test: install
	$(BIN)/pytest

quick: install
	$(BIN)/pytest -m 'not slow'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins what is installed. torch pins its own CUDA libraries, which differ by platform.
constraints:
	$(BIN)/pip list --format freeze --exclude-editable --exclude pip --exclude setuptools \
		| grep -v -E '^(nvidia-|cuda-|triton=)' > constraints.txt
