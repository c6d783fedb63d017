ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif
PIP := $(BIN)/python -m pip
TOUCH := $(BIN)/python -c "import pathlib, sys; pathlib.Path(sys.argv[1]).touch()"

# For another build of PyTorch, give either to `make setup`. See docs/devices.md.
TORCH := torch==2.14.1 torchvision==0.29.1
TORCH_INDEX :=

.PHONY: run test test-quick gpu-check setup test-setup

run: setup
	$(BIN)/python train.py --config configs/quickstart.yaml

# The tests' tensors are small, so processes use the cores better than threads do.
test: export OMP_NUM_THREADS = 1
test: test-setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

# For use while working: the equations, the augmentations, the data and the scores, with no long run.
QUICK := augmentation baselines clusterers configs diffusion gmm mnist moco \
	photograph_augmentation scores shared_losses sweep_report titles torchvision_data
QUICK_FILES = $(foreach name,$(QUICK),$(wildcard $(addsuffix /test_$(name).py,tests tests/* tests/*/*)))
test-quick: export OMP_NUM_THREADS = 1
test-quick: setup
	$(BIN)/ruff check .
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(QUICK_FILES)

gpu-check: setup
	$(BIN)/python -m benchmarks.gpu --out gpu-check.json

setup: .venv/installed

# clustpy is a peer in the tests. It needs a C compiler, so it is not among the dev extras.
test-setup: setup
	@sh tests/system-packages.sh
	@$(PIP) show --quiet clustpy 2>/dev/null || { echo "Installing clustpy"; $(PIP) install clustpy; }

.venv/installed: setup.cfg .venv/torch-installed
	$(PIP) install --editable ".[dev]"
	$(TOUCH) $@

# A build that is asked for replaces the one that is there, even at the same version.
ifneq ($(findstring command,$(origin TORCH) $(origin TORCH_INDEX)),)
.PHONY: .venv/torch-installed
TORCH_FLAGS := --force-reinstall $(if $(TORCH_INDEX),--index-url $(TORCH_INDEX))
endif

.venv/torch-installed:
	$(PYTHON) -m venv .venv
	$(PIP) install $(TORCH_FLAGS) $(TORCH)
	$(TOUCH) $@
