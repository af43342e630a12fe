SYSTEM_PYTHON ?= python3
PYTHON := .venv/bin/python
PIP_INSTALL := $(PYTHON) -m pip install --quiet
# In place and without isolation, so that only changed C++ is compiled again.
BUILD_IN_PLACE := --no-build-isolation --config-settings=build-dir=build/editable --editable

export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test lint acceptance bench accuracy accuracy-locate accuracy-people bench-backends backend-check install install-check
.PHONY: accuracy-events accuracy-saliency saliency-weights bench-live accuracy-live

# make demo VIDEO=hall.mp4 FIND="a dog, a person": make passes both on in the environment.
demo: install
	@$(PYTHON) examples/demo.py

test: install lint
	OMP_WAIT_POLICY=passive $(PYTHON) -m pytest -n 2 --dist loadgroup

lint: install
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	.venv/bin/lint-imports --no-cache

acceptance: install
	$(PYTHON) -m pytest -s -m acceptance tests/acceptance tests/manual

# make install-check PYTHONS="python3.10 python3.14" compiles twice for each. Its git install sees only commits.
PYTHONS ?= $(SYSTEM_PYTHON)
install-check: install
	PYTHONS="$(PYTHONS)" $(PYTHON) -m pytest -s -m install tests/service/test_installs.py

# make bench BENCH="--only saliency --inputs thumbnail" measures just that.
bench: install
	$(PYTHON) -m benchmarks.speed $(BENCH)

accuracy: install
	$(PYTHON) -m benchmarks.find.accuracy

bench-live: install
	$(PYTHON) -m benchmarks.live.speed

accuracy-locate accuracy-people accuracy-events accuracy-saliency accuracy-live: accuracy-%: install
	$(PYTHON) -m benchmarks.$*.accuracy

# The built-in readout. The encoder is frozen, so its weights are downloaded and not shipped.
saliency-weights: install
	$(PYTHON) -m kinelens train saliency ../shared/data/osie --subset first:400 -o build/osie
	cp build/osie/config.json build/osie/saliency.safetensors export/kinelens_export/saliency/osie/

bench-backends: install
	$(PYTHON) -m benchmarks.deploy.cpu

# Like gpu-check, with the machine's own Python. That also needs the export extra's packages, and pycuda.
backend-check: gpu-build
	$(GPU_ENV) $(GPU_PYTHON) -m benchmarks.deploy.gpu --results $(OPS_RESULTS) $(if $(MODELS),--models $(MODELS))
	$(GPU_ENV) $(GPU_PYTHON) -m pytest tests/deploy/test_contract.py -m gpu -q -rs -p no:cacheprovider

install: .venv/.dependencies
	$(PIP_INSTALL) --no-deps $(BUILD_IN_PLACE) .

.venv/.dependencies: pyproject.toml
	@echo "Setting up .venv. The first time, this installs PyTorch and compiles the kernels."
	test -x $(PYTHON) || $(SYSTEM_PYTHON) -m venv .venv
	$(PIP_INSTALL) "pip>=23.1" "setuptools>=70.1" scikit-build-core pybind11 cmake ninja
	$(PIP_INSTALL) $(BUILD_IN_PLACE) ".[dev]"
	touch $@

include kernels/kernels.mk
