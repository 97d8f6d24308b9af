# Every target needs only Python 3.11 or later. To choose one: make PYTHON=/path/to/python TARGET

PYTHON ?= python3 python3.14 python3.13 python3.12 python3.11 python
BIN := .venv/bin
SEEDS ?= 5000
LIVE := tests/integration tests/deploy/test_install.py tests/chaos tests/e2e

.PHONY: help demo test lint unit live chaos soak alerts packages bench schemas docs freeze
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-8s %s\n", $$1, $$2 }' Makefile

demo: .venv/.has-sandbox ## Watch a Secret spread over three real clusters and Kafka
	@$(BIN)/kubecast demo

# Tests on a sandbox mostly wait, so the others run beside them, at a lower priority.
test: .venv/.has-dev ## Run lint, unit and live
	@nice -n 19 $(MAKE) -k lint unit >.venv/unit.log 2>&1 & beside=$$!; \
	trap 'kill $$beside' INT TERM; \
	$(MAKE) live; live=$$?; \
	wait $$beside; unit=$$?; \
	cat .venv/unit.log; \
	[ $$live -eq 0 ] && [ $$unit -eq 0 ]

lint: .venv/.has-dev ## Check format, lint, types and import contracts
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports

unit: .venv/.has-dev ## Run the tests that need no sandbox
	$(BIN)/pytest -m 'not packages and not alerts' $(addprefix --ignore=,$(LIVE))

live: .venv/.has-dev ## Run the tests on real Kafka and API servers, but for the long fault tests
	$(BIN)/pytest -m 'not chaos' $(LIVE)

chaos: .venv/.has-dev ## Run every fault test on a real sandbox
	$(BIN)/pytest tests/chaos
	$(BIN)/pytest -m chaos tests/integration

soak: .venv/.has-dev ## Run the simulation on SEEDS seeds
	$(BIN)/python -m tests.simulation --seeds $(SEEDS)

alerts: .venv/.has-dev ## Test the alerts with promtool: from the PATH, or else unpacked with apt
	$(BIN)/pytest -m alerts tests/deploy

packages: .venv/.has-dev ## Install as the Dockerfile does, from a wheel and from git, and run each
	$(BIN)/pytest -m packages tests/deploy

bench: .venv/.has-dev ## Measure on a real sandbox, and write bench/results.json
	$(BIN)/python -m bench

schemas: .venv/.has-dev ## Write schemas/ from the models
	$(BIN)/python -m kubecast.model.schemas schemas

docs: .venv/.has-dev ## Write the reference pages and the chart's CRDs from the code
	$(BIN)/python -m kubecast_cli.reference

freeze: .venv/.has-dev ## Before a release: write this version's upgrade fixtures anew
	$(BIN)/python -m tests.upgrades.freeze --again

.venv/.has-sandbox .venv/.has-dev: .venv/.has-%: pyproject.toml | $(BIN)/pip
	@echo "Installing kubecast[$*] into .venv"
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@

$(BIN)/pip:
	@for python in $(PYTHON); do \
	  if "$$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then \
	    exec "$$python" -m venv .venv; \
	  fi; \
	done; \
	echo "kubecast needs Python 3.11 or later, and none of these is: $(PYTHON)" >&2; \
	echo "Install one, or name it: make PYTHON=/path/to/python $(MAKECMDGOALS)" >&2; \
	exit 1
