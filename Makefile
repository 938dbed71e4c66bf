BIN := .venv/bin
READY := .venv/.installed

.PHONY: search test lint install

# Flags go in ARGS: make search ARGS="--data ratings.csv --time 10m"
search: $(READY)
	$(BIN)/python -m tuner search $(ARGS)

test: $(READY)
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: $(READY)

# Without compiled bytecode, every command takes twice as long to start. pip would compile on one
# core. Some libraries ship files that are not meant to compile.
$(READY): pyproject.toml constraints.txt .python-version
	@PYTHON='$(PYTHON)' sh scripts/venv.sh
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt -e '.[dev]'
	$(BIN)/python -m compileall -qq -j0 .venv/lib tuner models metrics || true
	touch $@
