BIN := .venv/bin
READY := .venv/.ready
SETUP := scripts/setup.sh .python-version constraints.txt pyproject.toml $(wildcard */pyproject.toml)
# As a URL, because uv splits this variable at spaces.
PINNED := UV_CONSTRAINT=$$($(BIN)/python -c 'import pathlib; print((pathlib.Path.cwd() / "constraints.txt").as_uri())')
NAME ?=
ARGS ?=
DIST ?= dist

.PHONY: setup libero peers demo test test-sims test-checkouts test-slow dist lint bench constraints

setup: $(READY)

$(READY): $(SETUP)
	bash scripts/setup.sh .venv $$(cat .python-version)
	$(PINNED) $(BIN)/praxis-eval setup metaworld
	touch $@

libero: setup
	$(PINNED) $(BIN)/praxis-eval setup libero

# LeRobot's commands, and MuJoCo 3.3 in a harness's own process, work only up to Python 3.13.
peers: .venv-peers/.ready

.venv-peers/.ready: $(SETUP)
	bash scripts/setup.sh .venv-peers 3.13
	touch $@

demo: setup
	$(BIN)/praxis-vla run studies/quickstart.yaml --out runs/quickstart

test: setup
	$(BIN)/pytest -n 2 --dist loadfile -m "not (sims or checkouts or slow)" $(ARGS)

test-sims: setup
	$(BIN)/pytest -n 2 --dist loadfile -m "sims and not slow" $(ARGS)

test-checkouts: setup
	$(BIN)/pytest -n 2 -m checkouts $(ARGS)

test-slow: setup peers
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
	@$(if $(filter libero metaworld train,$(NAME)),$(MAKE) -s peers)
	@$(BIN)/python benchmarks/$(NAME)_bench.py $(ARGS)

# Refresh the pins. They are resolved for the simulators' Python, so that they cover those too.
constraints:
	$(BIN)/uv pip compile --quiet --no-header --no-annotate \
		--python $(BIN)/python --python-version 3.13 --upgrade \
		--group dev --extra metaworld --extra libero */pyproject.toml \
		--no-emit-package praxis-contracts --no-emit-package praxis-eval -o constraints.txt
