# Each target builds the environment it needs, from the versions in pins/. See docs/install.md.

export PYTHON ?= python3
export TORCH_INDEX
# Debian keeps mosquitto in sbin, which is not on an ordinary user's path.
export PATH := $(PATH):/usr/sbin
# Packages are installed uncompiled, and compiled once when first imported.
unexport PYTHONDONTWRITEBYTECODE

PINS := pyproject.toml pins/gateway.txt pins/workstation.txt
WORKERS ?= 3
ARCH ?= aarch64
GATEWAY_PYTHON ?= 3.11

# Together these take several minutes, which `test` does not have.
LONG := tests/chain tests/gains tests/life/test_life.py \
	tests/workbench/test_life.py tests/preparation/test_wide.py \
	tests/jobs/test_examples.py tests/fleet

.PHONY: demo test test-long interop environment peers lint archive pins

demo: .venv-demo/ready
	.venv-demo/bin/softgauge demo --workbench $(ARGS)

test: | .venv/bin/pip
	@$(MAKE) --no-print-directory --jobs 2 lint peers
	.venv/bin/pytest --numprocesses $(WORKERS) --dist loadfile -ra $(LONG:%=--ignore=%) $(ARGS)

test-long: .venv/ready peers
	.venv/bin/pytest --numprocesses $(WORKERS) --dist loadfile -ra $(LONG) $(ARGS)

interop: .venv/ready peers
	@scripts/get-interop
	CI=true .venv/bin/pytest interop -ra $(ARGS)

environment: .venv/ready

peers:
	@scripts/get-peers

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/lint-imports --no-logo
	.venv/bin/mypy

archive: | .venv/bin/pip
	.venv/bin/python deploy/build_archive.py --arch $(ARCH) --python $(GATEWAY_PYTHON)

pins: .venv/ready
	.venv/bin/python scripts/pins.py

.venv/bin/pip .venv-demo/bin/pip:
	@scripts/make-venv $(@:/bin/pip=)

.venv/ready: $(PINS) | .venv/bin/pip
	@scripts/fill-venv .venv dev
	@touch $@

.venv-demo/ready: $(PINS) | .venv-demo/bin/pip
	@scripts/fill-venv .venv-demo demo
	@touch $@
