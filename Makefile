# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
SHOWN := best-allreduce models-and-measurements cs3-timings vendor-library split-gain ratio-to-floor

.PHONY: demo test test-slow lint notebooks refresh bench clean

demo: .venv/has-core
	$(BIN)/waferfold plan reduce --grid 750x994 --length 256

test: .venv/has-test
	$(BIN)/pytest -n auto

test-slow: .venv/has-test-slow
	$(BIN)/pytest -n auto -m slow

notebooks: .venv/has-notebooks
	$(BIN)/jupyter lab notebooks/1-first-plan.ipynb

# The notebooks' stored outputs, and the pictures in the docs.
refresh: .venv/has-test-slow
	mkdir -p build
	$(BIN)/python notebooks/refresh.py
	$(BIN)/waferfold figures --out build/figures $(SHOWN)
	cp $(SHOWN:%=build/figures/%.png) docs/images/
	$(BIN)/waferfold plan reduce --grid 5x7 --length 200 --algorithm split --out docs/images/split-two.png
	$(BIN)/waferfold plan reduce --grid 22x22 --root 10,10 --length 32 --machine wse2-ideal --algorithm split --out docs/images/split-one.png
	$(BIN)/waferfold plan allreduce --grid 12 --length 240 --machine wse2-ideal --algorithm phases --out docs/images/phases.png
	$(BIN)/waferfold plan all-to-all --grid 32 --length 1024 --out docs/images/all-to-all.png
	$(BIN)/waferfold plan reduce --grid 70x64 --length 8 --block 16x16 --out docs/images/block.png

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=src $(BIN)/lint-imports

bench: .venv/has-core
	for script in benchmarks/bench_*.py; do $(BIN)/python $$script || exit 1; done

clean:
	rm -rf .venv build dist *.egg-info src/*.egg-info

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@ .venv/has-core
