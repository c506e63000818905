# Needs python3 and make. Everything else, R included, is installed under .conda/.
ENV := .conda
BOOTSTRAP := .bootstrap
READY := $(ENV)/.ready
RUN := env -u R_HOME PATH="$(CURDIR)/$(ENV)/bin:$$PATH"

.PHONY: demo test test-oldest test-newest lint docs env clean

demo: $(READY)
	$(RUN) pybridge demo

test: $(READY)
	$(RUN) pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile $(ARGS)

test-oldest test-newest: $(READY)
	env -u R_HOME $(BOOTSTRAP)/bin/python tools/check_versions.py $(@:test-%=%) $(ENV)-$(@:test-%=%) $(ARGS)

lint: $(READY)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

docs: $(READY)
	$(RUN) NO_MKDOCS_2_WARNING=1 mkdocs build --strict

env: $(READY)

$(READY): environment.yml pyproject.toml
	@echo "Building $(ENV)/ with R and Python. The first time takes a few minutes."
	python3 -m venv $(BOOTSTRAP)
	$(BOOTSTRAP)/bin/python -m pip install --quiet "py-rattler>=0.22,<0.31" pyyaml
	$(BOOTSTRAP)/bin/python tools/build_environment.py environment.yml $(ENV)
	touch $@

clean:
	rm -rf $(ENV) $(ENV)-oldest $(ENV)-newest $(BOOTSTRAP)
