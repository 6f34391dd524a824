# A thin front for CMake. Each target first installs what it needs and the machine lacks.

BUILD = build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
# The tests spend most of their time waiting for deadlines.
TEST_JOBS ?= $(shell expr $(JOBS) + 4)
# More for cmake, pytest and ctest, as in: make test PYTEST_FLAGS='-k evict'
CMAKE_FLAGS =
PYTEST_FLAGS =
CTEST_FLAGS =
# What `make` builds, as CMake names it.
TARGET = all
# For each fuzzer. FUZZ_SEED=N in the environment takes other paths than CI does.
FUZZ_SECONDS = 10
# How far clang-tidy's analyzer follows the paths of one function. This is its own default.
ANALYZER_STEPS = 225000

export COTENANT_BUILD = $(abspath $(BUILD))
MAKEFLAGS += --no-print-directory
CTEST = ctest --output-on-failure --no-tests=error --timeout 300 --parallel $(JOBS)

.PHONY: all demo test test-gpu test-two-gpus test-browser test-deploy test-aarch64
.PHONY: sanitize tsan fuzz chaos lint bench install uninstall package clean

all:
	@scripts/install-packages.sh build
	@cmake -S . -B $(BUILD) --log-level=WARNING -DCMAKE_TARGET_MESSAGES=OFF $(CMAKE_FLAGS)
	@MAKEFLAGS=-s cmake --build $(BUILD) --target $(TARGET) --parallel $(JOBS)

demo: all
	@$(BUILD)/bin/cotenant-demo

# The GPU's tests run apart, one at a time. PYTEST_FLAGS may select none of them: pytest's status 5.
test: all
	@scripts/install-packages.sh terminal
	@scripts/install-python-tools.sh test
	cd $(BUILD) && $(CTEST) $(CTEST_FLAGS)
	@scripts/pytest.sh tests -m 'not gpu and not browser and not deploy' -n $(TEST_JOBS) $(PYTEST_FLAGS)
	@scripts/pytest.sh tests -m gpu $(PYTEST_FLAGS) || test $$? = 5

test-gpu: all
	@scripts/pytest.sh tests -m gpu $(PYTEST_FLAGS)

test-two-gpus: all
	@test "$$(nvidia-smi -L | grep -c '^GPU')" -ge 2 || { echo 'This needs two GPUs.' >&2; exit 1; }
	@scripts/pytest.sh tests -m 'gpu and two_gpus' $(PYTEST_FLAGS)

test-browser: all
	@scripts/install-packages.sh browser
	@scripts/pytest.sh tests/page -m browser $(PYTEST_FLAGS)

test-deploy: all
	@scripts/get-kubernetes.sh
	@scripts/pytest.sh tests/deploy -m deploy $(PYTEST_FLAGS)

sanitize:
	@$(MAKE) test BUILD=$(BUILD)/sanitize \
	    CMAKE_FLAGS='$(CMAKE_FLAGS) -DCOTENANT_SANITIZE=address,undefined'

# Only what has threads is worth ThreadSanitizer's time, and the policy has none.
THREADED = $(shell grep -l pthread_create tests/driver/*.c | xargs basename -s .c)
tsan:
	@$(MAKE) BUILD=$(BUILD)/tsan CMAKE_FLAGS='$(CMAKE_FLAGS) -DCOTENANT_SANITIZE=thread'
	@scripts/install-python-tools.sh test
	cd $(BUILD)/tsan && $(CTEST) -R '^unit/' -E '^unit/policy/'
	@COTENANT_BUILD=$(COTENANT_BUILD)/tsan scripts/pytest.sh tests/driver tests/chaos -m 'not gpu' \
	    -k 'not native and (chaos $(THREADED:%=or %))' -n $(TEST_JOBS) $(PYTEST_FLAGS)

# qemu keeps books on every page of a reservation, so the simulator gets a small address space.
test-aarch64:
	@scripts/install-packages.sh aarch64
	@scripts/get-arm64-libraries.sh
	@$(MAKE) BUILD=$(BUILD)/aarch64 \
	    CMAKE_FLAGS='$(CMAKE_FLAGS) -DCMAKE_TOOLCHAIN_FILE=$(CURDIR)/cmake/aarch64.cmake'
	@scripts/install-python-tools.sh test
	@COTENANT_BUILD=$(COTENANT_BUILD)/aarch64 COTENANT_EMULATOR=qemu-aarch64 \
	    QEMU_LD_PREFIX=/usr/aarch64-linux-gnu QEMU_RESERVED_VA=8G \
	    scripts/pytest.sh tests/loader -m 'not gpu' -n $(TEST_JOBS) $(PYTEST_FLAGS)

fuzz:
	@scripts/install-packages.sh fuzz
	@CC=clang $(MAKE) BUILD=$(BUILD)/fuzz TARGET=fuzzers \
	    CMAKE_FLAGS='$(CMAKE_FLAGS) -DCOTENANT_SANITIZE=address,undefined,fuzzer-no-link'
	@scripts/fuzz.sh $(BUILD)/fuzz $(FUZZ_SECONDS) $(JOBS)

chaos: all
	@scripts/install-packages.sh python
	python3 tests/chaos/run.py --hand-overs 10000

lint: all
	@scripts/lint.sh $(BUILD) $(JOBS) $(ANALYZER_STEPS)

bench: all
	@scripts/install-packages.sh python
	python3 bench/run.py

# LD_PRELOAD=libcotenant.so finds /usr/local/lib only through the loader's cache.
LDCONFIG = [ '$(DESTDIR)$(PREFIX)' != /usr/local ] || [ ! -w /etc ] || /sbin/ldconfig

install: all
	cmake --install $(BUILD) --prefix '$(PREFIX)'
	@$(LDCONFIG)

uninstall: all
	@scripts/uninstall.sh $(BUILD) '$(PREFIX)'
	@$(LDCONFIG)

package: all
	@scripts/install-packages.sh package
	@cpack --config $(BUILD)/CPackConfig.cmake

clean:
	rm -rf $(BUILD)
