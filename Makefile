# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
SHOWN := best-allreduce models-and-measurements cs3-timings vendor-library split-gain ratio-to-floor \
	routes time-by-length

.PHONY: demo test test-slow test-sdk lint docs docs-serve notebooks refresh bench bench-wafer clean

demo: .venv/has-core
	$(BIN)/waferfold plan reduce --grid 750x994 --length 256

test: .venv/has-test
	$(BIN)/pytest -n auto

test-slow: .venv/has-test-slow
	$(BIN)/pytest -n auto -m slow

# The tests' CSL interpreter, held to the programs in a checkout of Cerebras/sdk-examples.
test-sdk: .venv/has-test
	@test -d "$(SDK_EXAMPLES)/tutorials" || { echo "Give SDK_EXAMPLES=DIR, a checkout of Cerebras/sdk-examples at v2.10.0."; exit 2; }
	SDK_EXAMPLES="$(SDK_EXAMPLES)" $(BIN)/pytest -n auto tests/autogen/csl/test_official_programs.py

docs: .venv/has-docs
	$(BIN)/zensical build --clean

# The search needs a server. This one also builds again when a page changes.
DOCS_ADDRESS ?= 127.0.0.1:8000
docs-serve: .venv/has-docs
	$(BIN)/zensical serve --dev-addr $(DOCS_ADDRESS)

# JupyterLab serves nothing above its root, and the notebooks link to ../docs.
notebooks: .venv/has-notebooks
	$(BIN)/jupyter lab --ServerApp.root_dir=. notebooks/1-first-plan.ipynb

# The notebooks' stored outputs, and the manual's pictures and page of commands.
refresh: .venv/has-test-slow
	mkdir -p build
	$(BIN)/python notebooks/refresh.py
	$(BIN)/python docs/write_commands.py
	$(BIN)/waferfold figures --out build/figures $(SHOWN)
	cp $(SHOWN:%=build/figures/%.png) docs/images/
	$(BIN)/waferfold plan reduce --grid 5x7 --length 200 --machine wse3 --algorithm split --out docs/images/split-two.png
	$(BIN)/waferfold plan reduce --grid 22x22 --root 10,10 --length 32 --machine wse2-ideal --algorithm split --out docs/images/split-one.png
	$(BIN)/waferfold plan allreduce --grid 12 --length 240 --machine wse2-ideal --algorithm phases --out docs/images/phases.png
	$(BIN)/waferfold plan all-to-all --grid 32 --length 1024 --out docs/images/all-to-all.png
	$(BIN)/waferfold plan all-to-all --grid 8x8 --length 1024 --machine wse3 --out docs/images/checkerboard.png
	$(BIN)/waferfold plan reduce --grid 100 --length 600 --out docs/images/twins-line.png
	$(BIN)/waferfold plan reduce --grid 7x6 --length 60 --machine wse3 --algorithm twins --out docs/images/twins-spines.png
	$(BIN)/waferfold plan reduce --grid 8x8 --length 900 --algorithm twins --out docs/images/twins-spiral.png
	$(BIN)/waferfold plan reduce --grid 32 --length 8 --out docs/images/optimal.png
	$(BIN)/waferfold plan reduce --grid 16 --length 32 --space-time docs/images/critical-path.png
	$(BIN)/waferfold plan allreduce --grid 8 --length 4096 --algorithm ring --out docs/images/ring.png
	$(BIN)/waferfold plan halo --grid 6x4 --length 16 --out docs/images/halo.png
	$(BIN)/waferfold kernel examples/gemv.toml --timeline docs/images/kernel-timeline.png
	$(BIN)/waferfold plan reduce --grid 16 --length 32 --out build/plan.json
	$(BIN)/waferfold simulate build/plan.json --space-time docs/images/steps.png

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=src $(BIN)/lint-imports

bench: .venv/has-core
	status=0; for script in benchmarks/bench_*.py; do $(BIN)/python $$script || status=1; done; exit $$status

# It takes ten minutes, most of them for the earlier commit, which it reads from git.
bench-wafer: .venv/has-core
	$(BIN)/python benchmarks/side_by_side.py

clean:
	rm -rf .venv .cache build dist *.egg-info src/*.egg-info

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@ .venv/has-core
