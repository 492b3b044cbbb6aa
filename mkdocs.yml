site_name: Lockstep
site_description: Reinforcement learning on TensorFlow 2 and Keras 3
use_directory_urls: false  # So that site/index.html opens from the disk.

theme:
  name: readthedocs
  highlightjs: false  # It would load from the network.
  navigation_depth: 2

hooks:
  - tools/site_hooks.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            allow_inspection: false
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

markdown_extensions:
  - pymdownx.superfences

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - tutorial.md
  - Guides:
      - training.md
      - agents.md
      - environments.md
      - language.md
      - atari.md
      - mujoco.md
      - runs.md
      - tuning.md
      - export.md
      - imitation.md
      - distributed.md
      - tf-agents.md
      - Migrating: migrating.md
  - Tasks:
      - localization.md
      - permutations.md
      - basketball.md
  - Reference:
      - flags.md
      - api.md
      - limits.md
      - results.md
      - architecture.md
      - Changelog: CHANGELOG.md
