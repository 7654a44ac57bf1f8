# Needs Python, make and a C++ compiler. The rest is installed into .venv on first use.

PYTHON ?= python3
# all, native (this machine's fastest), or names such as "baseline;avx2".
INSTRUCTION_SETS ?= all

BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
CMAKE := "$(BIN)/cmake"
PIP := "$(BIN)/python" -m pip install --quiet --disable-pip-version-check
CPP_SOURCES = $(shell find cpp bench -name '*.[ch]pp' -not -path 'cpp/third_party/*')

# $(call compile,FOLDER,OPTIONS) configures and builds incrementally.
compile = $(CMAKE) -S . -B build/$(1) -G Ninja --log-level=WARNING $(2) && $(CMAKE) --build build/$(1)

.PHONY: build demo test quick-test lint format microbench sanitize wheel clean
.NOTPARALLEL:

build: .venv/group-build .venv/package
	$(call compile,core,-DPython_EXECUTABLE="$(BIN)/python" \
	  -DMALOCATE_INSTRUCTION_SETS="$(INSTRUCTION_SETS)" -DMALOCATE_MICROBENCHMARKS=$(MICROBENCHMARKS))
	rm -f python/malocate/_native/*.so
	$(CMAKE) --install build/core --prefix python > /dev/null

demo quick-test: INSTRUCTION_SETS = native

demo: build
	"$(BIN)/malocate" demo

test quick-test: .venv/extra-test build
	"$(BIN)/pytest" $(PYTEST_ARGS)

lint: .venv/group-lint .venv/extra-test
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	@"$(BIN)/clang-format" --dry-run --Werror $(CPP_SOURCES)

format: .venv/group-lint
	"$(BIN)/ruff" format
	@"$(BIN)/clang-format" -i $(CPP_SOURCES)

# Needs Google Benchmark (Debian: libbenchmark-dev).
microbench: MICROBENCHMARKS = ON
microbench: build
	for isa in $$("$(BIN)/python" -c 'from malocate._native import available; print(*available)'); do \
	  build/core/bench/micro/microbench_$$isa $(BENCHMARK_ARGS) || exit; \
	done

# Needs GoogleTest (Debian: libgtest-dev). The thread sanitizer cannot share a build with the others.
sanitize: sanitize-address+undefined sanitize-thread

comma := ,
sanitize-%: .venv/group-build
	$(call compile,$@,-DMALOCATE_PYTHON=OFF -DMALOCATE_CORE_TESTS=ON \
	  -DMALOCATE_INSTRUCTION_SETS=native -DCMAKE_BUILD_TYPE=Sanitize \
	  -DCMAKE_CXX_FLAGS="-O1 -g1 -D_GLIBCXX_ASSERTIONS -fsanitize=$(subst +,$(comma),$*) -fno-sanitize-recover=all")
	"$(BIN)/ctest" --test-dir build/$@ --verbose

# The wheel is built from the sdist, which shows that the sdist is complete.
wheel: .venv/group-build .venv/group-release
	rm -rf dist wheelhouse
	MALOCATE_INSTRUCTION_SETS="$(INSTRUCTION_SETS)" "$(BIN)/python" -m build
	"$(BIN)/auditwheel" repair dist/*.whl

clean:
	rm -rf .venv build dist wheelhouse python/malocate/_native/*.so

.venv/ready:
	$(PYTHON) -m venv .venv
	$(PIP) 'pip>=25.1'
	touch $@

.venv/group-%: pyproject.toml .venv/ready
	$(PIP) --group $*
	touch $@

# The package is installed without its core, which `build` compiles in place.
.venv/package: pyproject.toml .venv/ready
	$(PIP) --config-settings=wheel.cmake=false --editable .
	touch $@

.venv/extra-test: .venv/package
	$(PIP) --config-settings=wheel.cmake=false --editable '.[test]'
	touch $@
