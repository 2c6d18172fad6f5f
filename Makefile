# `make demo` and `make test` set up .venv when they need it.

PYTHON ?= python3
VENV := .venv
# The ROS wheels set these for their own environment, and would lead another one astray.
unexport _ROS_WHEELS_BOOTSTRAP_COMPLETE

BUILT_FROM := pyproject.toml setup.py CMakeLists.txt package.xml \
	$(wildcard msg/*.msg launch/*.py config/*.yaml config/*.rviz config/*/*.yaml)
BENCHMARKS := $(basename $(notdir $(shell grep -l __main__ benchmarks/*.py)))
# These time several processes by the clock, and so they need the machine to themselves.
ALONE := commands consensus_ros latency

.PHONY: demo install test test-slow test-jazzy test-oldest lint bench lock

demo: $(VENV)/.package  ## Options go in ARGS, as in `make demo ARGS="--agents 8"`.
	$(VENV)/bin/arm-learning demo $(ARGS)

install: $(VENV)/.package $(VENV)/.dev

test: install
	$(VENV)/bin/python -m pytest -n 2 --dist loadgroup -m "not slow" $(ARGS)

test-slow: install
	$(VENV)/bin/python -m pytest -m slow $(ARGS)

lint: install
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

bench: install $(VENV)/.bench
	$(MAKE) -j2 --output-sync $(addprefix bench-,$(filter-out $(ALONE),$(BENCHMARKS)))
	$(MAKE) -j1 $(addprefix bench-,$(ALONE))

bench-%: install $(VENV)/.bench
	OPENBLAS_NUM_THREADS=1 $(VENV)/bin/python -m benchmarks.$*

# The lock files are complete, so pip has nothing to resolve.
$(VENV)/.run $(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: requirements/%.txt | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --no-deps -r $<
	touch $@

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.package: $(BUILT_FROM) | $(VENV)/.run
	@echo "Building the ROS messages"
	$(VENV)/bin/python -m pip install --quiet --no-deps -e .
	touch $@

# Not in the checkout: CMake refuses to export the headers of a numpy that lies there.
JAZZY ?= $(HOME)/.cache/arm_learning_jazzy
test-jazzy:  ## The ROS tests on the Jazzy wheels.
	$(PYTHON) -m venv $(JAZZY)
	$(JAZZY)/bin/python -m pip install --quiet --no-deps -r requirements/jazzy.txt
	PATH="$(JAZZY)/bin:$$PATH" python -m pip install --quiet --no-deps --no-build-isolation -e .
	$(JAZZY)/bin/python -m pytest -n 2 --dist loadgroup -m "ros and not slow" $(ARGS)

test-oldest:  ## The numerics on Python 3.10, numpy 1.26 and Pinocchio 3, without ROS.
	$(or $(PYTHON_3_10),python3.10) -m venv .venv-oldest
	.venv-oldest/bin/python -m pip install --quiet --no-deps -r requirements/oldest.txt
	PYTHONPATH="$(CURDIR)" .venv-oldest/bin/python -m pytest -n 2 --dist loadgroup -m "not ros and not slow" $(ARGS)

COMPILE := uv pip compile --quiet --python-version 3.10 --no-header --no-annotate
lock:  ## Needs uv.
	$(COMPILE) --universal pyproject.toml --extra dev -o requirements/dev.txt
	$(COMPILE) --universal pyproject.toml -c requirements/dev.txt -o requirements/run.txt
	$(COMPILE) --universal pyproject.toml --extra bench -c requirements/dev.txt -o requirements/bench.txt
	$(COMPILE) --universal requirements/jazzy.in -o requirements/jazzy.txt
	$(COMPILE) requirements/oldest.in --override requirements/oldest-override.in -o requirements/oldest.txt
