site_name: gibbskit
theme: readthedocs
strict: true
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions: [tables, fenced_code]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_toc_entry: false
            show_source: false
            show_bases: false
            members_order: source
            merge_init_into_class: true
nav:
  - index.md
  - tutorial.md
  - Models:
      - hierarchical-models.md
      - arrays.md
      - distributions.md
      - regression.md
      - censoring.md
      - correlated-effects.md
      - time-series.md
      - hidden-markov.md
      - spatial.md
      - mixtures.md
      - number-of-clusters.md
      - families.md
      - inputs.md
  - Results:
      - results.md
      - predictive.md
      - saving.md
      - dask.md
      - scikit-learn.md
  - Extending:
      - write-a-family.md
      - write-a-kernel.md
      - publish-a-plugin.md
  - Reference:
      - api.md
      - coming-from.md
      - performance.md
      - architecture.md
      - limits.md
      - changelog.md
