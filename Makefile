PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
SOURCES := setup.py pyproject.toml $(shell find csrc pointops models -type f -not -name '*.pyc')
SANITIZE := LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0

.PHONY: demo test lint test-python test-stand-in test-sanitized test-packaging bench gpu-check

demo: $(VENV)/.installed
	$(BIN)/pointops decompose sample/rgb.jpg --depth sample/depth.png \
		--intrinsics sample/intrinsics.txt --out result

# Two targets run at a time, so idle OpenMP threads must not spin.
test: lint
	OMP_WAIT_POLICY=passive $(MAKE) -j2 --output-sync test-sanitized test-python test-stand-in test-packaging

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy pointops bench train.py
	find csrc tests -name '*.h' -o -name '*.cpp' -o -name '*.cu' | xargs $(BIN)/clang-format --dry-run -Werror

test-python: $(VENV)/.tools
	$(BIN)/pytest -q

test-stand-in: $(VENV)/.tools
	$(BIN)/pytest -q -m gpu --stand-in

# Every CPU target and the emulated CUDA kernels, under AddressSanitizer. Scope marks are off: one can
# outlive its stack frame, and is then blamed on torch's uninstrumented code when that reuses the stack.
test-sanitized: $(VENV)/.tools
	POINTOPS_BUILD_CUDA=0 CXXFLAGS="-O1 -g1 -fsanitize=address -fno-sanitize-address-use-after-scope" \
		$(BIN)/python -c "import pathlib, setup; setup.build_into(pathlib.Path('build/asan'))"
	$(BIN)/python -m tests.emulator.build
	$(SANITIZE) $(BIN)/pytest -q --capture=sys --small -o pythonpath="build/asan ." -m "cpu_kernels or emulated"

test-packaging: $(VENV)/.tools
	$(BIN)/pytest -q -m packaging

bench: $(VENV)/.tools
	$(BIN)/python -m bench

# Uses the machine's own Python and installs nothing.
gpu-check:
	$(PYTHON) -m bench.gpu_check $(if $(REHEARSE),--rehearse --out build/gpu.json) $(if $(REPORT),--out $(REPORT))

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: $(SOURCES) | $(BIN)/python
	$(PIP) .
	touch $@

# Here a register spill in any CUDA kernel is an error. Open3D needs three system libraries, and the
# viewer's test a browser.
$(VENV)/.tools: $(SOURCES) | $(BIN)/python
	NVCCFLAGS="-Xptxas=--warn-on-spills,--warning-as-error" $(PIP) ".[test]"
	$(BIN)/python -c "import open3d" 2>/dev/null && command -v chromium || { \
		sudo=$$([ $$(id -u) = 0 ] || echo sudo); \
		$$sudo apt-get update -qq && $$sudo apt-get install -y -qq --no-install-recommends \
			libgl1 libegl1 libusb-1.0-0 chromium; }
	touch $@ $(VENV)/.installed
