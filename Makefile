PYTHON ?= python3
CORES ?= 2
BACKEND ?= cpu
TORCH ?= $(shell sed -n '/^name = "torch"$$/{n;s/version = //p;}' uv.lock)
UV := $(or $(shell command -v uv),.uv/bin/uv)
BIN := .venv/bin
READY := .venv/.installed

.PHONY: install install-torch demo test test-all test-slurm lint bench bench-commands schema rule-graph

install: $(READY)

.uv/bin/uv:
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet uv

$(READY): uv.lock pyproject.toml .python-version | $(UV)
	$(UV) sync --quiet --locked --all-extras
	touch $@

# The locked versions, with torch from PyTorch's own index for the backend: cpu, cu126, ...
install-torch: | $(UV)
	$(UV) venv --quiet --clear
	$(UV) export --quiet --locked --all-extras --no-hashes --prune torch --output-file .venv/locked.txt
	$(UV) pip install --quiet --requirement .venv/locked.txt --torch-backend $(BACKEND) torch==$(TORCH)
	touch $(READY)

demo: $(READY)
	$(BIN)/gliomorph demo --out demo --cores $(CORES)

test: $(READY)
	$(BIN)/pytest -n $(CORES) -m "not slow and not slurm"

test-all: test
	$(BIN)/pytest -n $(CORES) --dist loadgroup -m "slow and not slurm"

test-slurm: $(READY)
	$(BIN)/pytest -m slurm

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy workflow/scripts/gliomorph benchmarks
	$(BIN)/mypy --disable-error-code name-defined workflow/scripts/*.py  # Snakemake defines `snakemake`.
	PATH="$(CURDIR)/$(BIN):$$PATH" snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint --directory .snakemake/lint

bench: $(READY)
	$(BIN)/python -m benchmarks.run $(if $(DATA),--data "$(DATA)") $(ARGS)

bench-commands: $(READY)
	$(BIN)/python -m benchmarks.commands "$(DATA)" $(ARGS)

schema: $(READY)
	$(BIN)/python -c 'import json; from gliomorph.settings import Settings; print(json.dumps(Settings.model_json_schema(), indent=1))' > workflow/schemas/config.schema.json

rule-graph: $(READY)
	$(BIN)/snakemake --rulegraph --directory .snakemake/rule-graph --configfile config/demo*.yaml \
		| gvpr -c 'N[match($$.label, "draw_") == 0 || $$.label == "all"]{delete($$G, $$)}' | tred \
		| dot -Tsvg -Granksep=0.2 -Gnodesep=0.1 -o docs/rule-graph.svg
