# A thin front for CMake. Each target first installs what it needs and the machine lacks.

BUILD = build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
# More for cmake and for pytest, as in: make test PYTEST_FLAGS='-k evict'
CMAKE_FLAGS =
PYTEST_FLAGS =

export COTENANT_BUILD = $(abspath $(BUILD))
MAKEFLAGS += --no-print-directory

.PHONY: all demo test test-gpu sanitize lint bench install clean

all:
	@scripts/install-packages.sh build
	@cmake -S . -B $(BUILD) --log-level=WARNING -DCMAKE_TARGET_MESSAGES=OFF $(CMAKE_FLAGS)
	@MAKEFLAGS=-s cmake --build $(BUILD) --parallel $(JOBS)

demo: all
	@$(BUILD)/bin/cotenant-demo

test: all
	@scripts/install-python-tools.sh test
	cd $(BUILD) && ctest --output-on-failure --no-tests=error --timeout 300 --parallel $(JOBS)
	@scripts/pytest.sh tests -m 'not gpu' -n $(JOBS) $(PYTEST_FLAGS)
	@scripts/pytest.sh tests -m gpu $(PYTEST_FLAGS)

test-gpu: all
	@scripts/pytest.sh tests -m gpu $(PYTEST_FLAGS)

sanitize:
	@$(MAKE) test BUILD=$(BUILD)/sanitize \
	    CMAKE_FLAGS='$(CMAKE_FLAGS) -DCOTENANT_SANITIZE=address,undefined'

lint: all
	@scripts/lint.sh $(BUILD) $(JOBS)

bench: all
	@scripts/install-packages.sh python
	python3 bench/run.py

install: all
	cmake --install $(BUILD) --prefix '$(PREFIX)'

clean:
	rm -rf $(BUILD)
