PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test gpu-check setup

run: setup
	$(BIN)/python train.py --config configs/quickstart.yaml

# The tests' tensors are small, so processes use the cores better than threads do.
test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

gpu-check: setup
	$(BIN)/python -m benchmarks.gpu --out gpu-check.json

setup: .venv/installed

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install torch==2.14.1 torchvision==0.29.1 --editable '.[dev]'
	touch $@
