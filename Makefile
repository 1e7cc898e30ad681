PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PRECOMPILE ?= --compile-bytecode
# A release with no wheel for this machine is passed over, and not compiled.
INSTALL = $(BIN)/uv pip install --quiet $(PRECOMPILE) --only-binary :all: --python $(BIN)/python
# Each core has a process, so more threads would only wait.
# glibc keeps freed memory, so that NumPy's temporary arrays cause no page faults.
QUICKLY = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MALLOC_TOP_PAD_=67108864 MALLOC_MMAP_THRESHOLD_=33554432
# A file stays on one core, as a notebook must.
PYTEST = $(QUICKLY) $(BIN)/python -m pytest --numprocesses logical --dist loadfile
SANITIZE = compute-sanitizer --error-exitcode 1 --report-api-errors no
RAGGED = $(BIN)/python -m pytest -m gpu -k ragged tests/gpu/test_rungs_on_gpu.py tests/gpu/test_float32_on_tensor_cores.py $(ARGS)

.PHONY: lab pages test validate fits lint sanitize

lab: $(VENV)/.base
	$(BIN)/gemmviz lab $(ARGS)

pages: $(VENV)/.base
	$(BIN)/gemmviz pages pages $(ARGS)

test: $(VENV)/.dev
	$(BIN)/python -m compileall -q gemmviz studies
	$(PYTEST) --nbval-lax --nbval-current-env -m "not validation" $(ARGS)

validate: $(VENV)/.dev
	$(PYTEST) -m validation tests $(ARGS)

fits: $(VENV)/.dev
	$(BIN)/python -m studies.fits

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs a GPU and its extra. API errors are left out: cuda-python probes for driver functions as it starts.
sanitize: $(VENV)/.dev
	$(SANITIZE) --tool memcheck $(RAGGED)
	$(SANITIZE) --tool racecheck $(RAGGED)

$(BIN)/uv:
	$(PYTHON) -c "import sys; (3, 11) <= sys.version_info < (3, 15) or sys.exit('gemmviz needs Python 3.11 to 3.14: set PYTHON.')"
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check uv

# Where NVIDIA's compiler has no wheels, all but CUDA C works without it.
$(VENV)/.base: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[compile]' || $(INSTALL) --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[dev]'
	touch $@
