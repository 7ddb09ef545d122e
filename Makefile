# Each target does all its own set-up, in .venv. ARGS is passed on to what it runs.
PYTHON ?= python3
BIN := .venv/bin
export NO_GCE_CHECK := true
export AWS_EC2_METADATA_DISABLED := true
export TF_CPP_MIN_LOG_LEVEL ?= 1
# Installs compile nothing, so the first import must be allowed to.
unexport PYTHONDONTWRITEBYTECODE

MODULE := python/npsnap/_core.so
OPS := python/tfsnap/_tfsnap_ops.so
CXX_FILES := $(shell find core binding kernels ops tests benchmarks bazel -name '*.cc' -o -name '*.h')
SOURCES := $(filter-out %_test.cc,$(filter core/% binding/% kernels/% ops/%,$(CXX_FILES)))
PIP_FLAGS := --disable-pip-version-check --no-compile
# Installs into the environment $(1). CI sets UV to the path of uv, which is several times faster.
install = $(if $(UV),$(UV) pip install --python=$(1),$(1)/bin/python -m pip install $(PIP_FLAGS)) --quiet
PIP = $(call install,.venv)
BUILD_TOOLS := "setuptools>=77" "nanobind>=3.1,<4"

.PHONY: run test test-core test-trainers bench fuzz lint format library wheel
# TensorFlow logs harmless things as errors, such as that there is no GPU.
run: export TF_CPP_MIN_LOG_LEVEL := 3
run: library
	$(BIN)/python examples/train_while_saving.py $(ARGS)

# Four processes keep two cores busy, since many tests wait.
test: library .venv/tools
	$(BIN)/python -m pytest -n 4 --dist worksteal $(ARGS)

test-trainers: library .venv-trainers/ready
	PYTHONPATH=$(CURDIR)/python .venv-trainers/bin/python -m pytest -n 2 --dist loadfile \
		--confcutdir=tests/trainers tests/trainers/test_*.py $(ARGS)

# This and `fuzz` need the system's libraries, which docs/install.md lists.
test-core: .venv/base
	$(BIN)/python tests/core/run.py $(ARGS)

bench: library .venv/peers .venv-trainers/peers .tools/minio
	$(BIN)/python benchmarks/run.py $(ARGS)

fuzz: .venv/base
	$(BIN)/python tests/fuzz/run.py $(ARGS)

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=python $(BIN)/lint-imports --no-cache
	@$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)

format: .venv/tools
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	@$(BIN)/clang-format -i $(CXX_FILES)

library: $(MODULE) $(OPS)

# One install makes both, so they must not run side by side.
$(OPS): | $(MODULE)
$(MODULE) $(OPS): $(SOURCES) build_config.bzl setup.py .venv/tensorflow
	@echo "Building the native libraries; the first time takes a few minutes."
	TFSNAP_TENSORFLOW=1 $(PIP) --no-build-isolation --editable .

# With no isolation, it reuses the object files of `library`. auditwheel looks for patchelf in PATH.
wheel: .venv/wheel-tools
	rm -rf build/wheel dist/*.whl
	TFSNAP_TENSORFLOW=optional $(BIN)/python -m pip wheel --disable-pip-version-check --quiet --no-build-isolation \
		--no-deps --wheel-dir=build/wheel .
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/auditwheel repair --wheel-dir=dist \
		--exclude='libtensorflow_framework.so*' build/wheel/*.whl

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(PIP) $(BUILD_TOOLS) "numpy>=2"
	touch $@

.venv/tensorflow: .venv/base
	$(PIP) "tensorflow>=2.17,<2.23"
	touch $@

.venv/wheel-tools: .venv/base
	$(PIP) "auditwheel>=6.2" patchelf
	touch $@

# PyTorch comes by pip, whose settings may name a build without CUDA, which is far smaller.
.venv/tools: requirements-dev.txt .venv/tensorflow
	$(PIP) -r requirements-dev.txt
	$(BIN)/python -m pip install $(PIP_FLAGS) --quiet torch==2.13.0
	touch $@

.venv/peers: .venv/tools
	$(PIP) array-record grain matplotlib tokenizers
	touch $@

.venv-trainers/ready: requirements-trainers.txt
	$(PYTHON) -m venv .venv-trainers
	.venv-trainers/bin/python -m pip install $(PIP_FLAGS) --quiet torch==2.13.0
	$(call install,.venv-trainers) -r requirements-trainers.txt
	touch $@

# litData brings torchvision, which nothing here uses. A build for another PyTorch breaks Transformers.
.venv-trainers/peers: .venv-trainers/ready
	$(call install,.venv-trainers) litdata pylance torchdata zephon
	.venv-trainers/bin/python -m pip uninstall --quiet --yes torchvision
	touch $@

# A real S3 server. The tests that need it are skipped without it.
.tools/minio:
	micromamba create -q -y -p $(CURDIR)/$@ -c conda-forge minio-server

.tools/bazel:
	micromamba create -q -y -p $(CURDIR)/$@ -c conda-forge bazel=7.7.1

.venv-oldest/ready: pyproject.toml
	$(PYTHON) -m venv .venv-oldest
	$(call install,.venv-oldest) "tensorflow==2.17.*" "keras==3.2.*" $(BUILD_TOOLS) \
		pillow psutil pytest pytest-timeout
	touch $@
