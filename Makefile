PYTHON ?= python3
BIN := .venv/bin
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
export PATH := $(CURDIR)/$(BIN):$(PATH):$(CURDIR)/.venv/mongodb/bin:$(CURDIR)/.venv/docker-compose/bin
PATH := $(PATH):$(CURDIR)/.venv/mongosh/node_modules/.bin:$(CURDIR)/.venv/nodejs/bin
export PLAYWRIGHT_BROWSERS_PATH := $(CURDIR)/.venv/browsers
# The tests start hundreds of processes, which would each compile hessflow anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo dashboard test lint services browser

demo: .venv/demo.installed
	$(BIN)/hessflow demo --store hessflow.db

dashboard: .venv/demo.installed
	$(BIN)/hessflow dashboard --store hessflow.db

test: .venv/test.installed services browser
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# $(call install,PACKAGES): from conda-forge, into a folder named after the first.
install = { \
	test -n "$(CONDA)" || { echo "No micromamba, mamba or conda to install $(1)." >&2; false; } && \
	"$(CONDA)" create --yes --quiet --prefix "$(CURDIR)/.venv/$(firstword $(1))" --override-channels --channel conda-forge $(1); }

services: | .venv/torch.installed
	@command -v mongod >/dev/null || $(call install,mongodb)
	@test -d .venv/qe/share/sssp || $(call install,qe sssp) || true
	@docker compose version >/dev/null 2>&1 || command -v docker-compose >/dev/null || $(call install,docker-compose) || true
	@command -v mongosh >/dev/null || command -v npm >/dev/null || $(call install,nodejs) || true
	@command -v mongosh >/dev/null || npm install --silent --prefix .venv/mongosh --ignore-scripts \
		--omit=optional --no-audit --no-fund mongosh@2.12.0 || true

# conda-forge has no Chromium. Root takes Debian's; anyone else gets Playwright's, into .venv.
browser: .venv/test.installed
	@command -v chromium >/dev/null || command -v google-chrome >/dev/null \
	|| { test "$$(id -u)" = 0 && apt-get update -qq \
		&& DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium >/dev/null; } \
	|| $(BIN)/playwright install --only-shell chromium || true

# torch goes first, at the version that fairchem needs, so that both targets share it.
.venv/torch.installed:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	touch $@

.venv/demo.installed: pyproject.toml .venv/torch.installed
	$(BIN)/pip install --quiet --editable ".[sevennet,saddle,dashboard]"
	touch $@

.venv/test.installed: pyproject.toml .venv/torch.installed
	$(BIN)/pip install --quiet --editable ".[sevennet,fairchem,vasp,saddle,dashboard,dev]"
	touch $@ .venv/demo.installed
