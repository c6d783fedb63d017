PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test setup

run: setup
	$(BIN)/python train.py --config configs/quickstart.yaml

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

setup: .venv/installed

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install torch==2.14.1 torchvision==0.29.1 --editable '.[dev]'
	touch $@
