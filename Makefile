# docs/contributing.md describes the targets.
export QUORATE_TOOLS ?= $(or $(TMPDIR),/tmp)/quorate-tools
export PATH := $(QUORATE_TOOLS)/venv/bin:$(QUORATE_TOOLS)/programs/bin:$(PATH)

# Naming the target keeps static linking away from build scripts and macros.
HOST = $(shell rustc --print host-tuple)
RELEASE = $(abspath $(or $(CARGO_TARGET_DIR),target))/$(HOST)/release
BUILD_RELEASE = RUSTFLAGS='-C target-feature=+crt-static' cargo build --locked --release --target $(HOST)
export QUORATE_BINARY ?= $(RELEASE)/quorate
export QUORATE_PLUGIN ?= $(RELEASE)/kubectl-quorate

# host: the image takes the binaries of `make binaries`. source: the Dockerfile compiles them.
IMAGE_FROM ?= $(if $(filter Linux,$(shell uname -s)),host,source)
# A kubeconfig counts only on make's command line: one left in the environment may be production's.
GIVEN_KUBECONFIG = $(if $(filter command line,$(origin KUBECONFIG)),$(KUBECONFIG))
SELECT = not full
FUZZ = server/core/fuzz
SCRIPTS = $(shell git grep -lE '^\#!/bin/(ba)?sh|^\# shellcheck shell' -- ':!*.md')

.PHONY: run test lint lint-rust lint-scripts binaries image e2e e2e-full e2e-clients e2e-kubernetes
.PHONY: dist manifests python programs overload chaos fuzz checker failover

run:
	cargo run -p quorate -- ensemble local

test:
	cargo test --locked --workspace
	$(MAKE) soak SEEDS=3000

lint: lint-rust lint-scripts

# The fuzz targets are checked against the workspace's versions, and without compiling libFuzzer.
lint-rust:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	python3 -m e2e.layers
	cargo fmt --manifest-path $(FUZZ)/Cargo.toml --check
	cp Cargo.lock $(FUZZ)
	cargo clippy --manifest-path $(FUZZ)/Cargo.toml --no-default-features --all-targets -- -D warnings

lint-scripts: python programs
	ruff format --check e2e
	ruff check e2e
	mypy --config-file e2e/pyproject.toml e2e
	shellcheck --external-sources --source-path=SCRIPTDIR $(SCRIPTS)
	helm lint --strict charts/quorate-*

binaries:
	$(BUILD_RELEASE) --bin quorate --bin quorate-operator --bin kubectl-quorate

dist: programs binaries
	e2e/dist/build.sh $(RELEASE) target/dist

manifests: programs
	charts/plain/render.sh >charts/plain/quorate-operator.yaml

image: $(if $(filter host,$(IMAGE_FROM)),binaries)
	e2e/image/build.sh target/quorate-image.tar $(if $(filter host,$(IMAGE_FROM)),$(RELEASE))

e2e: e2e-clients e2e-kubernetes

e2e-full: SELECT = full or not full
e2e-full: e2e

e2e-clients: python binaries checker
	pytest e2e --ignore e2e/kubernetes -m '$(SELECT)'

MINUTES = 5
MEMBERS = 3
chaos: python binaries checker
	python -m e2e.chaos --minutes $(MINUTES) --members $(MEMBERS)

FUZZ_SECONDS = 60
fuzz:
	$(FUZZ)/run.sh $(FUZZ_SECONDS) $(TARGETS)

checker:
	cargo build --locked -p quorate-linearizability

failover: python binaries
	python -m e2e.failover

e2e-kubernetes: python programs binaries
	$(if $(GIVEN_KUBECONFIG),,e2e/install/kubernetes.sh)
	$(MAKE) image
	e2e/kubernetes/run.sh '$(SELECT)' $(GIVEN_KUBECONFIG)

overload: python binaries
	cargo test --profile sim -p quorate --test process -- --ignored --test-threads=1
	pytest e2e/overload -m full -rP

python programs:
	e2e/install/$@.sh

.PHONY: mutations
mutations:
	python3 -m e2e.mutations

.PHONY: bench bench-archive bench-clickhouse bench-migration bench-restarts bench-tenants crds soak
bench: python binaries
	$(BUILD_RELEASE) --bin quorate-floor
	QUORATE_FLOOR=$(RELEASE)/quorate-floor python -m e2e.bench $(if $(ONLY),--only $(ONLY))

bench-archive: python binaries
	python -m e2e.archive.benchmark
	python -m e2e.archive.benchmark_log

bench-clickhouse: python binaries
	python -m e2e.clickhouse.benchmark

bench-migration: python binaries
	python -m e2e.migration.benchmark

bench-restarts: python binaries
	python -m e2e.restarts.benchmark

bench-tenants: python binaries
	python -m e2e.tenants.benchmark

crds:
	QUORATE_REGENERATE=1 cargo test --workspace --bin quorate-operator api::
	$(MAKE) manifests

FIRST_SEED = 0
SEEDS = 200000
soak:
	cargo run --profile sim -p quorate-sim -- $(FIRST_SEED) $(SEEDS)
