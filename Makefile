# Needs Python 3.14 or later, make and a C++ compiler. The rest is installed into .venv on first use.

# Prints the path of an interpreter that is new enough. The second folder escapes .python-version,
# which stops pyenv from running any Python if 3.14 is not among its own.
find_python = for folder in . /; do for name in $(1); do (cd $$folder && $$name -c \
  'import sys; assert sys.version_info >= (3, 14); print(sys.executable)') 2> /dev/null && exit; \
  done; done

PYTHON ?= python3 python3.15 python3.14
# A folder in the checkout. It is not read from the environment, as `clean` removes it.
VENV = .venv
# all, native (this machine's fastest), or names such as "baseline;avx2".
INSTRUCTION_SETS ?= all
PYTEST_ARGS ?= --numprocesses=auto --maxprocesses=8 --dist=worksteal

INTERPRETER := $(shell $(call find_python,$(PYTHON)))
ABI := $(if $(INTERPRETER),$(shell "$(INTERPRETER)" -c \
  'import sysconfig; print(sysconfig.get_config_var("SOABI"))'))
BIN := $(CURDIR)/$(VENV)/bin
export PATH := $(BIN):$(PATH)
CMAKE := "$(BIN)/cmake"
PIP := "$(BIN)/python" -m pip install --quiet --disable-pip-version-check
CPP_SOURCES = $(shell find cpp bench -name '*.[ch]pp' -not -path 'cpp/third_party/*')

# $(call compile,FOLDER,OPTIONS) configures and builds incrementally.
compile = $(CMAKE) -S . -B build/$(1) -G Ninja --log-level=WARNING \
  -DCMAKE_MAKE_PROGRAM="$(BIN)/ninja" $(2) && $(CMAKE) --build build/$(1)

# $(call each_variant,PROGRAM,OPTIONS) runs every build of a program that this CPU can.
each_variant = variants=$$("$(BIN)/python" -c 'from malocate._native import available; print(*available)') \
  && for variant in $$variants; do $(1)_$$variant $(2) || exit; done

.PHONY: tools build demo test quick-test core-test lint format microbench sanitize wheel clean
.NOTPARALLEL:

tools: $(VENV)/group-build $(VENV)/group-lint $(VENV)/extra-test

# Every Python shares one build folder, so a second one recompiles only the bindings.
build: $(VENV)/group-build $(VENV)/package
	$(call compile,core,-U '*Python*' -U '*PYTHON*' -U 'pybind11*' -DPython_EXECUTABLE="$(BIN)/python" \
	  -DMALOCATE_INSTRUCTION_SETS="$(INSTRUCTION_SETS)" \
	  -DMALOCATE_MICROBENCHMARKS=$(MICROBENCHMARKS) -DMALOCATE_CORE_TESTS=$(CORE_TESTS))
	rm -f python/malocate/_native/*.$(ABI).so
	$(CMAKE) --install build/core --prefix python > /dev/null

demo quick-test: INSTRUCTION_SETS = native

demo: build
	"$(BIN)/malocate" demo

test quick-test: $(VENV)/extra-test build
	"$(BIN)/pytest" $(PYTEST_ARGS)

# Needs GoogleTest (Debian: libgtest-dev).
core-test: CORE_TESTS = ON
core-test: build
	$(call each_variant,build/core/cpp/tests/core_tests,--gtest_brief)

lint: $(VENV)/group-lint $(VENV)/extra-test
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	@"$(BIN)/clang-format" --dry-run --Werror $(CPP_SOURCES)

format: $(VENV)/group-lint
	"$(BIN)/ruff" format
	@"$(BIN)/clang-format" -i $(CPP_SOURCES)

# Needs Google Benchmark and Eigen (Debian: libbenchmark-dev, libeigen3-dev).
microbench: MICROBENCHMARKS = ON
microbench: build
	$(call each_variant,build/core/bench/micro/microbench,$(BENCHMARK_ARGS))

# Needs GoogleTest. The thread sanitizer cannot share a build with the others.
sanitize: sanitize-address+undefined sanitize-thread

comma := ,
sanitize-%: $(VENV)/group-build
	$(call compile,$@,-DMALOCATE_PYTHON=OFF -DMALOCATE_CORE_TESTS=ON \
	  -DMALOCATE_INSTRUCTION_SETS=native -DCMAKE_BUILD_TYPE=Sanitize \
	  -DCMAKE_CXX_FLAGS="-O1 -g1 -D_GLIBCXX_ASSERTIONS -fsanitize=$(subst +,$(comma),$*) -fno-sanitize-recover=all")
	"$(BIN)/ctest" --test-dir build/$@ --verbose

# The wheel is built from the sdist, which shows that the sdist is complete.
wheel: $(VENV)/group-build $(VENV)/group-release
	rm -rf dist wheelhouse
	MALOCATE_INSTRUCTION_SETS="$(INSTRUCTION_SETS)" "$(BIN)/python" -m build
	"$(BIN)/auditwheel" repair dist/*.whl

clean:
	rm -rf $(VENV) build dist wheelhouse python/malocate/_native/*.so

# An environment that was made here for another version of Python is replaced.
$(VENV)/ready-$(ABI):
	$(if $(INTERPRETER),,$(error Found no Python 3.14 or later as $(PYTHON): name one with PYTHON=))
	$(if $(wildcard $(VENV)/ready*),rm -rf $(VENV))
	test -e $(VENV)/pyvenv.cfg || "$(INTERPRETER)" -m venv $(VENV)
	touch $@

$(VENV)/group-%: pyproject.toml $(VENV)/ready-$(ABI)
	$(PIP) --group $*
	touch $@

# The package is installed without its core, which `build` compiles in place.
$(VENV)/package: pyproject.toml $(VENV)/ready-$(ABI)
	$(PIP) --config-settings=wheel.cmake=false --editable .
	touch $@

$(VENV)/extra-test: $(VENV)/package
	$(PIP) --config-settings=wheel.cmake=false --editable '.[test]'
	touch $@
