PYTHON ?= python3
PYTHONS ?= $(PYTHON)
WARNINGS_AS_ERRORS ?= OFF
FUZZ_SECONDS ?= 1200
# The tests that exercise a dependency's own API.
MINIMUM_TESTS ?= $(wildcard $(patsubst %,tests/*/test_%.py,column_types control dask frames \
	import_sklearn input inspection onnx sklearn sparse versions))

BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export PYTHONS WARNINGS_AS_ERRORS
# Compiling only the modules that are imported is faster than compiling every installed one. Without
# cached bytecode, each test that starts an interpreter would compile them again.
INSTALL := $(BIN)/pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE
PRINT_DEPENDENCIES := import sys, tomllib; \
	print(*tomllib.load(sys.stdin.buffer)["project"]["dependencies"], sep="\n")
CPP_FILES = $(shell find bench cpp examples tests -name '*.[ch]pp')

.DELETE_ON_ERROR:
.PHONY: build demo test lint format bench wheel check-wheel check-platforms \
	check-minimums check-sanitizers fuzz clean

# The C++ tests reuse the objects in build/cpp, so CXX defaults to the compiler that CMake selects.
build: .venv/build-group .venv/dependencies
	CXX="$${CXX:-c++}" $(INSTALL) --no-deps --no-build-isolation --editable . -Cbuild-dir=build/cpp \
		-Ccmake.define.CMAKE_COMPILE_WARNING_AS_ERROR=$(WARNINGS_AS_ERRORS)

demo: build
	$(BIN)/python examples/demo.py

test: build .venv/check-group
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

lint: .venv/check-group
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CPP_FILES)

format: .venv/check-group
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CPP_FILES)

bench:
	bench/run

# Each wheel is built from the sdist, which verifies that the sdist is complete.
wheel: .venv/wheel-group
	rm -rf dist build/unrepaired
	$(BIN)/python -m build --sdist
	for python in $(PYTHONS); do \
		$(BIN)/pip --python "$$(command -v $$python)" wheel --no-deps --no-cache-dir \
			--wheel-dir build/unrepaired dist/*.tar.gz || exit; \
	done
	$(BIN)/auditwheel repair --wheel-dir dist build/unrepaired/*.whl

check-wheel: wheel .venv/check-group
	$(BIN)/pytest tests/platform/check_wheel.py

check-platforms: build .venv/check-group
	$(BIN)/pytest tests/platform/check_platforms.py

# Old releases call deprecated functions of the newest versions of their own dependencies.
check-minimums: .venv/build-group
	rm -rf build/minimums
	$(PYTHON) -m venv build/minimums
	CXX="$${CXX:-c++}" $(BIN)/pip wheel --quiet --no-deps --no-build-isolation . -Cbuild-dir=build/cpp \
		-Ccmake.define.CMAKE_COMPILE_WARNING_AS_ERROR=$(WARNINGS_AS_ERRORS) --wheel-dir build/minimums
	$(BIN)/python tests/tools/minimum_versions.py > build/minimums/requirements.txt
	build/minimums/bin/pip install --quiet build/minimums/*.whl -r build/minimums/requirements.txt \
		hypothesis optuna pytest shap
	build/minimums/bin/pytest -W ignore::DeprecationWarning $(MINIMUM_TESTS)

check-sanitizers: .venv/build-group .venv/check-group
	$(BIN)/python tests/tools/sanitizers.py address thread

fuzz: build .venv/check-group
	$(BIN)/python tests/tools/fuzz.py $(FUZZ_SECONDS)

clean:
	rm -rf .venv build dist

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip>=25.1'

.venv/%-group: pyproject.toml .venv/pyvenv.cfg
	$(INSTALL) --group $*
	touch $@

# With --jobs, these prerequisites let the check group install during the build, but never at the
# same time as another installation of dependencies.
.venv/check-group: .venv/dependencies
.venv/dependencies: .venv/build-group
	$(BIN)/python -c '$(PRINT_DEPENDENCIES)' < pyproject.toml > $@
	$(INSTALL) --requirement $@
