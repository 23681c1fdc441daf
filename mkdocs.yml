site_name: gjc-sdk
site_description: Find, inspect and drive local GJC sessions, and know how well each fact is known.

nav:
  - Quick start: index.md
  - Five programs: programs.md
  - Labels and fields: labels.md
  - Guides:
      - shell.md
      - reading.md
      - operating.md
      - tasks.md
      - The Coordinator: coordinator.md
      - hermes.md
      - mcp.md
      - unattended.md
      - The fallback runner: afk.md
      - testing.md
      - selftest.md
      - relay.md
      - toolkit.md
  - Reference:
      - commands.md
      - API:
          - api/client.md
          - api/records.md
          - api/coordinator.md
          - api/hermes.md
          - api/watch.md
          - api/webhook.md
          - api/tasks.md
          - api/afk.md
          - api/testing.md
      - documents.md
      - errors.md
  - The project:
      - figures.md
      - verified.md
      - architecture.md

exclude_docs: |
  _generate/
  examples/

hooks: [docs/_generate/tables.py]
extra_css: [style.css]

validation:
  omitted_files: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: teal
      toggle: {icon: material/weather-night, name: Switch to dark}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: teal
      toggle: {icon: material/weather-sunny, name: Switch to light}

markdown_extensions:
  - toc: {permalink: true}
  - pymdownx.highlight
  - pymdownx.snippets: {base_path: docs/examples, check_paths: true}
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: {warn_missing_types: false}
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
