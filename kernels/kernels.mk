# Targets for the kernels. The main Makefile includes this file.

OPS_RESULTS ?= benchmarks/results

.PHONY: bench-ops
bench-ops: install
	$(PYTHON) -m benchmarks.ops cpu --results $(OPS_RESULTS)

# gpu-check works offline, with the machine's own Python. That needs torch, torchvision, pytest, hypothesis,
# scikit-build-core and pybind11; if it has CuPy, CuPy is tested too.
GPU_PYTHON ?= python3
GPU_BUILD := build/gpu
GPU_ENV := PYTHONPATH=$(GPU_BUILD)/site$(if $(PYTHONPATH),:$(PYTHONPATH))
GPU_TESTS := $(GPU_PYTHON) -m pytest tests/ops -m gpu -q -p no:cacheprovider
GPU_SANITIZERS := $(addprefix gpu-sanitize-,memcheck racecheck synccheck)

.PHONY: gpu-check gpu-build gpu-test gpu-sanitize $(GPU_SANITIZERS) gpu-bench
gpu-check: gpu-build
	$(MAKE) --jobs=4 --output-sync --assume-old=gpu-build gpu-test gpu-sanitize
	$(MAKE) --assume-old=gpu-build gpu-bench

gpu-build:
	@$(GPU_PYTHON) -c "import sys, torch; torch.cuda.is_available() or sys.exit('$(GPU_PYTHON): torch sees no GPU')"
	rm -rf $(GPU_BUILD)/site
	KINELENS_CUDA=ON $(GPU_PYTHON) -m pip install -q --no-index --no-deps --no-build-isolation \
		-Cbuild-dir=$(GPU_BUILD)/cmake --target $(GPU_BUILD)/site .

gpu-test: gpu-build
	$(GPU_ENV) $(GPU_TESTS)

gpu-sanitize: $(GPU_SANITIZERS)

# Without torch's caching allocator every array is its own allocation, so an overrun cannot hide in a neighbour.
$(GPU_SANITIZERS): gpu-sanitize-%: gpu-build
	$(GPU_ENV) PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool $* --error-exitcode 1 \
		--report-api-errors no --kernel-name kns=kinelens $(GPU_TESTS) -k torch_gpu

gpu-bench: gpu-build
	$(GPU_ENV) $(GPU_PYTHON) -m benchmarks.ops cuda --results $(OPS_RESULTS)
