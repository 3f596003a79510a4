# Needs Python 3.11 or later, Rust and make. Python packages go into .venv.
PYTHON ?= python3
BIN := .venv/bin
# maturin refuses to choose between an active conda environment and .venv.
DEVELOP := env -u CONDA_PREFIX VIRTUAL_ENV="$(CURDIR)/.venv" $(BIN)/maturin develop --locked
PYTEST := -m pytest --numprocesses auto --dist worksteal $(ARGS)

# cargo would look for the job server of `make --jobs`, which it is not handed.
unexport MAKEFLAGS MFLAGS

.PHONY: demo build docs test test-rust test-python test-oldest
.PHONY: lint lint-rust lint-python lint-stubs bench bench-rust

demo: build
	$(BIN)/python examples/demo.py

build: .venv/ready
	$(DEVELOP)

# The manual and the API reference, as a site: open target/docs/index.html.
docs: .venv/group-docs
	$(DEVELOP)
	rm -rf docs/site/generated target/docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs/site . target/docs

test: test-rust test-python

test-rust:
	cargo test --locked

test-python: .venv/group-test .venv/group-survival .venv/group-tools
	$(DEVELOP)
	$(BIN)/python $(PYTEST)

# The same tests and extension, on the lowest version that pyproject.toml allows of each package.
test-oldest: .venv/oldest/ready
	$(DEVELOP)
	PYTHONPATH="$(CURDIR)/python" .venv/oldest/bin/python $(PYTEST)

lint: lint-rust lint-python lint-stubs

lint-rust: .venv/ready
	cargo fmt --check
	PYO3_PYTHON="$(CURDIR)/$(BIN)/python" cargo clippy --locked --all-targets --features python -- -D warnings

lint-python: .venv/group-lint
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy

lint-stubs: .venv/group-lint
	$(DEVELOP)
	$(BIN)/python -m mypy.stubtest quickwood._core --mypy-config-file pyproject.toml

# For example: make bench ARGS="--suite options --peer sklearn --threads 1"
bench: .venv/group-peers
	$(DEVELOP)
	$(BIN)/python benches/compare.py $(ARGS)

bench-rust:
	cargo bench --locked --bench engine

# pip reads dependency groups from version 25.1.
.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --group build
	touch $@

.venv/group-%: .venv/ready
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

.venv/oldest/ready: .venv/group-oldest
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/oldest
	$(BIN)/uv pip install --quiet --python .venv/oldest --resolution lowest-direct \
		--only-binary :all: --requirements pyproject.toml --all-extras --group test
	touch $@
