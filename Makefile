# Every target sets up what it needs, in .venv and .tools.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# Twice as many workers as there are cores, since many tests wait for a child.
SPREAD = -n $(shell $(PYTHON) -c 'import os; print(min(os.cpu_count() * 2, 12))') --dist worksteal
PYTEST = $(BIN)/python -m pytest $(SPREAD)
# The tests start thousands of Python processes, which would each compile the package.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo generate test test-slow test-hermes test-install test-lowest test-typescript lint docs

demo: $(VENV)/.base
	@$(BIN)/gjc-sdk demo

test: $(VENV)/.test
	$(PYTEST) -m 'not slow'

test-slow: $(VENV)/.test
	$(PYTEST) -m slow

# What is written from the code: the blocking clients' stubs, the schemas and the pinned names.
generate: $(VENV)/.test $(VENV)/.lint
	$(BIN)/python docs/_generate/stubs.py
	$(BIN)/python docs/_generate/schemas.py
	PIN_PUBLIC_NAMES=1 $(BIN)/python -m pytest -q tests/docs/test_promises.py

# Hermes looks for other services by default, so it runs where there is only loopback.
test-hermes: $(VENV)/.test .tools/hermes/.ready
	HERMES_BIN=$(CURDIR)/.tools/hermes/bin/hermes .ci/loopback-only $(PYTEST) -m hermes
	.ci/beside-hermes .tools/hermes/bin/python

test-typescript: $(VENV)/.test .tools/typescript/.ready
	TYPESCRIPT_BIN=$(CURDIR)/.tools/typescript/node_modules/.bin $(PYTEST) -m typescript

# These use every dependency. The other tests mostly repeat the same calls against other faults.
USE_DEPENDENCIES = classify cli mcp released toolkit transport typing webhook \
	hermes/test_install.py operate/test_output.py operate/test_results.py afk/test_watchdog.py

# They bring an old anyio, whose plugin a new pytest refuses. A connection that is cancelled as it
# opens has been seen to stay unclosed there, so only the other targets check for that.
test-lowest: .tools/lowest/.ready
	.tools/lowest/bin/python -m pytest -p no:anyio -p no:unraisableexception $(SPREAD) \
		$(addprefix tests/,$(USE_DEPENDENCIES))

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict
	$(BIN)/python -m pytest -q tests/docs/check_site.py

# The manual's install commands, as printed.
test-install: $(VENV)/.docs
	$(BIN)/python -m pytest -q tests/docs/check_install.py

$(VENV)/.base: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "gjc-sdk needs Python 3.11 or newer: name one with PYTHON=")'
	$(PYTHON) -m venv $(VENV)
	$(PIP) 'pip>=25.1'
	$(PIP) --editable .
	@touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.docs: $(VENV)/.%: $(VENV)/.base
	$(PIP) --editable '.[serve]' --group $*
	@touch $@

.tools/hermes/.ready:
	$(PYTHON) -m venv .tools/hermes
	.tools/hermes/bin/python -m pip install --quiet 'hermes-agent[mcp]==0.19.0' aiohttp
	@touch $@

.tools/lowest/.ready: pyproject.toml
	$(PYTHON) -m venv --clear .tools/lowest
	.tools/lowest/bin/python -m pip install --quiet 'pip>=25.1'
	.tools/lowest/bin/python -m pip install --quiet --editable '.[serve]' --group test \
		$$(sed -n '/^dependencies/,/^.dependency-groups/p' pyproject.toml \
			| grep -o '[^"]*>=[0-9.]*' | sed 's/\[.*]//; s/>=/==/')
	@touch $@

.tools/typescript/.ready:
	npm install --silent --no-save --no-package-lock --prefix .tools/typescript \
		typescript@5 @types/node@22 tsx@4 bun@1
	@touch $@
