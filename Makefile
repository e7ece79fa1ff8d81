UV := $(shell command -v uv 2>/dev/null || echo .tools/bin/uv)
BIN := .venv/bin

.PHONY: install demo lint test test-system

install: | $(UV)
	$(UV) sync --frozen --all-extras

.tools/bin/uv:
	python3 -m pip install --quiet --target .tools uv || (python3 -m venv .tools && .tools/bin/pip install --quiet uv)

demo: install
	$(BIN)/eanbs demo demo

lint: install
	$(UV) lock --check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: install
	$(BIN)/pytest tests/unit

# Needs chromium, git and strace, and downloads the demo's weights.
test-system: install
	UV=$(abspath $(UV)) $(BIN)/pytest tests/system --durations=10
