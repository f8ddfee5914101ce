PYTHON ?= python3
BIN := .venv/bin
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
export PATH := $(CURDIR)/$(BIN):$(PATH):$(CURDIR)/.venv/mongodb/bin

.PHONY: demo test lint mongod

demo: .venv/demo.installed
	$(BIN)/hessflow demo --store hessflow.db

test: .venv/test.installed mongod
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

mongod: | .venv/torch.installed
	@command -v mongod >/dev/null && exit 0; \
	test -n "$(CONDA)" || { echo "The tests need mongod, micromamba, mamba or conda on PATH." >&2; exit 1; }; \
	"$(CONDA)" create --yes --quiet --prefix "$(CURDIR)/.venv/mongodb" --override-channels --channel conda-forge mongodb

# torch goes first, at the version that fairchem needs, so that both targets share it.
.venv/torch.installed:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	touch $@

.venv/demo.installed: pyproject.toml .venv/torch.installed
	$(BIN)/pip install --quiet --editable ".[sevennet]"
	touch $@

.venv/test.installed: pyproject.toml .venv/torch.installed
	$(BIN)/pip install --quiet --editable ".[sevennet,fairchem,dev]"
	touch $@ .venv/demo.installed
