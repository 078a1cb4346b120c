# `make demo` and `make test` set up everything they need in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN = $(abspath $(VENV))/bin

.PHONY: demo test style typecheck setup

demo: setup
	$(BIN)/python examples/make_demo_model.py build/demo.onnx
	$(BIN)/doctor fix build/demo.onnx

test: style typecheck
	$(BIN)/pytest -n auto --dist worksteal

style: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy cannot follow setuptools' package-dir, so the four folders are linked into one tree.
typecheck: setup
	tree=$$(mktemp -d) && mkdir $$tree/doctor && \
	ln -s $(CURDIR)/doctor/* $(addprefix $(CURDIR)/,rules exporter reports) $$tree/doctor/ && \
	(cd $$tree && $(BIN)/mypy --config-file $(CURDIR)/pyproject.toml \
		--cache-dir $(CURDIR)/.mypy_cache doctor); \
	status=$$?; rm -r $$tree; exit $$status

setup: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
