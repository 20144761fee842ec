PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo serve test test-generic lint

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/unsmear demo

serve: $(READY)
	$(BIN)/unsmear serve

# Compile once, before the test workers and their servers all need the kernels. Files run in order: sorted by their
# count of tests, the slowest would come last.
test: $(READY)
	$(BIN)/python -c "import unsmear; unsmear.warm_up()"
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(PYTEST_FLAGS)

# The path that Arm takes: no x86 vector instructions.
test-generic: $(READY)
	NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES= $(BIN)/pytest --quiet tests/engine/test_vector_maths.py \
		tests/engine/test_oracles.py tests/accuracy/test_accuracy.py -k "not test_accuracy or proakis-b"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict

# Benchmarks. JOBS picks rows by any part of their names: make bench JOBS="lms-qpsk rls".
.PHONY: peers bench bench-costs
PEERS := .venv-peers/.ready

$(PEERS): benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	touch $@

# A peer that will not install is reported as absent.
peers:
	-$(MAKE) --no-print-directory --silent $(PEERS)
	@$${GNURADIO_PYTHON:-/usr/bin/python3} -c "import gnuradio" 2>/dev/null \
		|| echo "To compare with GNU Radio: apt-get install --no-install-recommends gnuradio"

bench: $(READY) peers
	$(BIN)/python benchmarks/engine_speed.py $(JOBS)

bench-costs: $(READY)
	$(BIN)/python benchmarks/engine_costs.py $(JOBS)

# Print the tables in docs/accuracy.md and docs/paper.md, and redraw their figures.
.PHONY: accuracy paper curves
accuracy: $(READY)
	$(BIN)/python benchmarks/accuracy_table.py $(JOBS)

paper: $(READY)
	$(BIN)/python benchmarks/paper.py

curves: $(READY) peers
	$(BIN)/python benchmarks/curves.py

# The service beside a bare endpoint; then under faults and under load, which takes about half an hour.
.PHONY: bench-service soak
bench-service: $(READY)
	$(BIN)/python benchmarks/service_speed.py $(JOBS)

soak: $(READY)
	$(BIN)/python benchmarks/service_faults.py
	$(BIN)/python benchmarks/service_faults.py --replicas
	$(BIN)/python benchmarks/service_load.py
