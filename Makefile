PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PACKAGES := tetris_gym agents regression
COMPILED := $(shell find $(PACKAGES) -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi')
TESTS ?= tests

.PHONY: run compare test lint docs benchmark check-wheel test-checked test-sanitized

run: .venv/base
	$(BIN)/stew-tetris compare "equal-weights:label=equal weights" m-learning:label=STEW \
		m-learning:penalty=ridge,label=ridge "m-learning:penalty=none,label=no penalty" \
		"m-learning:preset=efficient,label=STEW (efficient)" --replications 20 --games 30 --fresh --out runs/m-learning
	@echo
	@echo "Open runs/m-learning/calls.png: the lines cleared in a game, against the pieces simulated while learning (calls)."
	@echo "STEW, ridge and no penalty have the paper's settings. Next, read docs/tutorials/first-agent.md."

compare: .venv/sb3
	$(BIN)/stew-tetris compare m-learning m-learning:preset=efficient cbmpi:states=1000 \
		cross-entropy:population=100,trials=1 ppo:iterations=20 --replications 4 --games 30 --fresh --out runs/compare

test: .venv/dev
	$(BIN)/pytest -n auto --dist worksteal $(TESTS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PATH="$(BIN):$$PATH" cython-lint $(COMPILED)

# The theme's notice about its successor is in mkdocs.yml, and need not be printed at each build.
docs: .venv/docs
	$(BIN)/python scripts/document_commands.py
	PATH="$(BIN):$$PATH" NO_MKDOCS_2_WARNING=1 mkdocs build

benchmark: .venv/dev
	$(BIN)/python scripts/benchmark.py

# Builds the wheel from the sdist into build/wheel, and uses it in a new environment away from the checkout.
check-wheel:
	set -e; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	mkdir "$$work/source"; git ls-files | tar -cf - -T - | tar -xf - -C "$$work/source"; cd "$$work"; \
	$(PYTHON) -m venv venv; venv/bin/pip install --quiet build; \
	venv/bin/python -m build --outdir . source > build.log || { cat build.log; exit 1; }; rm -r source; \
	rm -rf "$(CURDIR)/build/wheel"; mkdir -p "$(CURDIR)/build/wheel"; cp *.whl "$(CURDIR)/build/wheel"; \
	venv/bin/pip install --quiet --no-compile *.whl; \
	if venv/bin/pip list | grep -iE '^(torch|dask|distributed|pygame|moviepy|pooch|rdata|xlrd)'; then exit 1; fi; \
	venv/bin/stew-tetris train m-learning --iterations 20 --games 10 --out m-learning; \
	venv/bin/stew-tetris evaluate value --games 4 --max-pieces 20000; \
	venv/bin/stew-regression study real --repetitions 2 --out study

# The tests on a copy built with Cython's bounds checks, or with those and ASan and UBSan (GCC on Linux).
test-sanitized: RUN = ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc \
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so.6)"
test-checked test-sanitized: test-%: .venv/dev
	rm -rf build/$* && mkdir -p build/$*
	cp -R $(PACKAGES) benchmarks scripts tests docs setup.py pyproject.toml mkdocs.yml *.md CITATION.cff LICENSE build/$*
	cd build/$* && STEW_BUILD=$* $(BIN)/python setup.py --quiet build_ext --inplace --force
	cd build/$* && PYTHONPATH="$$PWD" $(RUN) $(BIN)/python -m pytest -n auto --dist worksteal $(TESTS)

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/sb3: INSTALL = -e '.[sb3]' torch==2.13.0
.venv/dev: INSTALL = -e '.[dev]'
.venv/dev: INCLUDES = .venv/docs
.venv/docs: INSTALL = -e '.[docs]'
.venv/base: INSTALL = -e .
.venv/base .venv/sb3 .venv/docs .venv/dev: pyproject.toml setup.py $(COMPILED) | .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --no-compile $(INSTALL)
	touch $@ .venv/base $(INCLUDES)
