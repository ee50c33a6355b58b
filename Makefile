# Every target does its own set-up, into .venv/ and build/.
PYTHON ?= python3
JOBS ?= $(shell nproc)
# For the unoptimised builds, since GCC's optimiser warns falsely inside std::string. It is off so
# that a newer compiler's new warning does not stop the tests. `make lint` refuses Clang's warnings.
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
WITH_CCACHE := CMAKE_CXX_COMPILER_LAUNCHER="$$(command -v ccache)"
NVIDIA_HEADERS := -DNVIDIA_INCLUDE="$$(echo $(CURDIR)/.venv/lib/*/site-packages/nvidia/cu13/include)"
WITH_TESTS := -DCMAKE_BUILD_TYPE=None -DSTEPWATCH_TESTS=ON -DSTEPWATCH_PYTHON=ON \
  -DPython_EXECUTABLE=$(BIN)/python $(NVIDIA_HEADERS)

# pyproject.toml explains the marks. Tests that measure time get the machine to themselves.
PYTEST := .venv/bin/python -m pytest -q --durations=10
in_parallel = $(PYTEST) -n $(JOBS) --maxprocesses=8 --dist=worksteal -m '$(1) and not timing'
one_by_one = $(PYTEST) -m '$(1) and timing'
ON_DEV := STEPWATCH=build/dev/stepwatch PYTHONPATH=$(CURDIR)/build/dev/python
# GCC 12's leak check guesses where a loaded library, such as UCX, has its thread-local data, and
# crashes when the guess is wrong.
ASAN := ASAN_OPTIONS=intercept_tls_get_addr=0
ON_SANITIZED := STEPWATCH=build/sanitize/stepwatch

PRODUCT := CMakeLists.txt pyproject.toml $(shell find cmake include src web python -not -path '*/__pycache__*')
CXX_FILES := $(shell find include src tests bench examples -name '*.[ch]' -o -name '*.[ch]pp')

.PHONY: build demo dev generate check test test-sanitized test-slow test-vendors test-all \
  soak fuzz wheel check-packages check-format lint format bench clean programs ports
.DELETE_ON_ERROR:
.NOTPARALLEL:

build: .venv/bin/stepwatch

demo: build
	.venv/bin/stepwatch summary examples/traces
	@echo
	.venv/bin/stepwatch summary examples/pipeline --top 6
	@.venv/bin/stepwatch summary examples/traces -o build/demo.html
	@.venv/bin/stepwatch summary examples/pipeline -o build/demo-pipeline.html
	@printf '\nThe same as pages:\n%s\n%s\n' "$(CURDIR)/build/demo.html" "$(CURDIR)/build/demo-pipeline.html"

# Unoptimised, and with links to the Python sources in build/dev/python, so an edit is quick to try.
dev: .venv/.test
	$(CONFIGURE) -S . -B build/dev $(WITH_TESTS) -DSTEPWATCH_WERROR=$(WERROR) \
	  -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_CXX_FLAGS=-fpch-preprocess -DCMAKE_LINKER_TYPE=MOLD
	cmake --build build/dev

# After a change to a command's options or tables: Python's functions, and docs/tables.md.
generate: dev .venv/.lint
	$(ON_DEV) .venv/bin/python tools/generate.py

# After each edit. It needs no PyTorch, which the guard's tests import even to be collected.
check: check-format dev
	build/dev/tests/unit_tests --gtest_brief=1
	$(ON_DEV) $(call in_parallel,not (slow or release_only or browser)) --ignore=tests/runtime/guard

# What CI runs: every component, as it is installed.
test: .venv/.torch .venv/.lint programs
	tools/system_packages.sh browser
	tools/system_packages.sh tidy
	build/release/tests/unit_tests --gtest_brief=1
	$(call in_parallel,not slow)
	$(call one_by_one,not slow)

# The C++ tests, and the Python tests that need no PyTorch, under ASan and UBSan.
test-sanitized: .venv/.torch .venv/.lint
	tools/system_packages.sh browser
	$(WITH_CCACHE) $(CONFIGURE) -S . -B build/sanitize $(WITH_TESTS) -DSTEPWATCH_WERROR=$(WERROR) \
	  -DSTEPWATCH_SANITIZE=address,undefined,float-cast-overflow -DSTEPWATCH_BENCH=ON \
	  -DSTEPWATCH_UNITY=ON -DCMAKE_LINKER_TYPE=MOLD
	cmake --build build/sanitize
	$(ASAN) build/sanitize/tests/unit_tests --gtest_brief=1
	$(ON_SANITIZED) $(call in_parallel,not release_only)
	$(ON_SANITIZED) $(call one_by_one,not release_only)

test-slow: .venv/.torch programs ports build/peers/.installed
	tools/system_packages.sh browser
	tools/system_packages.sh monitoring
	$(call in_parallel,slow)
	$(call one_by_one,slow)

# Against what others have released: an older PyTorch from conda-forge, which needs micromamba,
# the training frameworks, and the headers in torch_npu's wheel.
test-vendors: programs build/old-torch/.installed build/frameworks/.installed build/torch-npu/.installed
	$(CXX) -std=c++20 -fsyntax-only -DNEEDS_ASCEND_HEADERS -I src \
	  -isystem build/torch-npu/torch_npu/include tests/programs/ascend_declarations.cpp
	STEPWATCH=$(BIN)/stepwatch build/old-torch/bin/python -m pytest -q tests/runtime/torch \
	  -m 'not (slow and timing)'
	STEPWATCH=$(BIN)/stepwatch build/old-torch/bin/python -m pytest -q \
	  tests/runtime/guard/test_sharded.py -k 'fsdp or tensor or evaluation'
	STEPWATCH=$(BIN)/stepwatch build/frameworks/bin/python -m pytest -q tests/runtime/torch/test_frameworks.py

# Everything. Only the development build compiles each file by itself.
test-all: check-format dev test test-sanitized test-slow test-vendors
	$(MAKE) --no-print-directory lint TIDY=--all

soak: build .venv/.torch
	STEPWATCH_SOAK=$(SEED) .venv/bin/python -m pytest -q tests/runtime/guard -k soak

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

# It needs micromamba. WHEELS="--python 3.12 --processor aarch64" builds fewer.
wheel: .venv/.wheel
	rm -f dist/*.whl
	$(WITH_CCACHE) .venv/bin/python tools/build_wheels.py dist $(WHEELS)

check-packages: wheel
	tools/system_packages.sh emulator
	.venv/bin/python tools/check_wheels.py dist/*.whl
	.venv/bin/python tools/check_packages.py dist

check-format: .venv/.lint
	@printf '%s\n' $(CXX_FILES) | xargs -P $(JOBS) -n 50 clang-format-22 --dry-run --Werror
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/python tools/lint_web.py

# mypy reads PyTorch's types. clang-tidy needs the compiler's flags, but no build.
lint: check-format .venv/.torch
	.venv/bin/mypy
	tools/system_packages.sh tidy
	$(CONFIGURE) -S . -B build/lint $(WITH_TESTS) -DSTEPWATCH_BENCH=ON
	.venv/bin/python tools/clang_tidy.py build/lint $(TIDY)

format: .venv/.lint
	clang-format-22 -i $(CXX_FILES)
	.venv/bin/ruff format

bench: programs .venv/.torch build/peers/.installed
	tools/system_packages.sh bench
	cmake --build build/release --target floor recorder lttng evaluate simulate watch_healthy
	PYTHONPATH=tools .venv/bin/python bench/run.py $(BENCH)

clean:
	rm -rf .venv build dist

.venv/bin/stepwatch: .venv/.build $(PRODUCT)
	@echo "Building stepwatch. The first time, this takes a few minutes."
	$(WITH_CCACHE) $(PIP) install $(PIP_BUILD) --force-reinstall .
	touch $@

# The C++ tests and the programs that replay what fuzzing found, on the release's layers. And the
# recorder's test programs, against the installed library.
programs: build .venv/.test
	cmake --log-level=WARNING build/release -DSTEPWATCH_TESTS=ON $(NVIDIA_HEADERS)
	cmake --build build/release --target unit_tests fuzz_targets
	$(WITH_CCACHE) $(CONFIGURE) -S tests/programs -B build/programs -DCMAKE_BUILD_TYPE=Release \
	  -DCMAKE_PREFIX_PATH=$(CURDIR)/.venv $(NVIDIA_HEADERS)
	cmake --build build/programs

# The recorder under ThreadSanitizer, and for Arm.
ports: .venv/.test
	tools/system_packages.sh arm
	$(WITH_CCACHE) $(CONFIGURE) -S . -B build/threads $(RECORDER_ONLY) -DSTEPWATCH_SANITIZE=thread \
	  -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS=-O1
	$(WITH_CCACHE) $(CONFIGURE) -S . -B build/aarch64 $(RECORDER_ONLY) -DCMAKE_SYSTEM_NAME=Linux \
	  -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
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

.venv/.torch: requirements/torch.txt | .venv/.test
	$(PIP) install -r $<
	touch $@

.venv/.lint: requirements/lint.txt | .venv/.build
	tools/system_packages.sh format
	$(PIP) install -r $<
	touch $@

.venv/.wheel: requirements/wheel.txt tools/system_packages.sh | .venv/.build
	tools/system_packages.sh wheel
	$(PIP) install -r $<
	touch $@

build/peers/.installed: requirements/peers.txt | .venv/.build
	.venv/bin/python -m venv build/peers
	build/peers/bin/python -m pip --quiet install -r $<
	touch $@

build/old-torch/.installed: | .venv/bin/stepwatch
	rm -rf $(@D)
	micromamba create -q -y -p $(CURDIR)/$(@D) -c conda-forge 'pytorch=2.8=cpu_generic*' numpy pip pytest \
	  python=$$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_python_version())')
	ln -s $(CURDIR)/.venv/lib/*/site-packages/stepwatch $$(realpath $(@D)/lib/python3.*/site-packages | head -1)
	$(@D)/bin/python -m pip --quiet install --no-deps muon-optimizer
	touch $@

# It sees the packages of .venv, and leaves them as they are.
build/frameworks/.installed: requirements/frameworks.txt | .venv/.torch
	.venv/bin/python -m venv $(@D)
	echo $(CURDIR)/.venv/lib/*/site-packages > $$(echo $(@D)/lib/*/site-packages)/project.pth
	$(@D)/bin/python -m pip --quiet install -r $<
	touch $@

build/torch-npu/.installed: | .venv/.build
	$(PIP) install --no-deps --upgrade --target $(@D) torch-npu==2.13.0
	touch $@
