# `make demo` and `make test` need nothing else. With a data set on disk:
#   make all FORMAT=r2gen SOURCE=data/iu_xray LABELS=data/iu_xray/id2tag.csv PRESET=cpu RUN=runs/iu

PYTHON ?= python3
PRETRAINING := $(filter pretrain,$(MAKECMDGOALS))
FORMAT ?= $(if $(PRETRAINING),nih,r2gen)
PRESET ?= $(if $(PRETRAINING),cpu-pretrain,cpu)
RUN ?= runs/$(PRESET)
CORPUS ?= $(RUN)/corpus
# SET takes KEY=VALUE pairs, separated by spaces. PREPARE_ARGS and RUN_ARGS are passed on as they are.
# INIT names a model, or a run of `make pretrain`, to start from.

BIN := .venv/bin
INSTALLED := .venv/.installed

# One shell word, whatever the path holds. A leading ~/ is expanded, since not every shell does that after an = sign.
quote = '$(subst ','\'',$(if $(filter ~/%,$(firstword $(1))),$(subst ~/,$(HOME)/,$(1)),$(1)))'
option = $(if $(2),$(1) $(call quote,$(2)))
given = $(filter-out file,$(origin $(1)))
OVERRIDES = $(foreach pair,$(SET),--set $(call quote,$(pair)))
SETTINGS = --preset $(call quote,$(PRESET)) $(OVERRIDES)
STEP = $(call quote,$(CORPUS)) $(SETTINGS) --out $(call quote,$(RUN)) $(call option,--init,$(INIT)) $(RUN_ARGS)

.PHONY: always help install bundle demo corpus graph pretrain stage1 stage2 evaluate all tables reproduce bench gpu-check test lint format
.NOTPARALLEL:

help:
	@sed -n 's/^\([a-z0-9-]*\):.*## \(.*\)/\1|\2/p' Makefile | awk -F '|' '{printf "make %-10s %s\n", $$1, $$2}'

# `make bundle` writes BUNDLE, and every other target installs from it. A .venv that came from one stays offline.
GIVEN_BUNDLE := $(if $(filter bundle,$(MAKECMDGOALS)),,$(BUNDLE))
FROM_BUNDLE := $(or $(GIVEN_BUNDLE),$(shell cat .venv/.bundle 2>/dev/null))

install: $(INSTALLED) ## Build .venv with the tested versions; with BUNDLE=DIR, from that alone

$(INSTALLED): setup.cfg constraints.txt $(if $(GIVEN_BUNDLE),always)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "Error: recap needs Python 3.11 or later. Name one, as in PYTHON=python3.11." >&2; exit 2; }
	$(PYTHON) -m venv .venv
ifneq ($(FROM_BUNDLE),)
	$(BIN)/python -m recap.bundle install $(call quote,$(FROM_BUNDLE))
else
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
endif
	touch $@

bundle: install ## Gather in BUNDLE the wheels and PRESET's weights, for a machine without internet (docs/offline.md)
	@test -n $(call quote,$(BUNDLE)) || { echo "Error: give BUNDLE=, the folder to write." >&2; exit 2; }
	$(BIN)/python -m recap.bundle gather $(call quote,$(BUNDLE)) \
		$(foreach preset,$(PRESET),--preset $(call quote,$(preset))) $(OVERRIDES)

demo: install ## Train and score on the phantom cohort, with no download
	$(BIN)/recap demo --out $(call quote,$(if $(call given,RUN),$(RUN),runs/demo)) $(OVERRIDES) $(RUN_ARGS)

corpus: install ## Read SOURCE, in FORMAT, into CORPUS
ifdef SOURCE
	$(BIN)/recap prepare $(call quote,$(FORMAT)) $(call quote,$(SOURCE)) --out $(call quote,$(CORPUS)) \
		$(call option,--labels,$(LABELS)) $(PREPARE_ARGS)
else ifneq ($(LABELS)$(PREPARE_ARGS),)
	@echo "Error: LABELS and PREPARE_ARGS need SOURCE=FOLDER, to prepare the corpus from." >&2; exit 2
else
	@test -f $(call quote,$(CORPUS)/corpus.json) || { \
		echo "Error: there is no corpus in "$(call quote,$(CORPUS))". Give SOURCE=FOLDER, or try make demo." >&2; exit 2; }
endif

graph: corpus ## Build the progression graph
	$(BIN)/recap graph $(call quote,$(CORPUS)) $(SETTINGS) --out $(call quote,$(RUN)/graph.json)

stage1: corpus ## Train Stage 1
	$(BIN)/recap stage1 $(STEP)

pretrain: stage1 ## Tune the encoder on a set of labels, such as NIH's, for INIT= (docs/stage1.md)

stage2: $(if $(findstring --stage1,$(RUN_ARGS)),corpus,stage1) ## Train Stage 2
	$(BIN)/recap stage2 $(STEP)

evaluate: corpus ## Draft and score the test split, after any step not yet done
	$(BIN)/recap run $(STEP)

all: evaluate ## From SOURCE to scored reports

# With no SOURCE and no corpus, the phantom. SEEDS=N; RUN_ARGS takes --ablations, --system FOLDER and --limit N.
HAS_CORPUS := $(SOURCE)$(call given,CORPUS)$(shell test -f $(call quote,$(CORPUS)/corpus.json) && echo yes)
tables: $(if $(HAS_CORPUS),corpus,install) ## Train what is missing, and write the benchmark tables (docs/tables.md)
	$(BIN)/recap tables $(if $(HAS_CORPUS),$(call quote,$(CORPUS))) \
		--out $(call quote,$(if $(HAS_CORPUS)$(call given,RUN)$(call given,PRESET),$(RUN),runs/demo)) \
		$(if $(call given,PRESET),--preset $(call quote,$(PRESET))) $(OVERRIDES) $(call option,--seeds,$(SEEDS)) \
		$(call option,--init,$(INIT)) $(RUN_ARGS)

reproduce: install ## The paper's experiment on MIMIC-CXR (docs/mimic.md)
	@test -n $(call quote,$(SOURCE)) || { echo "Error: give SOURCE=, the MIMIC-CXR-JPG folder." >&2; exit 2; }
	$(BIN)/recap reproduce $(call quote,$(SOURCE)) --out $(call quote,$(if $(call given,RUN),$(RUN),runs/reproduce)) \
		--corpus $(call quote,$(if $(call given,RUN)$(call given,CORPUS),$(CORPUS),runs/reproduce/corpus)) \
		$(call option,--reports,$(REPORTS)) $(call option,--scene-graphs,$(SCENE_GRAPHS)) \
		$(call option,--radgraph,$(RADGRAPH)) $(if $(CHEXBERT),--labeller chexbert:$(call quote,$(CHEXBERT))) \
		$(call option,--checkpoint,$(CHECKPOINT)) $(if $(call given,PRESET),--preset $(call quote,$(PRESET))) \
		$(OVERRIDES) $(PREPARE_ARGS) $(RUN_ARGS)

bench: install ## Time Stage 2 at the paper's size against a direct implementation (docs/performance.md)
	$(BIN)/python -m benchmarks.speed --out runs/bench.json

gpu-check: install ## Check outputs, training, resuming and speed on this machine's accelerator (docs/performance.md)
	$(BIN)/python -m benchmarks.gpu_check --out runs/gpu-check.json

test: install ## Run the tests
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: install ## Style, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install ## Format the code
	$(BIN)/ruff check --fix --select I .
	$(BIN)/ruff format .
