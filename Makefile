# Each target does all its own set-up, in .venv. ARGS is passed on to what it runs.
PYTHON ?= python3
BIN := .venv/bin
export NO_GCE_CHECK := true
export AWS_EC2_METADATA_DISABLED := true
export TF_CPP_MIN_LOG_LEVEL ?= 1
# Installs compile nothing, so the first import must be allowed to.
unexport PYTHONDONTWRITEBYTECODE

LIBRARY := python/tfsnap/_tfsnap_ops.so
CXX_FILES := $(shell find kernels ops -name '*.cc' -o -name '*.h')
OTHER_CXX_FILES := $(wildcard tests/*.cc tests/fuzz/*.cc benchmarks/*/*.cc)
PIP_FLAGS := --disable-pip-version-check --no-compile
# Installs into the environment $(1). CI sets UV to the path of uv, which is several times faster.
install = $(if $(UV),$(UV) pip install --python=$(1),$(1)/bin/python -m pip install $(PIP_FLAGS)) --quiet
PIP = $(call install,.venv)

.PHONY: run test bench bench-peers fuzz lint format library
# TensorFlow logs harmless things as errors, such as that there is no GPU.
run: export TF_CPP_MIN_LOG_LEVEL := 3
run: library
	$(BIN)/python examples/train_while_saving.py $(ARGS)

# Four processes keep two cores busy, since many tests wait.
test: library .venv/tools
	$(BIN)/python -m pytest -n 4 --dist worksteal $(ARGS)

bench: library .venv/peers .venv-peers/ready .tools/minio
	$(BIN)/python benchmarks/run.py $(ARGS)

bench-peers: library .venv/peers .venv-peers/ready
	$(BIN)/python benchmarks/peers.py --peers_python=.venv-peers/bin/python \
		--chart=build/peers.svg $(ARGS)

fuzz: .venv/tensorflow
	$(BIN)/python tests/fuzz/run.py $(ARGS)

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=python $(BIN)/lint-imports --no-cache
	@$(BIN)/clang-format --dry-run --Werror $(CXX_FILES) $(OTHER_CXX_FILES)

format: .venv/tools
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	@$(BIN)/clang-format -i $(CXX_FILES) $(OTHER_CXX_FILES)

library: $(LIBRARY)

$(LIBRARY): $(CXX_FILES) build_config.bzl .venv/tensorflow
	@echo "Building the op library; the first time takes about a minute."
	$(PIP) --no-build-isolation --editable .

.venv/tensorflow: pyproject.toml
	$(PYTHON) -m venv .venv
	$(PIP) "tensorflow>=2.17,<2.23" "setuptools>=77"
	PYTHON=$(BIN)/python ./configure.sh
	touch $@

# PyTorch comes by pip, whose settings may name a build without CUDA, which is far smaller.
.venv/tools: requirements-dev.txt .venv/tensorflow
	$(PIP) -r requirements-dev.txt
	$(BIN)/python -m pip install $(PIP_FLAGS) --quiet torch==2.13.0
	touch $@

.venv/peers: .venv/tools
	$(PIP) array-record grain matplotlib pillow tokenizers
	touch $@

# PyTorch and TensorFlow pin their libraries differently.
.venv-peers/ready:
	$(PYTHON) -m venv .venv-peers
	$(call install,.venv-peers) torch==2.13.0 litdata datasets pylance tokenizers
	touch $@

# A real S3 server. The tests that need it are skipped without it.
.tools/minio:
	micromamba create -q -y -p $(CURDIR)/$@ -c conda-forge minio-server

.venv-oldest/ready:
	$(PYTHON) -m venv .venv-oldest
	$(call install,.venv-oldest) "tensorflow==2.17.*" "keras==3.2.*" "setuptools>=77" \
		psutil pytest pytest-timeout
	touch $@
