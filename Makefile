.PHONY: test
test:
	python3 -m venv .venv
	.venv/bin/pip install -q -e ".[dev]"
	.venv/bin/ruff check .
	.venv/bin/mypy
	.venv/bin/pytest
