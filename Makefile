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

# Progress bars are off here, as under cron, and on in the system tests, so that both ways are tried.
test: install
	OMP_NUM_THREADS=1 TQDM_DISABLE=1 $(BIN)/pytest tests/unit -n 2

# Needs chromium, Firefox with geckodriver, gcc, git, strace, Java 17, Node.js, PostgreSQL and SeaweedFS, and downloads the demo's weights.
test-system: install
	OMP_NUM_THREADS=1 UV=$(abspath $(UV)) $(BIN)/pytest tests/system -n 2 --dist worksteal --durations=10
