site_name: hazreg
# Links to the README, docs and vignettes, so that links between pages work here and in a checkout.
docs_dir: scripts/site
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
validation:
  links:
    anchors: warn
  nav:
    omitted_files: warn
markdown_extensions:
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: source
            # Methods that only analyses call are left out.
            filters:
              - "!^_"
              - "!^(cause_distributions|cause_risk_scores|cell_probabilities|complete_curves)$"
              - "!^(cumhaz_at_risk|curvature_pvalue|determines_curves|estimable|expert_medians)$"
              - "!^(fitted|for_saving|from_first_entry|get_metadata_routing|get_params|group_of)$"
              - "!^(is_constrained|model_frame|of|of_cause|reselection|row|rows_at_risk|rows_used)$"
              - "!^(set_fit_request|set_params|set_score_request|state_distributions)$"
              - "!^(survival_since|upgrade|with_coefficients)$"
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              # Arguments that share a description share a line.
              warn_unknown_params: false
              warn_missing_types: false
nav:
  - README.md
  - Vignettes:
      - vignettes/quick-start.md
      - vignettes/coming-from-r.md
      - vignettes/checking-against-r.md
      - vignettes/trial.md
      - vignettes/registry-cohort.md
      - vignettes/prediction-model.md
      - vignettes/repeated-visits.md
      - vignettes/competing-risks.md
      - vignettes/hazard-regression.md
      - vignettes/deep-survival-experts.md
  - Models:
      - docs/formulas.md
      - docs/weights.md
      - docs/hare.md
      - docs/smooth-hare.md
      - docs/cox.md
      - docs/cox-extensions.md
      - docs/coxnet.md
      - docs/kaplan-meier.md
      - docs/parametric.md
      - docs/forest.md
      - docs/deep.md
  - Competing risks:
      - docs/competing-risks.md
      - docs/multi-state-cox.md
      - docs/fine-gray.md
  - Using a model:
      - docs/predictions.md
      - docs/effects.md
      - docs/subgroups.md
      - docs/manuscript.md
      - docs/metrics.md
      - docs/validation.md
      - docs/explaining.md
      - docs/saved-models.md
  - Preparing a study:
      - docs/describing.md
      - docs/missing-data.md
      - docs/propensity.md
      - docs/repeated-visits.md
  - Interfaces:
      - docs/command-line.md
      - docs/r-package.md
      - docs/scikit-learn.md
  - Look-up:
      - docs/reference.md
      - docs/from-r.md
      - docs/differences-from-r.md
      - docs/limits.md
      - docs/datasets.md
      - docs/architecture.md
      - docs/changelog.md
  - Benchmarks:
      - docs/benchmarks/hare.md
      - docs/benchmarks/smooth.md
      - docs/benchmarks/cox.md
      - docs/benchmarks/cox-extensions.md
      - docs/benchmarks/coxnet.md
      - docs/benchmarks/kaplan_meier.md
      - docs/benchmarks/parametric.md
      - docs/benchmarks/competing_regression.md
      - docs/benchmarks/competing_risks.md
      - docs/benchmarks/forest.md
      - docs/benchmarks/deep.md
      - docs/benchmarks/effects.md
      - docs/benchmarks/validation.md
      - docs/benchmarks/study_tables.md
      - docs/benchmarks/study_weights.md
      - docs/benchmarks/formulas.md
      - docs/benchmarks/wide.md
