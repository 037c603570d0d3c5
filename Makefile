BIN := .venv/bin
READY := .venv/.ready
NAME ?=
ARGS ?=
DIST ?= dist

.PHONY: setup demo test test-sims test-checkouts test-slow dist lint bench constraints

setup: $(READY)

$(READY): scripts/setup.sh constraints.txt pyproject.toml $(wildcard */pyproject.toml)
	bash scripts/setup.sh
	touch $@

demo: setup
	$(BIN)/praxis-vla run studies/quickstart.yaml --out runs/quickstart

test: setup
	$(BIN)/pytest -n 2 --dist loadfile -m "not (sims or checkouts or slow)" $(ARGS)

test-sims: setup
	$(BIN)/pytest -n 2 --dist loadfile -m "sims and not slow" $(ARGS)

test-checkouts: setup
	$(BIN)/pytest -n 2 -m checkouts $(ARGS)

test-slow: setup
	$(BIN)/pytest -n 2 --dist loadfile -m slow $(ARGS)

dist: setup
	for package in shared-contracts praxis-eval praxis-vla praxis-vla/lerobot-plugin; do \
		$(BIN)/uv build --quiet --out-dir "$(DIST)" $$package || exit; done

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	@test -f "benchmarks/$(NAME)_bench.py" || { echo "Use make bench NAME=x, with x one of:" \
		$(patsubst benchmarks/%_bench.py,%,$(wildcard benchmarks/*_bench.py)); exit 2; }
	@$(BIN)/python benchmarks/$(NAME)_bench.py $(ARGS)

# Refresh the pins. LeRobot's own policies, which the benchmarks run, accept one transformers series.
constraints:
	$(BIN)/uv pip compile --quiet --no-header --no-annotate \
		--python $(BIN)/python --group dev --extra metaworld --extra libero */pyproject.toml \
		--no-emit-package praxis-contracts --no-emit-package praxis-eval -o constraints.txt
