# Everything is installed in .venv. Needs Python 3.10 or later and Rust 1.95 or 1.96.
PYTHON ?= python3
BIN := .venv/bin
SOURCES := Cargo.toml Cargo.lock $(shell find rust -type f)
export PYO3_PYTHON := $(abspath $(BIN)/python)

.PHONY: setup references demo test lint format wheel fuzz

setup: .venv/built

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --group dev
	touch $@

.venv/built: .venv/installed $(SOURCES)
	VIRTUAL_ENV=$(abspath .venv) $(BIN)/maturin develop --release --locked --extras indic,ray,server
	touch $@

# PyICU, for the tests of ICU messages. Needs a C++ compiler, pkg-config and ICU's headers.
references: .venv/installed
	$(BIN)/python -m pip install --quiet --group references

demo: setup
	$(BIN)/dragoman translate google-t5/t5-small --from en --to de "Good morning. How are you?"
	echo "What is the capital of France?" | $(BIN)/dragoman chat HuggingFaceTB/SmolLM2-135M-Instruct

test: setup lint
	cargo test --locked --workspace --exclude dragoman-bindings
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: setup
	cargo fmt --all --check
	rustfmt --edition 2024 --check benches/speed/scan.rs
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: .venv/installed
	cargo fmt --all
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

wheel: .venv/installed
	$(BIN)/maturin build --release --locked --out dist

# Needs cargo-fuzz. `make fuzz TARGET=gguf` runs one target of rust/fuzz for ten minutes.
fuzz: export CARGO_PROFILE_RELEASE_LTO := off
fuzz: export CARGO_PROFILE_RELEASE_STRIP := false
fuzz:
	cargo fuzz run --fuzz-dir rust/fuzz --sanitizer none --codegen-units 16 $(TARGET) -- \
		-max_total_time=600 -rss_limit_mb=2048 -malloc_limit_mb=1024 -timeout=10
