PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-oldest lint

$(VENV)/.installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[dev,export,formats]"
	touch $@

demo: $(VENV)/.installed
	$(BIN)/pointnet-tf prepare demo --data_dir demo/shards --overwrite
	$(BIN)/python train.py --data_dir demo/shards --log_dir demo/log --recipe fast --max_epoch 16 --overwrite
	$(BIN)/python evaluate.py --data_dir demo/shards --model_path demo/log --dump_dir demo/dump
	$(BIN)/python examples/saved_model.py demo/log/saved_model

test: $(VENV)/.installed
	$(BIN)/pytest -q --numprocesses 2 --dist worksteal

test-oldest:
	$(PYTHON) -m venv $(VENV)-oldest
	sed -E 's/>=(.*)/~=\1.0/' requirements.txt > $(VENV)-oldest/oldest.txt
	$(VENV)-oldest/bin/pip install --quiet --requirement $(VENV)-oldest/oldest.txt --editable ".[dev,export,formats]"
	$(VENV)-oldest/bin/pytest -q --numprocesses 2 --dist worksteal

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
