# Material for MkDocs gets fixes until May 2027. Its successor, Zensical, reads this file too, so use no hooks here.
site_name: stew-tetris
site_description: A fast Tetris benchmark for reinforcement learning, and shrinkage toward equal weights (STEW)
site_dir: build/site
use_directory_urls: false  # so that the pages also open from the disk

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # nothing is loaded from another host
  palette:
    primary: blue grey
  features:
    - content.code.copy
    - navigation.footer
extra_css:
  - site.css

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false  # compiled modules are described by their stubs
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
            heading_level: 3
            inherited_members: true
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/first-agent.md
      - tutorials/first-regression.md
  - How to:
      - how-to/install.md
      - Tetris:
          - how-to/environment.md
          - how-to/score.md
          - how-to/long-games.md
          - how-to/compare.md
          - how-to/own-learner.md
          - how-to/own-features.md
          - how-to/simulator.md
          - how-to/stable-baselines3.md
          - how-to/key-presses.md
          - how-to/replications.md
      - Regression:
          - how-to/fit-a-table.md
          - how-to/regression.md
          - how-to/choices.md
          - how-to/two-groups.md
          - how-to/studies.md
  - Results:
      - results/m-learning.md
      - results/figure6.md
      - results/learners.md
      - results/policies.md
      - results/regression.md
      - results/simulation.md
      - speed.md
      - results/checks.md
  - Methods:
      - methods/scoring.md
      - methods/estimates.md
      - methods/m-learning.md
      - methods/cbmpi.md
      - methods/ppo.md
      - methods/value.md
      - methods/stew.md
      - methods/bayesian-stew.md
      - methods/conditional-logit.md
      - methods/grouped-ridge.md
  - Reference:
      - reference/game.md
      - reference/key-game.md
      - reference/stew-tetris.md
      - reference/stew-regression.md
      - reference/estimators.md
      - reference/tables.md
      - reference/formats.md
      - reference/data-sets.md
  - Python reference:
      - api/tetris_gym.md
      - api/keys.md
      - api/agents.md
      - api/learners.md
      - api/regression.md
  - glossary.md
  - architecture.md
