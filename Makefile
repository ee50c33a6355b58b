# Every target does its own set-up, into .venv/ and build/.
PYTHON ?= python3
JOBS ?= $(shell nproc)
# CI sets this, for the unoptimised build: a user's newer compiler should not stop the tests with a
# new warning, and GCC's optimiser warns falsely inside std::string.
WERROR ?= OFF
SEED ?= 1
FUZZ ?= $(notdir $(wildcard tests/fuzz/inputs/*))
FUZZ_SECONDS ?= 600

MAKEFLAGS += --no-builtin-rules
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)
export CCACHE_BASEDIR := $(CURDIR)
# Without this, ccache passes over every file that uses the precompiled header.
export CCACHE_SLOPPINESS := pch_defines,time_macros,include_file_mtime,include_file_ctime
export PIP_DISABLE_PIP_VERSION_CHECK := 1
PIP := .venv/bin/python -m pip --quiet
PIP_BUILD := --no-build-isolation --no-deps --config-settings=build-dir=build/release \
  --config-settings=cmake.define.STEPWATCH_BENCH=ON --config-settings=build.targets=product
CONFIGURE := cmake -G Ninja --log-level=WARNING
RECORDER_ONLY := -DSTEPWATCH_RECORDER_ONLY=ON -DSTEPWATCH_TESTS=ON
NVIDIA_HEADERS := -DNVIDIA_INCLUDE="$$(echo $(CURDIR)/.venv/lib/*/site-packages/nvidia/cu13/include)"

PRODUCT := CMakeLists.txt pyproject.toml $(shell find cmake include src python -not -path '*/__pycache__*')
CXX_FILES := $(shell find include src tests bench examples -name '*.[ch]' -o -name '*.[ch]pp')

.PHONY: build demo dev test soak fuzz wheel check-packages lint format bench clean sanitized programs
.DELETE_ON_ERROR:
.NOTPARALLEL:

build: .venv/bin/stepwatch

demo: build
	.venv/bin/stepwatch summary examples/traces
	@.venv/bin/stepwatch summary examples/traces -o build/demo.html
	@printf '\nThe same as a page: %s\n' "$(CURDIR)/build/demo.html"

# Unoptimised, and with links to the Python sources in build/dev/python, so an edit is quick to try.
dev: .venv/.test
	$(CONFIGURE) -S . -B build/dev -DCMAKE_BUILD_TYPE=None -DSTEPWATCH_WERROR=$(WERROR) \
	  -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_CXX_FLAGS=-fpch-preprocess -DCMAKE_LINKER_TYPE=MOLD \
	  -DSTEPWATCH_TESTS=ON -DSTEPWATCH_PYTHON=ON -DPython_EXECUTABLE=$(BIN)/python $(NVIDIA_HEADERS)
	cmake --build build/dev

test: build sanitized programs build/peers/.installed
	build/sanitize/tests/cpp/unit_tests --gtest_brief=1
	STEPWATCH=build/sanitize/stepwatch .venv/bin/python -m pytest -q -m 'not release_only'
	.venv/bin/python -m pytest -q

soak: build .venv/.test
	STEPWATCH_SOAK=$(SEED) .venv/bin/python -m pytest -q tests/repair -k soak

fuzz: .venv/.test
	tools/system_packages.sh fuzz
	$(CONFIGURE) -S . -B build/fuzz -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 \
	  -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS=-O1 -DSTEPWATCH_TESTS=ON \
	  -DSTEPWATCH_SANITIZE=fuzzer-no-link,address,undefined,float-cast-overflow
	cmake --build build/fuzz --target fuzz_targets
	for target in $(FUZZ); do \
	  mkdir -p build/fuzz/corpus/$$target && \
	  build/fuzz/tests/fuzz/fuzz_$$target -max_total_time=$(FUZZ_SECONDS) -timeout=20 -max_len=8192 \
	    -close_fd_mask=3 -artifact_prefix=tests/fuzz/inputs/$$target/ \
	    build/fuzz/corpus/$$target tests/fuzz/inputs/$$target || exit 1; \
	done

wheel: .venv/.wheel
	rm -rf build/wheel
	$(PIP) wheel $(PIP_BUILD) --wheel-dir build/wheel .
	.venv/bin/python tools/repair_wheel.py build/wheel/*.whl dist

check-packages: wheel
	.venv/bin/python tools/check_packages.py "$$(ls -t dist/*.whl | head -1)"

lint: sanitized .venv/.lint
	clang-format-22 --dry-run --Werror $(CXX_FILES)
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy
	.venv/bin/python tools/clang_tidy.py build/sanitize

format: .venv/.lint
	clang-format-22 -i $(CXX_FILES)
	.venv/bin/ruff format

bench: build .venv/.test build/peers/.installed
	tools/system_packages.sh bench
	cmake --log-level=WARNING build/release
	cmake --build build/release --target floor recorder lttng
	PYTHONPATH=tools .venv/bin/python bench/run.py $(BENCH)

clean:
	rm -rf .venv build dist

.venv/bin/stepwatch: .venv/.build $(PRODUCT)
	@echo "Building stepwatch. The first time, this takes a few minutes."
	$(PIP) install $(PIP_BUILD) --force-reinstall .
	touch $@

sanitized: .venv/.test
	$(CONFIGURE) -S . -B build/sanitize -DCMAKE_BUILD_TYPE=None -DSTEPWATCH_WERROR=$(WERROR) \
	  -DSTEPWATCH_SANITIZE=address,undefined,float-cast-overflow -DSTEPWATCH_TESTS=ON \
	  -DSTEPWATCH_BENCH=ON -DSTEPWATCH_PYTHON=ON -DPython_EXECUTABLE=$(BIN)/python $(NVIDIA_HEADERS)
	cmake --build build/sanitize

# The recorder's test programs: against the installed library, under ThreadSanitizer, and for Arm.
programs: build .venv/.test
	$(CONFIGURE) -S tests/programs -B build/programs -DCMAKE_BUILD_TYPE=Release \
	  -DCMAKE_PREFIX_PATH=$(CURDIR)/.venv $(NVIDIA_HEADERS)
	$(CONFIGURE) -S . -B build/threads $(RECORDER_ONLY) -DSTEPWATCH_SANITIZE=thread \
	  -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS=-O1
	$(CONFIGURE) -S . -B build/aarch64 $(RECORDER_ONLY) -DCMAKE_SYSTEM_NAME=Linux \
	  -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
	cmake --build build/programs
	cmake --build build/threads --target writer cuda
	cmake --build build/aarch64 --target writer

.venv/.build: requirements/build.txt tools/system_packages.sh
	tools/system_packages.sh build
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	$(PIP) install -r $<
	touch $@

.venv/.test: requirements/test.txt tools/system_packages.sh | .venv/.build
	tools/system_packages.sh test
	$(PIP) install -r $<
	touch $@

.venv/.lint: requirements/lint.txt | .venv/.build
	tools/system_packages.sh lint
	$(PIP) install -r $<
	touch $@

.venv/.wheel: requirements/wheel.txt | .venv/.build
	$(PIP) install -r $<
	touch $@

build/peers/.installed: requirements/peers.txt | .venv/.build
	.venv/bin/python -m venv build/peers
	build/peers/bin/python -m pip --quiet install -r $<
	touch $@
