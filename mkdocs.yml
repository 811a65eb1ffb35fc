# Zensical reads this file when docs/build_site.py runs.
site_name: pgm-hlc
docs_dir: build/manual/pages
site_dir: build/site
use_directory_urls: false # so that the site also opens from the disk

theme:
  font: false # They would come from another host.
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}} # as on GitHub

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., build/manual]
          options:
            extensions: [docs/shared_descriptions.py]
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            filters: ["!^_", "!^(set_\\w+_request|from_tables|find_states|rows|with_fixed)$"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - index.md
  - Tutorials:
      - tutorial.md
      - survey-tutorial.md
      - coming-from.md
  - How to fit:
      - codebook.md
      - models.md
      - families.md
      - profiles.md
      - growth.md
      - fitting.md
      - learning.md
  - How to analyse and report:
      - analysis.md
      - naming.md
      - uncertainty.md
      - covariates.md
      - surveys.md
      - plots.md
      - paper.md
  - How to predict and scale:
      - imputation.md
      - scikit-learn.md
      - dask.md
  - Reference:
      - Python:
          - reference.md
          - pgm_hlc.md
          - pgm_hlc.analysis.md
          - pgm_hlc.plots.md
          - pgm_hlc.convergence.md
          - pgm_hlc.study.md
          - pgm_hlc.datasets.md
          - pgm_hlc_adapters.md
          - pgm_hlc_adapters.tables.md
          - pgm_hlc_adapters.model_files.md
          - pgm_hlc_adapters.report.md
          - pgm_hlc_adapters.dask.md
      - command-line.md
      - files.md
      - model-file.md
      - conditions.md
      - changelog.md
  - Methods:
      - methods.md
      - local-maxima.md
      - convergence.md
      - accuracy.md
      - performance.md
      - architecture.md
