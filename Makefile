PYTHON ?= python3
BIN := .venv/bin
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
export PATH := $(CURDIR)/$(BIN):$(PATH):$(CURDIR)/.venv/mongodb/bin:$(CURDIR)/.venv/docker-compose/bin
PATH := $(PATH):$(CURDIR)/.venv/mongosh/node_modules/.bin:$(CURDIR)/.venv/nodejs/bin
export PLAYWRIGHT_BROWSERS_PATH := $(CURDIR)/.venv/browsers
# The tests start hundreds of processes, which would each compile hessflow anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo dashboard test quick test-ocp floors lint services debian browser

demo: .venv/demo.installed
	$(BIN)/hessflow demo --store hessflow.db

.PHONY: docs
docs: .venv/demo.installed
	$(UV_INSTALL) .venv --editable ".[docs]"
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs . site

dashboard: .venv/demo.installed
	$(BIN)/hessflow dashboard --store hessflow.db

# Three processes keep two cores busy, since many tests wait for a worker or a server.
test: .venv/test.installed services browser
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder $(ARGS)

quick: .venv/test.installed
	$(BIN)/pytest -n 2 --dist loadfile -p tests.quick -q -rfE $(ARGS)

# One test submits a job from the ordinary environment.
test-ocp: .venv/ocp.installed .venv/demo.installed services
	.venv/ocp/bin/pytest tests/potentials/ocp/test_models.py $(ARGS)

floors: $(BIN)/uv services
	$(BIN)/python tests/floors.py $(ARGS)

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# $(call install,NAME[,PACKAGES]): from conda-forge, into .venv/NAME.
install = { \
	test -n "$(CONDA)" || { echo "No micromamba, mamba or conda to install $(1)." >&2; false; } && \
	"$(CONDA)" create --yes --quiet --prefix "$(CURDIR)/.venv/$(1)" --override-channels --channel conda-forge $(or $(2),$(1)); }

services: | $(BIN)/pip
	@command -v mongod >/dev/null || $(call install,mongodb)
	@test -d .venv/qe/share/sssp || $(call install,qe,qe sssp) || true
	@docker compose version >/dev/null 2>&1 || command -v docker-compose >/dev/null || $(call install,docker-compose) || true
	@command -v mongosh >/dev/null || command -v npm >/dev/null || $(call install,nodejs) || true
	@command -v mongosh >/dev/null || npm install --silent --prefix .venv/mongosh --ignore-scripts \
		--omit=optional --no-audit --no-fund mongosh@2.12.0 || true

# conda-forge has no Chromium and no working LaTeX. Root takes Debian's.
DEBIAN := $(if $(shell command -v chromium || command -v google-chrome),,chromium) \
	$(if $(shell command -v firefox-esr || command -v firefox),,firefox-esr) \
	$(if $(shell command -v pdflatex),,texlive-latex-base)
debian:
	@test -z "$(strip $(DEBIAN))" || { test "$$(id -u)" = 0 && apt-get update -qq \
		&& DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $(DEBIAN) >/dev/null; } || true

# Anyone else gets Playwright's Chromium, into .venv.
browser: debian .venv/test.installed
	@command -v chromium >/dev/null || command -v google-chrome >/dev/null \
	|| $(BIN)/playwright install --only-shell chromium || true

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# pip takes torch, since it knows where this machine keeps its own build. The version is fairchem's.
$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --no-deps uv torch==2.13.0

UV_INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python

.venv/demo.installed: pyproject.toml | $(BIN)/uv
	$(UV_INSTALL) .venv --editable ".[sevennet,saddle,dashboard]"
	touch $@

.venv/test.installed: pyproject.toml | $(BIN)/uv
	$(UV_INSTALL) .venv --editable ".[sevennet,fairchem,vasp,saddle,dashboard,dev]"
	touch $@ .venv/demo.installed

# The environment of docs/ocp.md.
.venv/ocp/bin/python: | $(BIN)/pip
	$(call install,ocp,python=3.11 pip 'numpy<2' 'pytorch=2.4.1=cpu*' 'pytorch_scatter=*=cpu*' pytorch_sparse)

.venv/ocp.installed: pyproject.toml | .venv/ocp/bin/python $(BIN)/uv
	$(UV_INSTALL) .venv/ocp --editable ".[ocp,saddle]" pytest hypothesis
	touch $@
