# Build with: mkdocs build --strict -f .mkdocs.yml
site_name: htefs
theme:
  name: readthedocs
  highlightjs: false
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - Tutorials:
      - tutorials/analyst.md
      - tutorials/experiment.md
      - tutorials/paper.md
      - tutorials/warehouse.md
      - tutorials/compare.md
      - tutorials/plugin.md
  - How-to guides:
      - how-to/timing.md
      - how-to/designs.md
      - how-to/doses.md
      - how-to/decisions.md
      - how-to/scoring.md
      - how-to/databases.md
      - how-to/benchmarks.md
      - how-to/moving.md
      - how-to/troubleshooting.md
  - Explanation:
      - explanation/method.md
      - explanation/timing.md
      - explanation/effects.md
      - explanation/estimators.md
      - explanation/graphs.md
      - explanation/trees.md
      - explanation/architecture.md
  - Reference:
      - reference/api.md
      - reference/cli.md
      - reference/inputs.md
      - reference/outputs.md
      - reference/report.md
      - reference/plan.md
      - reference/config.md
      - reference/plugins.md
      - reference/hooks.md
      - reference/nuisances.md
      - glossary.md
  - Evidence:
      - results.md
      - reproduction.md
      - studies/sources.md
