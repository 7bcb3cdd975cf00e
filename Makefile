# Every target sets up what it needs. Paths stay relative, so the directory's name may hold spaces.
# .python-version names the newest Python that TensorFlow is built for.
VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
ACTIVE = PATH="$$PWD/.venv/bin:$$PATH"

.PHONY: study verify install test test-slurm test-torch lint bench bench-data bench-peers bench-interfaces lock

study: install
	$(ACTIVE) dvc repro

# Recomputes a random sample of the committed numbers. SEED=N repeats a sample.
verify: install
	$(ACTIVE) python -m longrnn.study.verify $(if $(SEED),--seed $(SEED))

install: .venv/installed

test: install
	$(ACTIVE) python -m pytest -q -n auto --dist worksteal

# Starts a one-node Slurm on loopback. Needs Debian's slurmctld, slurmd, slurm-client and munge.
test-slurm: install
	$(ACTIVE) python -m pytest -q tests/study/sweep/check_real_slurm.py

# Checks the Keras export on PyTorch, which only the benchmarks' environment has.
test-torch: install .venv-peers/installed
	$(ACTIVE) LONGRNN_TORCH_PYTHON="$$PWD/.venv-peers/bin/python" python -m pytest -q tests/estimator/export -k torch

lint: install
	$(ACTIVE) ruff check .
	$(ACTIVE) ruff format --check .
	$(ACTIVE) mypy
	$(ACTIVE) lint-imports

bench: install .venv-peers/installed
	$(ACTIVE) python benchmarks/speed.py .venv-peers/bin/python
	$(ACTIVE) python benchmarks/strategies.py .venv-peers/bin/python

bench-data: install
	$(ACTIVE) python benchmarks/real_data.py "$(DATA)"
	$(ACTIVE) python benchmarks/forecasts.py "$(DATA)"
	$(ACTIVE) python benchmarks/many_series.py "$(DATA)"
	$(ACTIVE) python benchmarks/warmup.py "$(DATA)"
	$(ACTIVE) python benchmarks/own_data.py "$(DATA)"

# Downloads Chronos-2 from Hugging Face.
bench-peers: install .venv-peers/installed
	$(ACTIVE) python benchmarks/fit_peers.py .venv-peers/bin/python "$(DATA)"

bench-interfaces: install
	$(ACTIVE) python benchmarks/interfaces.py

# Pins every dependency, for all platforms, at the latest release that the others allow. Needs uv.
lock:
	uv pip compile --quiet --upgrade --universal --python-version $(VERSION) --extra dev \
		--no-header --no-annotate pyproject.toml -o requirements.lock

# pip compiles bytecode as it installs; without that, each import of Keras takes twice as long.
.venv/installed: requirements.lock pyproject.toml
	@"$(PYTHON)" --version || { echo "longrnn needs Python $(VERSION): install it, or set PYTHON" >&2; exit 1; }
	test -x .venv/bin/pip || "$(PYTHON)" -m venv .venv
	.venv/bin/python -m pip install --quiet --no-deps -r requirements.lock -e .
	touch $@

.venv-peers/installed: benchmarks/peers.txt
	"$(PYTHON)" -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet -r benchmarks/peers.txt
	touch $@
