# Every target does its own set-up, into .venv/ and build/.
PYTHON ?= python3
JOBS ?= $(shell nproc)
# CI sets this, for the unoptimised build: a user's newer compiler should not stop the tests with a
# new warning, and GCC's optimiser warns falsely inside std::string.
WERROR ?= OFF

MAKEFLAGS += --no-builtin-rules
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)
export PIP_DISABLE_PIP_VERSION_CHECK := 1
PIP := .venv/bin/python -m pip --quiet

PRODUCT := CMakeLists.txt pyproject.toml $(shell find cmake include src python -not -path '*/__pycache__*')
CXX_FILES := $(shell find include src tests bench examples -name '*.[ch]' -o -name '*.[ch]pp')

.PHONY: build demo test lint format bench clean sanitized
.DELETE_ON_ERROR:
.NOTPARALLEL:

build: .venv/bin/stepwatch

demo: build
	.venv/bin/stepwatch summary examples/traces

test: build sanitized .venv/.test
	build/sanitize/tests/cpp/unit_tests --gtest_brief=1
	STEPWATCH=build/sanitize/stepwatch .venv/bin/python -m pytest -q -m 'not release_only'
	.venv/bin/python -m pytest -q

lint: sanitized .venv/.test .venv/.lint
	clang-format-22 --dry-run --Werror $(CXX_FILES)
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy
	.venv/bin/python tools/clang_tidy.py build/sanitize

format: .venv/.lint
	clang-format-22 -i $(CXX_FILES)
	.venv/bin/ruff format

bench: build build/peers/.installed
	cmake --build build/release --target floor
	PYTHONPATH=tools .venv/bin/python bench/run.py $(BENCH)

clean:
	rm -rf .venv build

.venv/bin/stepwatch: .venv/.build $(PRODUCT)
	@echo "Building stepwatch. The first time, this takes a few minutes."
	$(PIP) install --no-build-isolation --no-deps --force-reinstall \
	  --config-settings=build-dir=build/release \
	  --config-settings=cmake.define.STEPWATCH_BENCH=ON \
	  --config-settings=build.targets=product .
	touch $@

sanitized: .venv/.build
	tools/system_packages.sh test
	cmake -S . -B build/sanitize -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=None \
	  -DSTEPWATCH_SANITIZE=ON -DSTEPWATCH_TESTS=ON -DSTEPWATCH_BENCH=ON -DSTEPWATCH_WERROR=$(WERROR) \
	  -DSTEPWATCH_PYTHON=ON -DPython_EXECUTABLE=$(BIN)/python
	cmake --build build/sanitize

.venv/.build: requirements/build.txt tools/system_packages.sh
	tools/system_packages.sh build
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	$(PIP) install -r $<
	touch $@

.venv/.test: requirements/test.txt | .venv/.build
	$(PIP) install -r $<
	touch $@

.venv/.lint: requirements/lint.txt | .venv/.build
	tools/system_packages.sh lint
	$(PIP) install -r $<
	touch $@

build/peers/.installed: requirements/peers.txt | .venv/.build
	.venv/bin/python -m venv build/peers
	build/peers/bin/python -m pip --quiet install -r $<
	touch $@
