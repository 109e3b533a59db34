PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-hadoop lint bench lock

demo: .venv/has-base
	$(BIN)/farflung demo

# The first line compiles the kernels once, and not in each test process.
test: .venv/has-dev
	$(BIN)/python -c "from site_node.daemon.warm_up import warm_up; warm_up()"
	$(BIN)/pytest -n 2 --dist loadgroup -m "not slow"

test-slow: .venv/has-dev
	$(BIN)/pytest -m slow

# Needs Linux, Java and Maven. `env` is what docs/spark.md ships to the executors.
test-hadoop: .venv/has-dev .venv/has-spark .venv/hadoop/jars
	$(PYTHON) -m venv .venv/hadoop/env
	.venv/hadoop/env/bin/pip install --quiet --constraint requirements.lock .
	tests/hadoop/isolated $(BIN)/pytest tests/hadoop/test_*.py

.venv/hadoop/jars: tests/hadoop/pom.xml | $(BIN)/pip
	rm -rf $@ $@.part
	mvn --batch-mode --quiet --file $< dependency:copy-dependencies -DoutputDirectory="$(CURDIR)/$@.part"
	mv $@.part $@

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-bench .venv/has-spark
	$(BIN)/python -m benchmarks.speed $(CASES)

lock:
	uv pip compile --universal --python-version 3.11 --all-extras --no-annotate \
		--custom-compile-command "make lock" pyproject.toml -o requirements.lock

# .venv/has-NAME records that the extra NAME is installed, at the locked versions.
.venv/has-%: pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint requirements.lock --editable ".$(if $(filter base,$*),,[$*])"
	$(BIN)/python -m compileall -q farflung coordinator site_node protocol anomaly_math
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv
