site_name: pybridge
site_description: Synthetic trials, imputation, analysis and simulation for trials with missing values
use_directory_urls: false  # so that the built site opens from a folder, without a server
strict: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.tabs, navigation.indexes, navigation.footer, content.code.copy]

extra_css: [styles/manual.css]
hooks: [tools/manual_pages.py]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - offline
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - guides/share.md
      - guides/share-linked.md
      - guides/analyse.md
      - guides/plan.md
      - guides/impute.md
      - guides/study.md
  - Reference:
      - reference/commands.md
      - reference/api.md
      - Your data:
          - reference/files.md
          - reference/spec.md
          - reference/drafting.md
          - reference/rules.md
      - Synthetic trials:
          - reference/replica.md
          - reference/methods.md
          - reference/neural-ode.md
          - reference/privacy.md
          - reference/evaluate.md
          - reference/models.md
      - Linked tables:
          - reference/linked.md
          - reference/linked-people.md
          - reference/linked-measures.md
          - reference/linked-events.md
          - reference/linked-columns.md
          - reference/linked-evaluate.md
      - Imputation:
          - reference/diagnose.md
          - reference/imputation.md
          - reference/coming-from-mice.md
          - reference/pooling.md
          - reference/convergence.md
          - reference/scikit-learn.md
      - Analysis and planning:
          - reference/estimate.md
          - reference/longitudinal.md
          - reference/analysis-plan.md
          - reference/study-report.md
          - reference/causal.md
          - reference/counterfactuals.md
          - reference/planning.md
      - Simulation studies:
          - reference/simulate.md
          - reference/studies.md
          - reference/scenarios.md
          - reference/plasmode.md
          - reference/clusters.md
          - reference/container.md
      - Engines and extensions:
          - reference/engines.md
          - reference/crosscheck.md
          - reference/extending.md
  - Validation:
      - validation/index.md
      - validation/synthesis.md
      - validation/privacy.md
      - validation/verdict.md
      - validation/imputation.md
      - validation/diagnose.md
      - validation/analyses.md
      - validation/planning.md
      - validation/drafts.md
      - validation/published-study.md
      - validation/plasmode.md
      - validation/causal-studies.md
      - validation/linked.md
      - validation/neural-ode.md
      - validation/performance.md
  - Project:
      - changelog.md
      - contributing.md
